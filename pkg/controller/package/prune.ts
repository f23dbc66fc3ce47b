// Removes the empty CRDs that a trim, or the gate KindPruning, has given up.
import { namesOf } from '../../../apis/kubernetes.ts';
import { KINDS_REMOVED } from '../../../apis/metadata.ts';
import type { Revision } from '../../../apis/revision.ts';
import { optionalCrds } from '../../format/crd/selection.ts';
import { spareCrds } from '../../model/lifecycle/activation.ts';
import { editOf } from '../../model/lifecycle/edits.ts';
import { restoreLeftMs } from '../../model/state/restore.ts';
import { count, listOf } from '../../util/text.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';
import type { ReconcileContext } from './context.ts';

/** Resolves to whether any CRD went. One that has to stay is no problem of the package. */
export async function pruneKinds(
  context: ReconcileContext,
  revision: Revision,
  content: PackageContent,
): Promise<boolean> {
  const { state, checks, gates, events, now } = context.ports;
  const optional = new Map(optionalCrds(content).map((crd) => [crd.name, crd]));
  const spareOf = (names: readonly string[]) => spareCrds(context.key, names, state, gates.KindPruning);
  const spare = spareOf([...optional.keys()]).flatMap((live) => {
    const crd = optional.get(live.metadata.name);
    return crd ? [{ live, crd }] : [];
  });
  if (spare.length === 0) return false;
  // During a restore, the objects of an empty kind may still be on their way.
  const restoringMs = restoreLeftMs(revision, now());
  if (restoringMs > 0) {
    context.retryAfter(restoringMs);
    return false;
  }

  const { removed, failures, retryAfterMs } = await checks.removeEmptyCrds(spare, async (empty) => {
    const names = namesOf(spareOf(empty));
    // Before the first deletion, so that no crash leaves a pod with a dead watch. The pod hears of it after the last.
    const annotations = { [KINDS_REMOVED]: now().toISOString() };
    if (names.length > 0) await context.edit(editOf(context.fresh(revision), { metadata: { annotations } }));
    return names;
  });
  const subject = context.pkg ?? revision;
  if (removed.length > 0)
    events.normal(subject, 'KindsRemoved', `Removed ${count(removed.length, 'empty CRD')} that no policy activates.`);
  if (failures.length > 0) events.warning(subject, 'KindsNotRemoved', listOf(failures, 3));
  context.retryAfter(retryAfterMs);
  return removed.length > 0;
}
