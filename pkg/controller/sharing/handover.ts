// The part of a package's reconcile that takes it from a running Crossplane, or hands it back.
import { namesOf } from '../../../apis/kubernetes.ts';
import type { Report } from '../../model/lifecycle/status.ts';
import { isReturning, takeEdit, unacknowledged, unmarkEdit } from '../../model/sharing/marks.ts';
import { obstaclesOf } from '../../model/sharing/obstacles.ts';
import { handbackPatches } from '../../model/sharing/unmark.ts';
import { listOf } from '../../util/text.ts';
import type { PhaseResult, ReconcileContext } from '../package/context.ts';

/** Crossplane gives up on a reconcile after this long. If it has said nothing by then, it is down. */
const ACKNOWLEDGEMENT_MS = 180_000;

/** Resolves to undefined when xfam may act on the package. Otherwise there may be something to report. */
export async function settleHandover(
  context: ReconcileContext,
): Promise<(PhaseResult & { readonly report?: Report }) | undefined> {
  const { key, pkg, state, ports } = context;
  const { manager, crossplane } = state.environment;
  if (!state.isHandedOver(key)) return manager === 'crossplane' ? {} : undefined;
  if (manager !== 'crossplane' && !crossplane) {
    await context.editAll(context.revisions.map(unmarkEdit));
    await context.edit(pkg && unmarkEdit(pkg));
    // The package has changed, which starts another reconcile.
    return {};
  }
  if (pkg && isReturning(pkg) && manager === 'crossplane') {
    // What stands in the way by now makes the sharing controller take the Provider again.
    for (
      let batch;
      obstaclesOf(key, state).length === 0 && (batch = handbackPatches(key, state).find((it) => it.length > 0));
    )
      await context.editAll(batch);
    if (!state.isHandedOver(key))
      ports.events.normal(pkg, 'HandedBack', 'Crossplane manages it from now on, and deleting it deletes its objects.');
    return {};
  }

  await context.editAll(context.revisions.map(takeEdit));
  const awaited = manager === 'crossplane' ? namesOf(unacknowledged(key, state)) : [];
  const left = awaited.length > 0 ? ACKNOWLEDGEMENT_MS - ports.timeIn(`unacknowledged ${awaited.join()}`) : 0;
  if (left <= 0) return undefined;
  const message = `waiting up to three minutes for Crossplane to let go of ${listOf(awaited)}`;
  return {
    report: { problem: { reason: 'Installing', message }, partial: true },
    retryAfterMs: left,
    provisional: true,
  };
}
