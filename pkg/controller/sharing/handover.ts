// The part of a package's reconcile that takes it from a running Crossplane, or hands it back.
import { namesOf } from '../../../apis/kubernetes.ts';
import { MANAGED_LABEL } from '../../../apis/metadata.ts';
import type { Package } from '../../../apis/package.ts';
import type { Report } from '../../model/lifecycle/status.ts';
import {
  isReturning,
  needsProofOfPause,
  handoverEdit,
  unacknowledged,
  dropHandoverEdit,
} from '../../model/sharing/marks.ts';
import { handbackObstacles } from '../../model/sharing/obstacles.ts';
import { handbackPatches } from '../../model/sharing/unmark.ts';
import { listOf } from '../../util/text.ts';
import type { PhaseResult, ReconcileContext } from '../package/context.ts';

/** The timeout of Crossplane's longest reconcile. No reconcile that began before the pause lasts longer. */
const ACKNOWLEDGEMENT_MS = 180_000;

type HandoverResult = PhaseResult & { readonly report?: Report };

/** Resolves to undefined when xfam may go on to reconcile the package. Any other result ends the reconcile. */
export async function settleHandover(context: ReconcileContext): Promise<HandoverResult | undefined> {
  const { key, pkg, state } = context;
  if (!state.isHandedOver(key)) return state.managerOf(key) === 'crossplane' ? {} : undefined;
  const isBeside = state.manager === 'crossplane';
  if (!isBeside && !state.environment.crossplane) {
    // Crossplane was uninstalled, so nothing needs the pause. These writes start another reconcile.
    await context.editAll(context.revisions.map(dropHandoverEdit));
    await context.edit(pkg && dropHandoverEdit(pkg));
    return {};
  }
  if (pkg && isReturning(pkg) && isBeside) return handBack(context, pkg);
  await context.editAll(context.revisions.map(handoverEdit));
  return isBeside ? awaitAcknowledgement(context) : undefined;
}

/** Stops at an obstacle that has come up since the hand-back began. The sharing controller then cancels it. */
async function handBack(context: ReconcileContext, pkg: Package): Promise<HandoverResult> {
  const { key, state, ports } = context;
  const nextBatch = () => handbackPatches(key, state).find((batch) => batch.length > 0);
  for (let batch; handbackObstacles(key, state).length === 0 && (batch = nextBatch());) await context.editAll(batch);
  if (!state.isHandedOver(key))
    ports.events.warning(
      pkg,
      'HandedBack',
      'Crossplane manages it from now on: upgrades are not checked, and a deletion does not wait for its objects.',
    );
  return {};
}

/** Undefined once Crossplane has reported that it sees the pause, or can no longer be in the middle of a reconcile. */
function awaitAcknowledgement({ key, state, ports }: ReconcileContext): HandoverResult | undefined {
  const awaited = namesOf(unacknowledged(key, state));
  if (awaited.length === 0) return undefined;
  const waiting = (message: string) =>
    ({ report: { problem: { reason: 'Installing', message }, partial: true }, provisional: true }) as const;
  const what = `for Crossplane to report that it sees the pause of ${listOf(awaited)}`;
  if (needsProofOfPause(state)) {
    return waiting(
      `waiting ${what}. xfam was not tested with this version of Crossplane, and takes nothing over without that report. If Crossplane runs and this lasts, set the label ${MANAGED_LABEL}=false`,
    );
  }
  const retryAfterMs = ACKNOWLEDGEMENT_MS - ports.timeIn(`unacknowledged ${awaited.join()}`);
  return retryAfterMs > 0 ? { ...waiting(`waiting up to three minutes ${what}`), retryAfterMs } : undefined;
}
