// The start check: before a running pod is replaced, a pod like the new one runs the provider with --help. This file
// builds that pod and judges its status.
import { type Deployment, type Pod, PODS } from '../../../apis/builtin.ts';
import {
  ASLEEP,
  annotationOf,
  DIGEST,
  PROVIDER_LABEL,
  REVISION_LABEL,
  SKIP_START_CHECK,
  START_CHECK_LABEL,
} from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import type { Package } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { hashOf } from '../../util/hash.ts';
import { parseQuantity } from '../../util/quantity.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { renderPod } from './deployment.ts';
import { describePodFailure, RUNTIME_CONTAINER, runtimeContainerStatus } from './pods.ts';
import { accountName, managesAccount, replicasOf, secretNames, type RuntimeSettings } from './settings.ts';
import type * as k8s from '@kubernetes/client-node';

/** A program that ignores --help passes once it has run this long. */
const RUNNING_MS = 10_000;
/** The pod is never restarted, so a failed one is replaced at this age, in case the cause has gone. */
const RETRY_MS = 45_000;
/** How long the pod may wait for room that the running pod takes up, before the check is skipped. */
const CROWDED_MS = 20_000;
/** A pod that is still pending at this age has failed, as when it mounts a ConfigMap that does not exist. */
const PENDING_MS = 300_000;

/** No image has this file. A container with this command has its image pulled and its variables resolved, and runs nothing. */
const NO_COMMAND = '/xfam-start-check';

/** The Deployment that an upgrade to `revision` would stop. Undefined if it has no replicas and the provider is not asleep. */
export function findRunningDeployment(revision: Revision, state: ClusterState): Deployment | undefined {
  if (state.environment.externalRuntime) return undefined;
  const key = packageKeyOf(revision);
  const isAsleep = annotationOf(state.packageOf(key), ASLEEP) !== undefined;
  return state.deploymentsOf(state.committedRevision(key)).find(({ spec }) => isAsleep || spec?.replicas !== 0);
}

/**
 * The pod that the revision's Deployment would create. If xfam has yet to create its ServiceAccount, the pod uses that
 * of the `running` Deployment. Undefined if the revision runs no pod, or the user has skipped the check for its digest.
 */
export function renderFuturePod(
  pkg: Package,
  settings: RuntimeSettings,
  running: Deployment,
  accountExists: boolean,
): Pod | undefined {
  const { revision } = settings;
  const skipped = annotationOf(pkg, SKIP_START_CHECK);
  if (replicasOf(settings) === 0 || (skipped && skipped === annotationOf(revision, DIGEST))) return undefined;
  const { metadata, spec } = renderPod(settings);
  const borrowsAccount = managesAccount(settings) && !accountExists;
  const serviceAccountName = borrowsAccount ? running.spec?.template.spec?.serviceAccountName : accountName(settings);
  return {
    apiVersion: 'v1',
    kind: PODS.kind,
    metadata: { name: `${revision.metadata.name}-check`, labels: metadata?.labels, annotations: metadata?.annotations },
    spec: { containers: [], ...spec, serviceAccountName },
  };
}

export interface CheckPodOptions {
  readonly settings: RuntimeSettings;
  readonly running: Deployment;
  /** Request all of the future pod's resources, for a namespace whose LimitRange refuses less. */
  readonly hasFullRequests?: boolean;
}

/**
 * Turns the future pod into the check's pod. That has no token and no Service selects it, so it cannot act as a second
 * controller. It does without what the running pod holds: host ports, claims, resources and its place under
 * anti-affinity. Its name holds a hash of its spec, so a changed runtime config is checked again.
 */
export function renderCheckPod({ metadata, spec: future }: Pod, options: CheckPodOptions): Pod {
  const runningSpec = options.running.spec?.template.spec;
  const allContainers = (pod: k8s.V1PodSpec | undefined) => [
    ...(pod?.containers ?? []),
    ...(pod?.initContainers ?? []),
  ];
  const containers = allContainers(future).map((container) => {
    const previous = allContainers(runningSpec).find(({ name }) => name === container.name);
    return renderCheckContainer(container, options.hasFullRequests ? undefined : previous);
  });
  const spec = {
    ...future,
    containers,
    initContainers: undefined,
    volumes: future?.volumes?.map((volume) => renderCheckVolume(volume, options)),
    affinity: future?.affinity && { ...future.affinity, podAntiAffinity: undefined },
    topologySpreadConstraints: undefined,
    automountServiceAccountToken: false,
    restartPolicy: 'Never',
    terminationGracePeriodSeconds: 1,
  };
  // The scheduler also enforces the running pod's anti-affinity, against any pod with the labels that it names.
  const repelled = (
    runningSpec?.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []
  ).flatMap(({ labelSelector }) => [
    ...Object.keys(labelSelector?.matchLabels ?? {}),
    ...(labelSelector?.matchExpressions ?? []).map(({ key }) => key),
  ]);
  const labels = Object.entries(metadata.labels ?? {}).filter(
    ([key]) => key === REVISION_LABEL || (key !== PROVIDER_LABEL && !repelled.includes(key)),
  );
  return {
    apiVersion: 'v1',
    kind: PODS.kind,
    metadata: {
      ...metadata,
      name: `${metadata.name}-${hashOf(spec).slice(0, 6)}`,
      labels: { ...Object.fromEntries(labels), [START_CHECK_LABEL]: 'true' },
      annotations: { ...metadata.annotations, 'prometheus.io/scrape': 'false' },
    },
    spec,
  };
}

