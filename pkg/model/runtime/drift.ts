// Decides whether a live Deployment needs rewriting. A user's edit is undone, while defaults from the API server and
// changes by admission webhooks are kept.
import type * as k8s from '@kubernetes/client-node';
import type { Deployment } from '../../../apis/builtin.ts';
import { annotationOf, STATE_PREFIX } from '../../../apis/metadata.ts';
import type { ProviderRevision } from '../../../apis/revision.ts';
import { isRecord } from '../../format/crd/spec.ts';
import { hashOf, sameJson } from '../../util/hash.ts';
import { renderDeployment } from './deployment.ts';
import { ownersWithController, hasRecordedKeys, mergeMaps } from './metadata.ts';
import type { RuntimeSettings } from './settings.ts';
import { SUSPENDED } from './stops.ts';

/**
 * Annotation on a Deployment: the hash of the spec that xfam sent together with the spec that the cluster stored. It is
 * set only if the two differ by more than DEFAULTS, as after a mutating webhook.
 */
const ACCEPTED_SPEC_HASH = `${STATE_PREFIX}settled`;

/** Annotation on a Deployment whose images xfam has pinned to digests, wherever that is possible. */
const PINNED = `${STATE_PREFIX}pinned`;

/** The values that the API server fills in to a typical Deployment, by field name. */
const DEFAULTS: Readonly<Record<string, unknown>> = {
  apiVersion: 'v1',
  defaultMode: 0o644,
  dnsPolicy: 'ClusterFirst',
  progressDeadlineSeconds: 600,
  protocol: 'TCP',
  resources: {},
  restartPolicy: 'Always',
  revisionHistoryLimit: 10,
  schedulerName: 'default-scheduler',
  strategy: { type: 'RollingUpdate', rollingUpdate: { maxSurge: '25%', maxUnavailable: '25%' } },
  terminationGracePeriodSeconds: 30,
  terminationMessagePath: '/dev/termination-log',
  terminationMessagePolicy: 'File',
};

export interface WantedDeployment {
  readonly revision: ProviderRevision;
  readonly deployment: Deployment;
  /** The Deployment that Crossplane would render, where that differs. A live one that matches it is not rolled. */
  readonly inherited?: Deployment;
}

export interface ZeroReplicaReasons {
  /** An emergency stop applies. */
  readonly stopped: boolean;
  /** The provider is idle, or an ActivationRule holds it. */
  readonly suspended: boolean;
}

/**
 * Renders the revision's Deployment. If `live` was made by Crossplane or xfam 0.1 and differs only in that its images
 * are not pinned to digests, it keeps them until its pods are next replaced for another reason.
 */
export function wantedDeployment(
  live: Deployment | undefined,
  settings: RuntimeSettings,
  namespace: string,
  { stopped, suspended }: ZeroReplicaReasons,
): WantedDeployment {
  const { revision, images } = settings;
  const template = stopped || suspended ? { ...settings.template, replicas: 0 } : settings.template;
  const render = (unpinned?: string): Deployment => {
    const chosen = unpinned === undefined ? images : { ...images, pinned: unpinned, policed: [] };
    const rendered = renderDeployment({ ...settings, template, images: chosen }, namespace);
    const marks = { ...(suspended && { [SUSPENDED]: 'true' }), ...(unpinned === undefined && { [PINNED]: 'true' }) };
    return {
      ...rendered,
      metadata: { ...rendered.metadata, annotations: { ...rendered.metadata.annotations, ...marks } },
    };
  };
  const isStarting = live?.spec?.replicas === 0 && template.replicas !== 0;
  if (live && !isStarting && annotationOf(live, PINNED) === undefined) {
    const adopted = {
      revision,
      deployment: render(images.underEarlierXfam),
      inherited: render(images.underCrossplane),
    };
    if (!replacesPods(live, adopted)) return adopted;
  }
  return { revision, deployment: render() };
}

/** Whether writing the wanted Deployment would replace the pods of `live`. */
export function replacesPods(live: Deployment, wanted: WantedDeployment): boolean {
  return (
    mustBeRecreated(live, wanted.deployment) ||
    !sameJson(nextDeployment(live, wanted).spec?.template, live.spec?.template)
  );
}

/** Whether the pods that replace those of `live` would have another spec, and not only other labels or annotations. */
export function changesPodSpec(live: Deployment, wanted: WantedDeployment): boolean {
  return !sameJson(nextDeployment(live, wanted).spec?.template.spec, live.spec?.template.spec);
}

