// Tests whether the deletion guard works, by the same path that a deletion takes.
import { SERVICES, VALIDATING_WEBHOOKS } from '../../apis/builtin.ts';
import { GUARD_NAME, GUARD_PROBE_ANSWER, GUARD_PROBE_LABEL, GuardWebhooks } from '../../apis/guard.ts';
import type { Kube } from '../client/kube/api.ts';
import { ApiError, hasStatus, isRefusal } from '../client/kube/errors.ts';
import type { GuardHealth } from '../model/report/platform.ts';

/** Sends a dry-run patch of the guard's Service, which the API server passes to the guard. Nothing is stored. */
export async function probeGuard(kube: Kube, signal?: AbortSignal): Promise<GuardHealth> {
  try {
    const configuration = await kube.objects(VALIDATING_WEBHOOKS).get(GUARD_NAME, { signal });
    if (!configuration) return { state: 'absent' };
    const namespace = GuardWebhooks.parse(configuration).webhooks[0]?.clientConfig.service?.namespace;
    const patch = { metadata: { labels: { [GUARD_PROBE_LABEL]: 'true' } } };
    await kube.metadata(SERVICES).patch(GUARD_NAME, patch, { namespace, dryRun: true, signal });
    return { state: 'failing', cause: `ValidatingWebhookConfiguration ${GUARD_NAME} did not send it a test request` };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (error.message.includes(GUARD_PROBE_ANSWER)) return { state: 'working' };
    return { state: hasStatus(error, 403) && !isRefusal(error) ? 'untested' : 'failing', cause: error.message };
  }
}
