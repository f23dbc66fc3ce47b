// Deletes a provider's empty CRDs that no activation policy selects, after a trim or under the gate KindPruning.
import { namesOf } from '../../../apis/kubernetes.ts';
import { KINDS_REMOVED } from '../../../apis/metadata.ts';
import type { Revision } from '../../../apis/revision.ts';
import { optionalCrds } from '../../format/crd/selection.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';
import { spareCrds } from '../../model/lifecycle/activation.ts';
import { editOf } from '../../model/lifecycle/edits.ts';
import { restoreLeftMs } from '../../model/state/restore.ts';
import { count, listOf } from '../../util/text.ts';
import type { PhaseResult, ReconcileContext } from './context.ts';

/**
 * Deletes the revision's empty CRDs that no activation policy selects. One that cannot be deleted gives a Warning
 * Event, and the package stays Ready.
 */
export async function removeInactiveCrds(
  context: ReconcileContext,
  revision: Revision,
  content: PackageContent,
): Promise<PhaseResult & { readonly hasRemoved?: boolean }> {
  const { state, checks, gates, events, now } = context.ports;
  const findSpare = (names: readonly string[]) => spareCrds(context.key, names, state, gates.KindPruning);
  const spare = findSpare(optionalCrds(content).map(({ name }) => name));
  if (spare.length === 0) return {};
  // During a restore, the objects of an empty kind may still be on their way.
  const restoringMs = restoreLeftMs(revision, now());
  if (restoringMs > 0) return { retryAfterMs: restoringMs };

  const { removed, failures, retryAfterMs } = await checks.removeEmptyCrds(spare, async (empty) => {
    const names = namesOf(findSpare(empty));
    // This annotation restarts the pod, which would otherwise watch deleted CRDs. It is set before the first deletion
    // so that a crash cannot lose it, and reaches the Deployment after the last.
    const annotations = { [KINDS_REMOVED]: now().toISOString() };
    if (names.length > 0) await context.edit(editOf(context.fresh(revision), { metadata: { annotations } }));
    return names;
  });
  const subject = context.pkg ?? revision;
  if (removed.length > 0)
    events.normal(subject, 'KindsRemoved', `Removed ${count(removed.length, 'empty CRD')} that no policy activates.`);
  if (failures.length > 0) events.warning(subject, 'KindsNotRemoved', listOf(failures, 3));
  return { hasRemoved: removed.length > 0, retryAfterMs };
}
