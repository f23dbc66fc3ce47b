// Tells an edit of a Deployment from what the API server, an admission webhook or another controller added to it.
import type * as k8s from '@kubernetes/client-node';
import type { Deployment } from '../../../apis/builtin.ts';
import { annotationOf, STATE_PREFIX } from '../../../apis/metadata.ts';
import type { ProviderRevision } from '../../../apis/revision.ts';
import { isRecord } from '../../format/crd/spec.ts';
import { hashOf, sameJson } from '../../util/hash.ts';
import { controlledBy, isRecorded, mergeMaps } from './metadata.ts';

/** The hash of a wanted spec together with what the cluster made of it. Set only where DEFAULTS cannot explain that. */
const SETTLED = `${STATE_PREFIX}settled`;

/** What the API server fills in to the usual Deployment. Whatever else it does is covered by SETTLED. */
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
  /** What Crossplane would run, where that differs. A Deployment that it left in this state is not rolled. */
  readonly inherited?: Deployment;
}

/** What to store in place of `live`. Equal to `live` when nothing needs writing. */
export function nextDeployment(live: Deployment | undefined, wanted: WantedDeployment): Deployment {
  const { deployment, revision } = wanted;
  const { labels, annotations, podLabels, podAnnotations } = mergeMaps(live, mapsOf(live), mapsOf(deployment));
  const adopted = live !== undefined && isInherited(live, wanted);
  const spec = live && (adopted || isSettled(live, deployment)) ? live.spec : deployment.spec;
  const podMetadata = { ...spec?.template.metadata, labels: podLabels, annotations: podAnnotations };
  const next = {
    ...deployment,
    ...live,
    metadata: { ...(live ?? deployment).metadata, labels, annotations, ownerReferences: controlledBy(live, revision) },
    spec: spec && {
      ...spec,
      replicas: deployment.spec?.replicas,
      template: { ...spec.template, metadata: podMetadata },
    },
  };
  return adopted ? settle(next, deployment) : next;
}

/** Records that `stored` is what the cluster makes of `wanted`, unless that is plain already. */
export function settle(stored: Deployment, wanted: Deployment): Deployment {
  if (isSettled(stored, wanted)) return stored;
  const annotations = { ...stored.metadata.annotations, [SETTLED]: pairHash(stored, wanted) };
  return { ...stored, metadata: { ...stored.metadata, annotations } };
}

/** A selector cannot be changed, so a Deployment with another one has to be replaced. */
export function hasOtherSelector(live: Deployment, wanted: Deployment): boolean {
  return !matches(wanted.spec?.selector, live.spec?.selector, isDefault);
}

function isSettled(live: Deployment, wanted: Deployment): boolean {
  return matches(core(wanted), core(live), isDefault) || annotationOf(live, SETTLED) === pairHash(live, wanted);
}

/** Crossplane never removes a key, so its Deployment may hold more than is wanted. That stays until the next change. */
function isInherited(live: Deployment, { deployment, inherited = deployment }: WantedDeployment): boolean {
  return !isRecorded(live) && matches(core(inherited), core(live), () => true);
}

function pairHash(live: Deployment, wanted: Deployment): string {
  return hashOf([core(wanted), core(live)]);
}

function mapsOf(deployment: Deployment | undefined) {
  const pod = deployment?.spec?.template.metadata;
  const { labels, annotations } = deployment?.metadata ?? {};
  return { labels, annotations, podLabels: pod?.labels, podAnnotations: pod?.annotations };
}

/** The spec less what is compared on its own, and less `serviceAccount`, which mirrors `serviceAccountName`. */
function core({ spec }: Deployment): unknown {
  const pod: Partial<k8s.V1PodSpec> = { ...spec?.template.spec, serviceAccount: undefined };
  return { ...spec, replicas: undefined, template: pod };
}

function isDefault(key: string, value: unknown): boolean {
  return Object.hasOwn(DEFAULTS, key) && sameJson(DEFAULTS[key], value);
}

/** Whether `live` holds all of `wanted`, and beyond it only what is `tolerated`. */
function matches(wanted: unknown, live: unknown, tolerated: (key: string, value: unknown) => boolean): boolean {
  if (Array.isArray(wanted)) {
    const items: unknown[] = Array.isArray(live) ? live : [];
    return wanted.length === items.length && wanted.every((item, index) => matches(item, items[index], tolerated));
  }
  if (!isRecord(wanted) || !isRecord(live)) return wanted === live;
  return Object.keys({ ...wanted, ...live }).every((key) => {
    const [ours, theirs] = [wanted[key] ?? undefined, live[key] ?? undefined];
    return ours === undefined ? theirs === undefined || tolerated(key, theirs) : matches(ours, theirs, tolerated);
  });
}
