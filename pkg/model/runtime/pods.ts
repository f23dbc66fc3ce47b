// Reads the status of a provider's pods.
import type * as k8s from '@kubernetes/client-node';
import type { Pod } from '../../../apis/builtin.ts';
import { printable } from '../../util/text.ts';

export const RUNTIME_CONTAINER = 'package-runtime';

/** The waiting reasons that every container passes through on a normal start. */
const STARTING = new Set(['ContainerCreating', 'PodInitializing']);

/** Strips a pod to the fields that xfam reads, before it is cached. Its environment may hold secrets. */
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

export function runtimeContainerStatus({ status }: Pod): k8s.V1ContainerStatus | undefined {
  return status?.containerStatuses?.find(({ name }) => name === RUNTIME_CONTAINER);
}

/** Why the pod cannot run, as a clause such as `is in ImagePullBackOff`. Undefined while it runs or starts normally. */
export function describePodFailure(pod: Pod, hasSecret: (name: string) => boolean): string | undefined {
  const { spec, status } = pod;
  const scheduled = status?.conditions?.find(({ type }) => type === 'PodScheduled');
  if (scheduled?.reason === 'Unschedulable') return `is unschedulable: ${scheduled.message ?? 'no node fits'}`;
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const failure = containers.map(describeContainerFailure).find(Boolean);
  if (failure || status?.phase !== 'Pending') return failure;
  // The kubelet reports a missing Secret only in an Event, so look for the Secret itself.
  const missing = spec?.volumes?.find(
    ({ secret }) => secret && !secret.optional && !hasSecret(secret.secretName ?? ''),
  );
  return missing && `cannot mount Secret ${missing.secret?.secretName}, which does not exist`;
}

/** Why a container does not run. Its termination message is left out, as that may hold secrets. */
function describeContainerFailure({ name, state, lastState }: k8s.V1ContainerStatus): string | undefined {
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

/** The latest time at which the runtime container of any of `pods` started, in milliseconds since the epoch. */
export function latestStartTime(pods: readonly Pod[]): number {
  return Math.max(
    0,
    ...pods.map((pod) => new Date(runtimeContainerStatus(pod)?.state?.running?.startedAt ?? 0).getTime()),
  );
}

/** The line of a log that best explains a crash: Go's panic message if there is one, or else the last line. */
export function lastLogLine(log: string): string | undefined {
  const lines = log.split('\n').filter((line) => line.trim() !== '');
  const line = lines.findLast((candidate) => /^(panic|fatal error): /.test(candidate)) ?? lines.at(-1);
  return line && quoteProviderText(line);
}

/** Makes a provider's error or log line fit for a status: one short line, with anything like a credential masked. */
export function quoteProviderText(text: string): string {
  const masked = printable(text.slice(0, 1000).replace(/\s+/g, ' ').trim())
    .replace(/(:\/\/)[^\s/@]+@/g, '$1***@')
    .replace(/\b(Bearer|Basic) \S+/g, '$1 ***')
    .replace(/((?:password|passwd|token|secret|key|credentials?)(?:\\?"\s?:\s?|=))(\\?"[^"]*"|[^\s&,]+)/gi, '$1***')
    .replace(/((?:password|passwd|token): )\S+/gi, '$1***')
    .replace(/[\w+=]{32,}/g, '***');
  return masked.length > 300 ? `${masked.slice(0, 299)}…` : masked;
}
