// Status conditions: their shape, and how they are read and merged.
import { z } from 'zod';

export const Condition = z.object({
  type: z.string(),
  status: z.string().describe('True, False or Unknown.'),
  reason: z.string(),
  message: z.string().optional(),
  lastTransitionTime: z.string().meta({ format: 'date-time' }),
  observedGeneration: z.int().optional().describe('The generation of the spec that this condition describes.'),
});
export type Condition = z.infer<typeof Condition>;

export const Conditions = z
  .array(Condition)
  .optional()
  .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['type'] });

/** A condition to write, without the transition time and generation that `mergeConditions` adds. */
export interface ConditionUpdate {
  readonly type: string;
  readonly status: 'True' | 'False' | 'Unknown';
  readonly reason: string;
  readonly message?: string;
}

interface HasConditions {
  readonly status?: { readonly conditions?: readonly Condition[] };
}

const MESSAGE_LIMIT = 4096;

/** The object's status condition of this type, if it has one. */
export function conditionOf(object: HasConditions | undefined, type: string): Condition | undefined {
  return object?.status?.conditions?.find((condition) => condition.type === type);
}

/** Whether the object has a condition of this type with the status True. */
export function isConditionTrue(object: HasConditions | undefined, type: string): boolean {
  return conditionOf(object, type)?.status === 'True';
}

/**
 * Returns the `present` conditions with `updates` applied. A condition keeps its lastTransitionTime while its status is
 * unchanged, so the same updates cause no write. A condition whose type is in `owned` is removed if it has no update.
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
      ...(message ? { message: truncateMessage(message) } : {}),
      lastTransitionTime: before?.status === status ? before.lastTransitionTime : timestamp(options.now),
      ...(options.generation === undefined ? {} : { observedGeneration: options.generation }),
    });
  }
  return [...merged.values()];
}

/** Formats a time as Kubernetes does: RFC 3339, to the second. */
export function timestamp(time: Date): string {
  return time.toISOString().replace(/\.\d+Z$/, 'Z');
}

/** Shortens a message to `MESSAGE_LIMIT` characters. */
function truncateMessage(message: string): string {
  return message.length <= MESSAGE_LIMIT ? message : `${message.slice(0, MESSAGE_LIMIT - 1)}…`;
}
