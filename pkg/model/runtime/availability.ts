// Reads from a Deployment's status whether its runtime is up.
import type { Deployment, Pod } from '../../../apis/builtin.ts';

/**
 * After a restart of the API server, each watch of kube-controller-manager backs off twice, for up to a minute each time:
 * once before it is refused as too old, and once before it lists again.
 */
const NOT_OBSERVED =
  'kube-controller-manager has not acted on it yet, which can take two minutes after a restart of the API server';

export interface Availability {
  readonly ready: boolean;
  readonly message?: string;
}

/**
 * Whether the Deployment is Available and runs its current spec, with a message if not. `specGeneration` is the
 * generation at which the spec last changed: a Deployment's generation also rises with its annotations, and another
 * controller's annotation must not make a package unhealthy. `podFailure` describes a pod that cannot run.
 */
export function judgeAvailability(deployment: Deployment, specGeneration: number, podFailure?: string): Availability {
  const { metadata, spec, status } = deployment;
  const { name, namespace = '' } = metadata;
  const condition = (type: string) => status?.conditions?.find((candidate) => candidate.type === type);
  const look = `See: kubectl -n ${namespace} describe deployment ${name}`;
  const failures = [
    condition('ReplicaFailure')?.status === 'True' ? condition('ReplicaFailure') : undefined,
    condition('Progressing')?.status === 'False' ? condition('Progressing') : undefined,
  ];
  const failure = failures.find(Boolean);
  const why = podFailure ?? failure?.message ?? failure?.reason ?? failure?.type;
  const cause = why === undefined ? '' : ` (${why})`;

  // The message names no step of the pod's start-up, so that the status is not rewritten at each.
  const observed = (status?.observedGeneration ?? 0) >= specGeneration;
  if (!observed || condition('Available')?.status !== 'True') {
    return {
      ready: false,
      message: `The deployment ${name} is not available${observed ? cause : ` (${NOT_OBSERVED})`}. ${look}`,
    };
  }
  // The Deployment is Available only because a pod of the previous template still runs.
  if (failure ?? (podFailure && !isRolledOut(deployment)))
    return { ready: false, message: `The deployment ${name} cannot finish its rollout${cause}. ${look}` };
  if (spec?.replicas === 0) return { ready: true, message: `The deployment ${name} is configured to run no replicas.` };
  return { ready: true };
}

/** What an upgrade waits for after it has scaled the previous revision's `deployments` to zero. */
export function describeStopWait(deployments: readonly Deployment[], [pod]: readonly Pod[]): string {
  const waiting = "waiting for the previous revision's pods to stop";
  const unobserved = deployments.find(
    ({ metadata, status }) => (status?.observedGeneration ?? 0) < (metadata.generation ?? 0),
  );
  if (unobserved)
    return `${waiting}. The deployment ${unobserved.metadata.name} is scaled to zero, but ${NOT_OBSERVED}.`;
  return pod ? `${waiting}. See: kubectl -n ${pod.metadata.namespace} describe pod ${pod.metadata.name}` : waiting;
}

/** Whether every replica runs the current pod template and is available. */
export function isRolledOut({ metadata, spec, status }: Deployment): boolean {
  const { observedGeneration = 0, replicas = 0, updatedReplicas = 0, availableReplicas = 0 } = status ?? {};
  return (
    observedGeneration >= (metadata.generation ?? 0) &&
    updatedReplicas >= replicas &&
    availableReplicas >= (spec?.replicas ?? 1)
  );
}

/** Whether the Deployment has replicas and is Available, whichever pod template they run. */
export function isAvailable({ spec, status }: Deployment): boolean {
  return (
    spec?.replicas !== 0 && (status?.conditions ?? []).some((one) => one.type === 'Available' && one.status === 'True')
  );
}
