// The names that the deletion guard shares with the chart and with commands.
import { z } from 'zod';
import { STATE_PREFIX } from './metadata.ts';

/** The name of the guard's ValidatingWebhookConfiguration, Service and TLS Secret. */
export const GUARD_NAME = 'xfam-guard';

/**
 * Label on the deletion guard's Service, only ever in a dry run: makes the API server call the guard, which tests that
 * it answers.
 */
export const GUARD_PROBE_LABEL = 'xfam.dev/guard-probe';

/** The guard's refusal of a probe. It proves that the guard answered, which an accepted dry run would not. */
export const GUARD_PROBE_ANSWER = 'the deletion guard is working';

/**
 * Annotation on a revision that is in `OwnershipConflict`: the comma-separated IDs (`Kind/name`) of the objects that it
 * would take over if the package that controls them were deleted.
 */
export const AWAITED_OBJECTS = `${STATE_PREFIX}awaited-objects`;

/** The guard's ValidatingWebhookConfiguration. Unknown fields are kept, as a patch replaces the whole list. */
export const GuardWebhooks = z.object({
  webhooks: z
    .array(
      z.looseObject({ clientConfig: z.looseObject({ service: z.looseObject({ namespace: z.string() }).optional() }) }),
    )
    .default([]),
});