/** The runtime container gets --help. A sidecar or init container could have side effects, so its command is not run. */
function renderCheckContainer(future: k8s.V1Container, previous: k8s.V1Container | undefined): k8s.V1Container {
  const {
    name,
    image,
    imagePullPolicy,
    command,
    args = [],
    envFrom,
    volumeMounts,
    workingDir,
    securityContext,
  } = future;
  return {
    name,
    image,
    imagePullPolicy,
    ...(name === RUNTIME_CONTAINER ? { command, args: [...args, '--help'] } : { command: [NO_COMMAND] }),
    // A family checks a revision before it has a UID, and the package's own check can then use the same pod.
    env: future.env?.filter((variable) => variable.name !== 'REVISION_UID'),
    envFrom,
    volumeMounts,
    workingDir,
    securityContext,
    resources: additionalResources(future.resources, previous?.resources),
  };
}

/** Requests only what the future container needs beyond the previous one's requests, which the cutover frees. */
function additionalResources(future: k8s.V1ResourceRequirements = {}, previous: k8s.V1ResourceRequirements = {}) {
  const freed = { ...previous.limits, ...previous.requests };
  const [limits, requests] = [{ ...future.limits }, { ...future.limits, ...future.requests }];
  for (const [name, amount] of Object.entries(requests)) {
    if (freed[name] === undefined) continue;
    const extra = Math.max(0, parseQuantity(amount) - parseQuantity(freed[name]));
    requests[name] = name === 'cpu' ? `${Math.round(extra * 1000)}m` : String(Math.round(extra));
    // Other resources, such as devices, cannot be overcommitted, so their limit must equal their request.
    if (!['cpu', 'memory', 'ephemeral-storage'].includes(name)) limits[name] = requests[name];
  }
  return { limits, requests };
}

/** Replaces a claim that the running pod may hold exclusively, and the TLS Secrets, which xfam may write only later. */
function renderCheckVolume(volume: k8s.V1Volume, { running, settings }: CheckPodOptions): k8s.V1Volume {
  const { name, persistentVolumeClaim: claim, secret } = volume;
  if (secret?.secretName && Object.values(secretNames(settings.revision)).includes(secret.secretName))
    return { name, secret: { ...secret, optional: true } };
  const mounted = running.spec?.template.spec?.volumes?.map((one) => one.persistentVolumeClaim?.claimName);
  return claim && mounted?.includes(claim.claimName) ? { name, emptyDir: {} } : volume;
}

export type StartVerdict =
  | { readonly result: 'passed' }
  /** `msLeft` is the time until the verdict changes although the pod does not. */
  | { readonly result: 'pending'; readonly msLeft: number }
  /** The running pod leaves no room for the check's pod. */
  | { readonly result: 'skipped'; readonly why: string }
  /** `why` is a clause about the pod. After `replaceInMs`, the pod is due to be replaced. */
  | { readonly result: 'failed'; readonly why: string; readonly replaceInMs?: number };

export interface StartFacts {
  readonly now: Date;
  readonly hasSecret: (name: string) => boolean;
  readonly hasFullRequests?: boolean;
}

/** Decides from the check pod's status whether the new pod would start. */
export function judgeStart(pod: Pod, { now, hasSecret, hasFullRequests }: StartFacts): StartVerdict {
  const { status, metadata } = pod;
  const ageMs = (time?: Date) => now.getTime() - new Date(time ?? metadata.creationTimestamp ?? 0).getTime();
  const { terminated, running } = runtimeContainerStatus(pod)?.state ?? {};

  const unscheduled = status?.conditions?.find(({ reason }) => reason === 'Unschedulable')?.message ?? '';
  const isCrowdedOut =
    /anti-affinity|Too many pods/.test(unscheduled) || (hasFullRequests && /Insufficient/.test(unscheduled));
  if (isCrowdedOut && ageMs() < CROWDED_MS) return { result: 'pending', msLeft: CROWDED_MS - ageMs() };
  if (isCrowdedOut) return { result: 'skipped', why: `no node has room for a second pod (${unscheduled})` };
  if (status?.reason === 'OutOfpods') return { result: 'skipped', why: 'its node has no room for a second pod' };

  // The other containers have NO_COMMAND, so they are meant to fail once they are created.
  const containerStatuses = status?.containerStatuses?.filter(
    ({ name, state }) => name === RUNTIME_CONTAINER || (state?.waiting && state.waiting.reason !== 'RunContainerError'),
  );
  const failure = describePodFailure({ ...pod, status: { ...status, containerStatuses } }, hasSecret);
  const awaitsOthers = containerStatuses?.some(({ name }) => name !== RUNTIME_CONTAINER);
  const hasStarted = terminated?.exitCode === 0 || (running && ageMs(running.startedAt) >= RUNNING_MS);
  if (hasStarted && !awaitsOthers) return { result: 'passed' };

  if (terminated?.exitCode || status?.phase === 'Failed') {
    const why = failure ?? `has failed (${status?.reason ?? 'Error'})`;
    return { result: 'failed', why, replaceInMs: Math.max(0, RETRY_MS - ageMs()) };
  }
  if (failure) return { result: 'failed', why: failure };
  if (running && !hasStarted) return { result: 'pending', msLeft: RUNNING_MS - ageMs(running.startedAt) };
  if (ageMs() < PENDING_MS) return { result: 'pending', msLeft: PENDING_MS - ageMs() };
  return { result: 'failed', why: `has not started within ${PENDING_MS / 60_000} minutes` };
}
