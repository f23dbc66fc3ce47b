// Turns an object of a package into what is sent to the API server.
import type { CustomResourceDefinition, WebhookClientConfig } from '../../apis/crd.ts';
import type { KubeObject, StringMap, Unstructured } from '../../apis/kubernetes.ts';
import { annotationOf, APPLIED, DIGEST } from '../../apis/marks.ts';
import type { Revision } from '../../apis/revision.ts';
import { appliedOf, formatApplied, isUpToDate } from '../crd/applied.ts';
import { hashOf } from '../util/hash.ts';
import type { PackagedObject } from '../xpkg/content.ts';
import { editOf } from './edits.ts';
import { claimEdit, controlledMetadata, isWebhookConfiguration, type Wanted } from './objects.ts';
import type { ClusterView, Edit, Subject } from './state.ts';

/** Where a revision's webhooks are served. */
export interface Webhooks {
  readonly service: string;
  readonly namespace: string;
  readonly port: number;
  /** Base64, as the API takes it. */
  readonly caBundle: string;
}

/** Everything besides the package that decides how its objects look. */
export interface Setting {
  readonly subject: Subject;
  readonly revision: Revision;
  readonly webhooks: Webhooks | undefined;
  /** The hash of `webhooks`, taken once for all objects. */
  readonly webhooksHash: string;
}

export function settingOf(subject: Subject, revision: Revision, webhooks: Webhooks | undefined): Setting {
  return { subject, revision, webhooks, webhooksHash: webhooks ? hashOf(webhooks).slice(0, 12) : '' };
}

/** The cheapest write that makes `wanted` right: none, a patch of its metadata, or the whole object. */
export function writeFor({ object, live }: Wanted, setting: Setting, view: ClusterView): Edit | 'whole' | undefined {
  if (!live || !isUpToDate(live, object) || appliedOf(live)?.additions !== additionsOf(object, setting)) return 'whole';
  if (!object.crd) return claimEdit(live, setting.subject, { controller: setting.revision }, view);
  const applied = annotationOf(live, APPLIED) ?? '';
  return editOf(live, { metadata: controlledMetadata(live, object.crd, { ...setting, applied }, view) });
}

/** The whole object. It names the generation that it will lead to, so that one write is enough. */
export function render(
  { object, name, live }: Wanted,
  document: Unstructured,
  setting: Setting,
  view: ClusterView,
): Unstructured {
  const base = live ?? { apiVersion: document.apiVersion, kind: document.kind, metadata: { name } };
  const applied = appliedRecord(object, setting, (live?.metadata.generation ?? 0) + 1);
  const { labels, annotations, ownerReferences } = controlledMetadata(
    base,
    document.metadata,
    { ...setting, applied },
    view,
  );
  const metadata = {
    ...base.metadata,
    ownerReferences,
    labels: defined({ ...base.metadata.labels, ...labels }),
    annotations: defined({ ...base.metadata.annotations, ...annotations }),
  };
  return { ...(setting.webhooks ? withWebhooks(object, document, setting.webhooks) : document), metadata };
}

/** A write that changed no content leaves the generation where it was, so the record has to follow. */
export function generationCorrection(written: KubeObject, object: PackagedObject, setting: Setting): Edit | undefined {
  const applied = appliedRecord(object, setting, written.metadata.generation ?? 0);
  return editOf(written, { metadata: { annotations: { [APPLIED]: applied } } });
}

function appliedRecord(object: PackagedObject, setting: Setting, generation: number): string {
  return formatApplied({ content: object.hash, additions: additionsOf(object, setting), generation });
}

function additionsOf(object: PackagedObject, { revision, webhooksHash }: Setting): string {
  if (object.crd) return object.crd.conversionWebhook ? webhooksHash : '';
  // Only a CRD's summary has its labels, so other objects are rewritten whenever theirs may differ.
  const { commonLabels, commonAnnotations } = revision.spec;
  return hashOf([webhooksHash, annotationOf(revision, DIGEST), commonLabels, commonAnnotations]).slice(0, 12);
}

function withWebhooks(object: PackagedObject, document: Unstructured, target: Webhooks): Unstructured {
  const pointed = (config: WebhookClientConfig | undefined): WebhookClientConfig => ({
    caBundle: target.caBundle,
    service: { name: target.service, namespace: target.namespace, port: target.port, path: config?.service?.path },
  });
  if (object.crd?.conversionWebhook) {
    const spec = document['spec'] as CustomResourceDefinition['spec'];
    const webhook = { ...spec.conversion?.webhook, clientConfig: pointed(spec.conversion?.webhook?.clientConfig) };
    return { ...document, spec: { ...spec, conversion: { ...spec.conversion, webhook } } };
  }
  if (!isWebhookConfiguration(object) || !Array.isArray(document['webhooks'])) return document;
  const webhooks = document['webhooks'] as readonly ({ clientConfig?: WebhookClientConfig } | null)[];
  return { ...document, webhooks: webhooks.map((hook) => ({ ...hook, clientConfig: pointed(hook?.clientConfig) })) };
}

function defined(map: Readonly<Record<string, string | undefined>>): StringMap {
  return Object.fromEntries(Object.entries(map).flatMap(([key, value]) => (value === undefined ? [] : [[key, value]])));
}
