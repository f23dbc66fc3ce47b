// Reads from a Deployment's status whether its runtime is up.
import type { Deployment } from '../../../apis/builtin.ts';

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

  // One message for the whole start-up, so that the status is not rewritten at each step of it.
  const observed = (status?.observedGeneration ?? 0) >= specGeneration;
  if (!observed || condition('Available')?.status !== 'True') {
    return { ready: false, message: `The deployment ${name} is not available${observed ? cause : ''}. ${look}` };
  }
  // The Deployment is Available only because a pod of the previous template still runs.
  if (failure ?? (podFailure && !isRolledOut(deployment)))
    return { ready: false, message: `The deployment ${name} cannot finish its rollout${cause}. ${look}` };
  if (spec?.replicas === 0) return { ready: true, message: `The deployment ${name} is configured to run no replicas.` };
  return { ready: true };
}

/**
 * A sentence if the Deployment controller has not seen the latest write to one of `deployments`. After a restart of the
 * API server, its watch backs off twice for up to a minute: before it is refused as too old, and before it lists again.
 */
export function describeUnobserved(deployments: readonly Deployment[]): string | undefined {
  const name = deployments.find(
    ({ metadata, status }) => (status?.observedGeneration ?? 0) < (metadata.generation ?? 0),
  )?.metadata.name;
  return (
    name &&
    `kube-controller-manager has not acted on the deployment ${name} yet. After a restart of the API server, that can take two minutes.`
  );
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
