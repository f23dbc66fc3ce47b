// One reconcile of the package loop. A single loop owns a package's revisions, objects, runtime and status, so their order
// is plain to read here. Every write leaves a state from which the next reconcile goes on.
import { conditionOf } from '../../../apis/conditions.ts';
import { isDeleting, ownersOf } from '../../../apis/kubernetes.ts';
import { isPaused, PROTECTION_FINALIZER, REVISION_FINALIZER } from '../../../apis/metadata.ts';
import type { Package } from '../../../apis/package.ts';
import { REASONS } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { unreadableProblem } from '../../cluster/unreadable.ts';
import { pauseOf } from '../../model/lifecycle/cutover.ts';
import { editOf, finalizerRemoval, withFinalizer } from '../../model/lifecycle/edits.ts';
import { isKindDeleted } from '../../model/lifecycle/removal.ts';
import { recordRunning } from '../../model/lifecycle/restore.ts';
import { deactivate, ensureOwnerRefs, isSwitchedOff } from '../../model/lifecycle/revisions.ts';
import { mayWait, packageStatus, revisionStatus, summaryOf, type Report } from '../../model/lifecycle/status.ts';
import { settleHandover } from '../sharing/handover.ts';
import { advance, type Progress } from './advance.ts';
import { prepareHandover, reconcileCommitted } from './committed.ts';
import { ReconcileContext } from './context.ts';
import {
  deactivateOthers,
  dropHistory,
  endStartChecks,
  othersRun,
  releaseControl,
  removeFinalizer,
  stopOthers,
} from './deactivate.ts';
import type { Ports } from './ports.ts';
import { removePackage } from './remove.ts';

/** How long a passing state may go unreported. */
const SETTLE_MS = 3000;
/** The same for one step of an installation after another. On a busy cluster, each takes seconds. */
const STEP_MS = 10_000;

export async function reconcilePackage(key: string, ports: Ports): Promise<{ retryAfterMs?: number }> {
  const context = new ReconcileContext(key, ports);
  const { report } = (await settleHandover(context)) ?? { report: await act(context) };
  if (report) await publish(context, report);
  if (context.failure) throw context.failure.error;
  return { retryAfterMs: context.retryAfterMs };
}

async function act(context: ReconcileContext): Promise<Report | undefined> {
  const { pkg } = context;
  const unreadable = unreadableProblem([pkg, ...context.revisions]);
  if (unreadable) return { problem: unreadable, partial: true };
  // Their finalizers would keep their CRD from going, and so from being installed again. They are then made anew.
  for (const revision of context.revisions.filter((one) => isKindDeleted(one, context.state))) {
    await context.edit(finalizerRemoval(revision, REVISION_FINALIZER));
  }
  const isAnchoredHere = (revision: Revision) => ownersOf(revision).some(({ uid }) => uid === context.state.anchor.uid);
  if (!pkg && !context.revisions.some(isAnchoredHere)) {
    // Revisions that xfam never committed to are the garbage collector's, or are being restored ahead of their package.
    for (const revision of context.revisions) await removeFinalizer(context, revision);
    return undefined;
  }
  await ensureFinalizers(context);
  if (isPaused(pkg)) return maintain(context, { problem: pauseOf(pkg) });
  if (pkg && !isDeleting(pkg)) {
    return maintain(
      context,
      await advance(context, pkg).catch((error: unknown) => ({ problem: context.problemOf(error) })),
    );
  }
  context.request();
  const removal = await removePackage(context).catch((error: unknown) => ({
    problem: context.problemOf(error),
    keepsRunning: false,
  }));
  if (!removal) return undefined;
  return removal.keepsRunning ? maintain(context, removal) : { problem: removal.problem, partial: true };
}

/** Puts the finalizers and the anchor in place before anything that they guard is written. */
async function ensureFinalizers(context: ReconcileContext): Promise<void> {
  const { pkg, revisions, committed, state } = context;
  if (pkg && !isDeleting(pkg)) {
    await context.edit(editOf(pkg, { metadata: { finalizers: withFinalizer(pkg, PROTECTION_FINALIZER) } }));
  }
  for (const revision of revisions) {
    const isCommitted = revision.metadata.name === committed?.metadata.name;
    if (isCommitted && isSwitchedOff(pkg, revision)) await context.edit(deactivate(revision));
    else await context.edit(ensureOwnerRefs(pkg, revision, isCommitted ? state.anchor : undefined));
  }
}

async function maintain(
  context: ReconcileContext,
  { current, problem, replacing, candidate, outcome }: Progress,
): Promise<Report> {
  if (replacing) return { problem };
  await deactivateOthers(context, current);
  await context.edit(recordRunning(context.key, problem ?? candidate?.problem, context.state));
  await endStartChecks(context, candidate?.name);
  const revision = context.committed;
  const early =
    revision &&
    othersRun(context) &&
    (await prepareHandover(context, revision).catch((error: unknown) => context.problemOf(error)));
  if (early) return { problem, candidate, committed: { name: revision.metadata.name, problem: early } };

  const alone = await stopOthers(context);
  const committed = revision && (await reconcileCommitted(context, revision, outcome ?? { state: 'unknown' }, alone));
  if (alone) {
    if (!revision) await releaseControl(context);
    await dropHistory(context, current);
  }
  return { problem, candidate, committed };
}

async function publish(context: ReconcileContext, report: Report): Promise<void> {
  const { state, now, timeIn } = context.ports;
  const summary = summaryOf(report);
  const pkg = asReported(context.pkg, state.packageOf(context.key));
  const isStep = summary.reason === 'Installing' && conditionOf(pkg, 'Ready')?.reason === 'Installing';
  const left = isStep
    ? STEP_MS - timeIn(summary.message)
    : SETTLE_MS - timeIn(`${summary.reason}/${context.tentative}`);
  if (pkg && left > 0 && mayWait(pkg, summary, context.tentative)) return context.retryAfter(left);

  // A package that says it is healthy has revisions that say so too.
  await Promise.all(context.revisions.map((revision) => context.edit(revisionStatus(revision, report, state, now()))));
  const latest = asReported(context.pkg, state.packageOf(context.key));
  if (!latest) return;
  await context.edit(packageStatus(latest, report, state, now()));
  announce(context, latest, report);
}

/** The package as it is now, unless its spec has moved on from the one that this reconcile worked for. */
function asReported(found: Package | undefined, latest: Package | undefined): Package | undefined {
  const same =
    latest?.metadata.uid === found?.metadata.uid && latest?.metadata.generation === found?.metadata.generation;
  return same ? latest : undefined;
}

function announce({ ports }: ReconcileContext, before: Package, report: Report): void {
  const { reason, message } = summaryOf(report);
  const { stage, meaning } = REASONS[reason];
  if (conditionOf(before, 'Ready')?.reason === reason || stage === 'progressing') return;
  ports.events[stage === 'ready' ? 'normal' : 'warning'](before, reason, message || meaning);
}
