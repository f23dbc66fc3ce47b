// Status conditions: their shape, and how they are read and merged.
import { z } from 'zod';

export const Condition = z.object({
  type: z.string(),
  status: z.string().describe('True, False or Unknown.'),
  reason: z.string(),
  message: z.string().optional(),
  lastTransitionTime: z.string().meta({ format: 'date-time' }),
  observedGeneration: z.int().optional().describe('The generation of the spec that this condition speaks of.'),
});
export type Condition = z.infer<typeof Condition>;

export const Conditions = z
  .array(Condition)
  .optional()
  .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['type'] });

/** A condition as a decision states it, before it has a time and a generation. */
export interface ConditionUpdate {
  readonly type: string;
  readonly status: 'True' | 'False' | 'Unknown';
  readonly reason: string;
  readonly message?: string;
}

interface Conditioned {
  readonly status?: { readonly conditions?: readonly Condition[] };
}

const MESSAGE_LIMIT = 4096;

export function conditionOf(object: Conditioned | undefined, type: string): Condition | undefined {
  return object?.status?.conditions?.find((condition) => condition.type === type);
}

export function holds(object: Conditioned | undefined, type: string): boolean {
  return conditionOf(object, type)?.status === 'True';
}

/**
 * Stamps `verdicts` over `present`. A condition keeps its transition time while its status stays, so that equal
 * verdicts give an equal list. Conditions of the `owned` types that have no verdict are dropped; others are kept.
 */
export function mergeConditions(
  present: readonly Condition[] | undefined,
  updates: readonly ConditionUpdate[],
  options: { readonly now: Date; readonly generation?: number; readonly owned?: readonly string[] },
): Condition[] {
  const merged = new Map(present?.map((condition) => [condition.type, condition]));
  for (const type of options.owned ?? []) {
    if (!updates.some((update) => update.type === type)) merged.delete(type);
  }
  for (const { type, status, reason, message } of updates) {
    const before = merged.get(type);
    merged.set(type, {
      type,
      status,
      reason,
      ...(message ? { message: capped(message) } : {}),
      lastTransitionTime: before?.status === status ? before.lastTransitionTime : timestamp(options.now),
      ...(options.generation === undefined ? {} : { observedGeneration: options.generation }),
    });
  }
  return [...merged.values()];
}

/** A time as Kubernetes writes it: to the second. */
export function timestamp(time: Date): string {
  return time.toISOString().replace(/\.\d+Z$/, 'Z');
}

function capped(message: string): string {
  return message.length <= MESSAGE_LIMIT ? message : `${message.slice(0, MESSAGE_LIMIT - 1)}…`;
}