/** The Deployment to store in place of `live`. It equals `live` when nothing needs writing. */
export function nextDeployment(live: Deployment | undefined, wanted: WantedDeployment): Deployment {
  const { deployment, revision } = wanted;
  const { labels, annotations, podLabels, podAnnotations } = mergeMaps(
    live,
    metadataMaps(live),
    metadataMaps(deployment),
  );
  const adopted = live !== undefined && isUnchangedFromCrossplane(live, wanted);
  const spec = live && (adopted || hasWantedSpec(live, deployment)) ? live.spec : deployment.spec;
  const podMetadata = { ...spec?.template.metadata, labels: podLabels, annotations: podAnnotations };
  const next = {
    ...deployment,
    ...live,
    metadata: {
      ...(live ?? deployment).metadata,
      labels,
      annotations,
      ownerReferences: ownersWithController(live, revision),
    },
    spec: spec && {
      ...spec,
      replicas: deployment.spec?.replicas,
      template: { ...spec.template, metadata: podMetadata },
    },
  };
  return adopted ? recordAcceptedSpec(next, deployment) : next;
}

/** Annotates `stored` as the cluster's accepted form of `wanted`, so that later comparisons find no drift. */
export function recordAcceptedSpec(stored: Deployment, wanted: Deployment): Deployment {
  if (hasWantedSpec(stored, wanted)) return stored;
  const annotations = { ...stored.metadata.annotations, [ACCEPTED_SPEC_HASH]: hashSpecPair(stored, wanted) };
  return { ...stored, metadata: { ...stored.metadata, annotations } };
}

/** Whether the name or the selector differs. Both are immutable, so `live` must be deleted and `wanted` created. */
export function mustBeRecreated(live: Deployment, wanted: Deployment): boolean {
  return (
    live.metadata.name !== wanted.metadata.name ||
    !containsWanted(wanted.spec?.selector, live.spec?.selector, isServerDefault)
  );
}

/** Whether the live spec equals the wanted one, apart from server defaults and recorded changes by admission. */
function hasWantedSpec(live: Deployment, wanted: Deployment): boolean {
  return (
    containsWanted(comparableSpec(wanted), comparableSpec(live), isServerDefault) ||
    annotationOf(live, ACCEPTED_SPEC_HASH) === hashSpecPair(live, wanted)
  );
}

/**
 * Whether Crossplane wrote `live` last, and it has every wanted field. Crossplane never removes a field, so extra
 * fields are tolerated until the wanted spec next changes.
 */
function isUnchangedFromCrossplane(
  live: Deployment,
  { deployment, inherited = deployment }: WantedDeployment,
): boolean {
  return !hasRecordedKeys(live) && containsWanted(comparableSpec(inherited), comparableSpec(live), () => true);
}

function hashSpecPair(live: Deployment, wanted: Deployment): string {
  return hashOf([comparableSpec(wanted), comparableSpec(live)]);
}

function metadataMaps(deployment: Deployment | undefined) {
  const pod = deployment?.spec?.template.metadata;
  const { labels, annotations } = deployment?.metadata ?? {};
  return { labels, annotations, podLabels: pod?.labels, podAnnotations: pod?.annotations };
}

/**
 * The spec without `replicas` and the pod's metadata, which are merged separately, and without `serviceAccount`, which
 * mirrors `serviceAccountName`.
 */
function comparableSpec({ spec }: Deployment): unknown {
  const pod: Partial<k8s.V1PodSpec> = { ...spec?.template.spec, serviceAccount: undefined };
  return { ...spec, replicas: undefined, template: pod };
}

function isServerDefault(key: string, value: unknown): boolean {
  return Object.hasOwn(DEFAULTS, key) && sameJson(DEFAULTS[key], value);
}

/** Whether `live` has every value of `wanted`, and each of its extra fields is `tolerated`. */
function containsWanted(wanted: unknown, live: unknown, tolerated: (key: string, value: unknown) => boolean): boolean {
  if (Array.isArray(wanted)) {
    const items: unknown[] = Array.isArray(live) ? live : [];
    return (
      wanted.length === items.length && wanted.every((item, index) => containsWanted(item, items[index], tolerated))
    );
  }
  if (!isRecord(wanted) || !isRecord(live)) return wanted === live;
  return Object.keys({ ...wanted, ...live }).every((key) => {
    const [wantedValue, liveValue] = [wanted[key] ?? undefined, live[key] ?? undefined];
    return wantedValue === undefined
      ? liveValue === undefined || tolerated(key, liveValue)
      : containsWanted(wantedValue, liveValue, tolerated);
  });
}
