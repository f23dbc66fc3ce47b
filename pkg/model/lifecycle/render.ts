// Turns an object of a package into what is sent to the API server.
import type { CustomResourceDefinition, WebhookClientConfig } from '../../../apis/crd.ts';
import { isWebhookConfiguration } from '../../../apis/installed.ts';
import { isAbridged, type KubeObject, type StringMap, type Unstructured } from '../../../apis/kubernetes.ts';
import { annotationOf, APPLIED, DIGEST } from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import type { Revision } from '../../../apis/revision.ts';
import { parseApplied, formatApplied, isUpToDate } from '../../format/crd/applied.ts';
import type { PackagedObject } from '../../format/xpkg/content.ts';
import { hashOf } from '../../util/hash.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { editOf, type Edit } from './edits.ts';
import { controlledMetadata, ownershipEdit, type WantedObject } from './objects.ts';

/** Where a revision's webhooks are served. */
export interface Webhooks {
  readonly service: string;
  readonly namespace: string;
  readonly port: number;
  /** Base64, as the API takes it. */
  readonly caBundle: string;
}

/** The inputs, other than the package, that determine how its objects are rendered. */
export interface RenderOptions {
  readonly revision: Revision;
  readonly webhooks: Webhooks | undefined;
  /** The hash of `webhooks`, taken once for all objects. */
  readonly webhooksHash: string;
}

export function buildRenderOptions(revision: Revision, webhooks: Webhooks | undefined): RenderOptions {
  return { revision, webhooks, webhooksHash: webhooks ? hashOf(webhooks).slice(0, 12) : '' };
}

/**
 * The cheapest write that brings the live object up to date: undefined for none, a metadata patch, or `whole` for a
 * create or a replace.
 */
export function requiredWrite(
  { object, live }: WantedObject,
  options: RenderOptions,
  state: ClusterState,
): Edit | 'whole' | undefined {
  if (!live || !isUpToDate(live, object) || parseApplied(live)?.additions !== hashAdditions(object, options))
    return 'whole';
  if (!object.crd || needsWholeMetadata({ object, live }))
    return ownershipEdit(live, { key: packageKeyOf(options.revision), controller: options.revision }, state);
  return metadataEdit(live, object.crd, options, state);
}

/** True if a CRD's labels and annotations are too large to be cached, so that `requiredWrite` cannot compare them. */
export function needsWholeMetadata({ object, live }: Pick<WantedObject, 'object' | 'live'>): boolean {
  return object.crd !== undefined && live !== undefined && (object.crd.abridged === true || isAbridged(live));
}

/**
 * The patch that gives `live` its ownerReferences, the packaged labels and annotations (`own`), and the revision's
 * common ones.
 */
export function metadataEdit(
  live: KubeObject,
  own: Pick<KubeObject['metadata'], 'labels' | 'annotations'>,
  options: RenderOptions,
  state: ClusterState,
): Edit | undefined {
  const applied = annotationOf(live, APPLIED) ?? '';
  return editOf(live, { metadata: controlledMetadata(live, own, { ...options, applied }, state) });
}

/**
 * The full object to create or replace. Its `applied` annotation predicts the generation that the write leads to, which
 * saves a second write.
 */
export function render(
  { object, name, live }: WantedObject,
  document: Unstructured,
  options: RenderOptions,
  state: ClusterState,
): Unstructured {
  const base = live ?? { apiVersion: document.apiVersion, kind: document.kind, metadata: { name } };
  const applied = appliedRecord(object, options, (live?.metadata.generation ?? 0) + 1);
  const { labels, annotations, ownerReferences } = controlledMetadata(
    base,
    document.metadata,
    { ...options, applied },
    state,
  );
  const metadata = {
    ...base.metadata,
    ownerReferences,
    labels: defined({ ...base.metadata.labels, ...labels }),
    annotations: defined({ ...base.metadata.annotations, ...annotations }),
  };
  return { ...(options.webhooks ? withWebhooks(object, document, options.webhooks) : document), metadata };
}

/** The patch that corrects the `applied` annotation if the write did not raise the generation as `render` predicted. */
export function generationCorrection(
  written: KubeObject,
  object: PackagedObject,
  options: RenderOptions,
): Edit | undefined {
  const applied = appliedRecord(object, options, written.metadata.generation ?? 0);
  return editOf(written, { metadata: { annotations: { [APPLIED]: applied } } });
}

/** The value of the `applied` annotation. */
function appliedRecord(object: PackagedObject, options: RenderOptions, generation: number): string {
  return formatApplied({ content: object.hash, additions: hashAdditions(object, options), generation });
}

/** A hash of what xfam adds to the packaged object, such as the webhook's address. A change to it forces a rewrite. */
function hashAdditions(object: PackagedObject, { revision, webhooksHash }: RenderOptions): string {
  if (object.crd) return object.crd.conversionWebhook ? webhooksHash : '';
  // The labels of other kinds are not kept in memory, so those objects are rewritten whenever their labels may differ.
  const { commonLabels, commonAnnotations } = revision.spec;
  return hashOf([webhooksHash, annotationOf(revision, DIGEST), commonLabels, commonAnnotations]).slice(0, 12);
}

/** Points a CRD's conversion webhook, or the webhooks of a webhook configuration, at the provider's Service. */
function withWebhooks(object: PackagedObject, document: Unstructured, target: Webhooks): Unstructured {
  const clientConfigFor = (config: WebhookClientConfig | undefined): WebhookClientConfig => ({
    caBundle: target.caBundle,
    service: { name: target.service, namespace: target.namespace, port: target.port, path: config?.service?.path },
  });
  if (object.crd?.conversionWebhook) {
    const spec = document['spec'] as CustomResourceDefinition['spec'];
    const webhook = {
      ...spec.conversion?.webhook,
      clientConfig: clientConfigFor(spec.conversion?.webhook?.clientConfig),
    };
    return { ...document, spec: { ...spec, conversion: { ...spec.conversion, webhook } } };
  }
  if (!isWebhookConfiguration(object) || !Array.isArray(document['webhooks'])) return document;
  const webhooks = document['webhooks'] as readonly ({ clientConfig?: WebhookClientConfig } | null)[];
  return {
    ...document,
    webhooks: webhooks.map((hook) => ({ ...hook, clientConfig: clientConfigFor(hook?.clientConfig) })),
  };
}

function defined(map: Readonly<Record<string, string | undefined>>): StringMap {
  return Object.fromEntries(Object.entries(map).flatMap(([key, value]) => (value === undefined ? [] : [[key, value]])));
}
