// What a runtime's pods say of themselves.
import type * as k8s from '@kubernetes/client-node';
import { type Pod, SECRETS } from '../../../apis/builtin.ts';
import { ClusterState } from '../state/cluster-state.ts';

export const RUNTIME_CONTAINER = 'package-runtime';

/** The reasons for which a container waits on every start. */
const STARTING = new Set(['ContainerCreating', 'PodInitializing']);

/** A pod as the cache keeps it. Its environment may hold secrets, and no decision reads it. */
export function trimPod({ apiVersion, kind, metadata, spec, status }: Pod): Pod {
  const containers = (spec?.containers ?? []).map(({ name, resources }) => ({ name, resources }));
  const volumes = spec?.volumes?.filter(({ secret }) => secret);
  const { phase, reason, conditions, containerStatuses, initContainerStatuses } = status ?? {};
  return {
    apiVersion,
    kind,
    metadata,
    spec: { containers, volumes },
    status: { phase, reason, conditions, containerStatuses, initContainerStatuses },
  };
}

export function runtimeStatusOf({ status }: Pod): k8s.V1ContainerStatus | undefined {
  return status?.containerStatuses?.find(({ name }) => name === RUNTIME_CONTAINER);
}

/** Completes a sentence that begins with the pod. Undefined while it runs, or starts as any pod does. */
export function podFailureOf(pod: Pod, state: ClusterState): string | undefined {
  const { spec, status } = pod;
  const scheduled = status?.conditions?.find(({ type }) => type === 'PodScheduled');
  if (scheduled?.reason === 'Unschedulable') return `is unschedulable: ${scheduled.message ?? 'no node fits'}`;
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const failure = containers.map(containerFailureOf).find(Boolean);
  if (failure || status?.phase !== 'Pending') return failure;
  // The kubelet says this only in an event.
  const missing = spec?.volumes?.find(
    ({ secret }) => secret && !secret.optional && !state.get(SECRETS, secret.secretName ?? ''),
  );
  return missing && `cannot mount Secret ${missing.secret?.secretName}, which does not exist`;
}

/** A termination message is the program's own output, and may hold secrets, so it is left out. */
function containerFailureOf({ name, state, lastState }: k8s.V1ContainerStatus): string | undefined {
  const subject = name === RUNTIME_CONTAINER ? '' : `has the container ${name}, which `;
  const exit = ({ exitCode, reason }: k8s.V1ContainerStateTerminated) =>
    `exited with ${exitCode} (${reason ?? 'Error'})`;
  const { waiting, terminated } = state ?? {};
  if (terminated?.exitCode) return subject + exit(terminated);
  if (!waiting?.reason || STARTING.has(waiting.reason)) return undefined;
  const last = lastState?.terminated;
  const detail = waiting.reason === 'CrashLoopBackOff' ? last && `it ${exit(last)}` : waiting.message;
  return `${subject}is in ${waiting.reason}${detail ? `: ${detail.replace(/\.$/, '')}` : ''}`;
}

/** When a runtime container among `pods` last started. */
export function lastStartOf(pods: readonly Pod[]): number {
  return Math.max(0, ...pods.map((pod) => new Date(runtimeStatusOf(pod)?.state?.running?.startedAt ?? 0).getTime()));
}
