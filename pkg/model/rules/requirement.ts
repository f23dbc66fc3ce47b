// Whether one requirement of an ActivationRule is met.
import { z } from 'zod';
import type { Requirement } from '../../../apis/activation-rule.ts';
import { isDeleting, type Unstructured } from '../../../apis/kubernetes.ts';

/** The object that a requirement names, or why it is not available. */
export type Observation =
  | { readonly state: 'found'; readonly object: Unstructured }
  | { readonly state: 'missing'; readonly why: string }
  /** The object could not be read, or has not been read yet. */
  | { readonly state: 'unknown'; readonly why: string };

export interface Assessment {
  /** Such as `Deployment vault/injector to be Available`. */
  readonly requirement: string;
  /** Undefined when the object could not be read. */
  readonly met: boolean | undefined;
  /** Why the requirement is not met. */
  readonly message?: string;
}

/** Lenient, because other controllers' conditions come in many shapes. */
const Status = z.object({
  conditions: z.array(
    z.object({ type: z.unknown(), status: z.unknown(), observedGeneration: z.unknown() }).partial().catch({}),
  ),
});

export function assess(requirement: Requirement, observation: Observation): Assessment {
  const message = observation.state === 'found' ? whyUnmet(requirement, observation.object) : observation.why;
  const met = observation.state === 'unknown' ? undefined : message === undefined;
  return { requirement: describeRequirement(requirement), met, message };
}

export function describeRequirement({ kind, namespace, name, condition, status }: Requirement): string {
  const subject = `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
  return condition === undefined ? `${subject} to exist` : `${subject} to have ${condition}=${status}`;
}

/** Keeps only the metadata and conditions of a required object, so that no Secret's data stays in memory. */
export function trimRequiredObject({ apiVersion, kind, metadata, status }: Unstructured): Unstructured {
  const { annotations: _annotations, ...kept } = metadata;
  return { apiVersion, kind, metadata: kept, status: Status.safeParse(status).data };
}

function whyUnmet({ condition: type, status }: Requirement, object: Unstructured): string | undefined {
  if (isDeleting(object)) return 'it is being deleted';
  if (type === undefined) return undefined;
  const condition = Status.safeParse(object['status']).data?.conditions.find((one) => one.type === type);
  if (!condition) return 'it has no such condition';
  if (condition.status !== status) return `that is ${JSON.stringify(condition.status ?? 'unset').replaceAll('"', '')}`;
  const { observedGeneration: seen } = condition;
  const stale = typeof seen === 'number' && seen > 0 && seen < (object.metadata.generation ?? 0);
  return stale ? 'that condition is for an earlier generation' : undefined;
}
