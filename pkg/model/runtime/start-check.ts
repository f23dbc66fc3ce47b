// The start check: before a revision takes over, a pod like its own asks the program for --help.
import { type Deployment, type Pod, PODS, SERVICE_ACCOUNTS } from '../../../apis/builtin.ts';
import { referenceTo } from '../../../apis/kubernetes.ts';
import { annotationOf, PROVIDER_LABEL, START_CHECK, START_CHECK_LABEL } from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import type { Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { hashOf } from '../../util/hash.ts';
import { parseQuantity } from '../../util/quantity.ts';
import { ClusterState } from '../state/cluster-state.ts';
import { renderPod } from './deployment.ts';
import { describePodFailure, RUNTIME_CONTAINER, runtimeContainerStatus } from './pods.ts';
import { accountName, managesAccount, replicasOf, type RuntimeSettings } from './settings.ts';

/** A program that ignores --help has shown by then that it starts. */
const RUNNING_MS = 10_000;
/** Such a pod is never restarted, so a failed one is replaced, in case the cause has gone. */
const RETRY_MS = 45_000;

/** The Deployment that an upgrade would stop. Without one that is meant to run, there is nothing to protect. */
export function findRunningDeployment(revision: Revision, state: ClusterState): Deployment | undefined {
  if (state.environment.externalRuntime) return undefined;
  return state.deploymentsOf(state.committedRevision(packageKeyOf(revision))).find(({ spec }) => spec?.replicas !== 0);
}

/** The pod that the revision would run, if it is to be tried. It borrows the running account until it has its own. */
export function podToTry(pkg: Package, settings: RuntimeSettings, state: ClusterState): Pod | undefined {
  const { revision } = settings;
  const running = findRunningDeployment(revision, state);
  if (!running || replicasOf(settings) === 0 || annotationOf(pkg, START_CHECK) === 'false') return undefined;
  const { metadata, spec } = renderPod(settings);
  const own = accountName(settings);
  const borrows = managesAccount(settings) && !state.get(SERVICE_ACCOUNTS, own);
  const serviceAccountName = borrows ? running.spec?.template.spec?.serviceAccountName : own;
  return {
    apiVersion: 'v1',
    kind: PODS.kind,
    metadata: {
      name: `${revision.metadata.name}-check`,
      labels: metadata?.labels,
      annotations: metadata?.annotations,
      ownerReferences: [referenceTo(revision, true)],
    },
    spec: { containers: [], ...spec, serviceAccountName },
  };
}

/**
 * It has no token and no Service selects it, so it can never act as a second controller. What the running pod would
 * keep it from getting, it does not ask for.
 */
export function startCheckPod({ metadata, spec: given }: Pod, running: Deployment | undefined): Pod {
  const [runtime = { name: RUNTIME_CONTAINER }] = given?.containers ?? [];
  const {
    ports: _ports,
    livenessProbe: _live,
    readinessProbe: _ready,
    startupProbe: _startup,
    lifecycle: _hooks,
    ...container
  } = runtime;
  const present = running?.spec?.template.spec?.containers.find(({ name }) => name === RUNTIME_CONTAINER)?.resources;
  const asked = (resources: typeof present) => ({ ...resources?.limits, ...resources?.requests });
  const requests = Object.entries(asked(container.resources)).map(([name, amount]) => {
    const isFreed =
      ['cpu', 'memory'].includes(name) && parseQuantity(amount) <= parseQuantity(asked(present)[name] ?? 0);
    return [name, isFreed ? '0' : amount] as const;
  });
  const resources = { ...container.resources, requests: Object.fromEntries(requests) };
  const spec = {
    ...given,
    containers: [{ ...container, args: [...(container.args ?? []), '--help'], resources }],
    initContainers: undefined,
    affinity: given?.affinity && { ...given.affinity, podAntiAffinity: undefined },
    topologySpreadConstraints: undefined,
    automountServiceAccountToken: false,
    restartPolicy: 'Never',
    terminationGracePeriodSeconds: 1,
  };
  const { [PROVIDER_LABEL]: _provider, ...labels } = metadata.labels ?? {};
  return {
    apiVersion: 'v1',
    kind: PODS.kind,
    metadata: {
      ...metadata,
      name: `${metadata.name}-${hashOf(spec).slice(0, 6)}`,
      labels: { ...labels, [START_CHECK_LABEL]: 'true' },
      annotations: { ...metadata.annotations, 'prometheus.io/scrape': 'false' },
    },
    spec,
  };
}

export interface StartVerdict {
  /** Undefined once the image has started. */
  readonly problem?: Problem;
  /** When a verdict changes although the pod does not. At 0, a failed pod is due to be replaced. */
  readonly msLeft?: number;
}

export function judgeStart(pod: Pod, image: string, state: ClusterState, now: Date): StartVerdict {
  const { name, namespace, creationTimestamp } = pod.metadata;
  const { terminated, running } = runtimeContainerStatus(pod)?.state ?? {};
  const age = (time: Date | string | undefined) => now.getTime() - new Date(time ?? creationTimestamp ?? 0).getTime();
  if (terminated?.exitCode === 0 || (running && age(running.startedAt) >= RUNNING_MS)) return {};

  const hasFailed = terminated !== undefined || pod.status?.phase === 'Failed';
  const failure =
    describePodFailure(pod, state) ?? (hasFailed ? `has failed (${pod.status?.reason ?? 'Error'})` : undefined);
  const look = `See: kubectl -n ${namespace} describe pod ${name}`;
  if (failure === undefined) {
    const problem = { reason: 'Installing', message: `checking that ${image} starts. ${look}` } as const;
    return { problem, msLeft: running && RUNNING_MS - age(running.startedAt) };
  }
  const message =
    `${image} is held back, as it does not start: a pod that asks it for --help ${failure}. ` +
    `To go on regardless, set the annotation ${START_CHECK}=false. ${look}`;
  return {
    problem: { reason: 'UpgradeHeld', message },
    msLeft: hasFailed ? Math.max(0, RETRY_MS - age(undefined)) : undefined,
  };
}
