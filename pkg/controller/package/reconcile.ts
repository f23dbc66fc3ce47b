// One reconcile of a Provider or Configuration. A single loop writes the package's revisions, CRDs, roles, runtime and
// status, so their order can be read here. The process may die after any write: the next reconcile continues from there.
import { isDeleting, ownersOf } from '../../../apis/kubernetes.ts';
import { PROTECTION_FINALIZER, REVISION_FINALIZER } from '../../../apis/metadata.ts';
import { unreadableProblem } from '../../cluster/unreadable.ts';
import { editOf, finalizerRemoval, withFinalizer } from '../../model/lifecycle/edits.ts';
import { isDeletedWithItsCrd } from '../../model/lifecycle/removal.ts';
import { recordRunning } from '../../model/lifecycle/restore.ts';
import { deactivate, ensureOwnerRefs, isSwitchedOff } from '../../model/lifecycle/revisions.ts';
import type { Report } from '../../model/lifecycle/status.ts';
import { settleHandover } from '../sharing/handover.ts';
import { stageOrCommit } from './advance.ts';
import { mergeResults, type PhaseResult, ReconcileContext, reportingErrors } from './context.ts';
import { cleanUp, deactivateOtherRevisions, finalizeDeletedRevision } from './deactivate.ts';
import { applyObjects, prepareWhileOldPodsRun, takeDeferredControl, whyUntouchable } from './objects.ts';
import type { Ports } from './ports.ts';
import { stopOldPodsAndRecheck } from './recheck.ts';
import { removeIfDeleted } from './remove.ts';
import { watchTrial } from './rollback.ts';
import { grantRoles, reconcileRuntime } from './runtime.ts';
import { reportCommitted, writeStatus } from './status.ts';
import { resolveTarget } from './target.ts';

/** Runs the phases in order. Each returns what it found, and a phase that must wait ends the reconcile early. */
export async function reconcilePackage(key: string, ports: Ports): Promise<{ retryAfterMs?: number }> {
  const context = new ReconcileContext(key, ports);

  // 1. Take the Provider from a running Crossplane, or hand it back.
  const handover = await settleHandover(context);
  if (handover) return finish(context, handover.report, [handover]);
  const unreadable = unreadableProblem([context.pkg, ...context.revisions]);
  if (unreadable) return finish(context, { problem: unreadable, partial: true }, []);

  // 2. Finalizers, and the deletion that they hold up. A package whose deletion waits keeps running.
  const { isManaged } = await reconcileFinalizers(context);
  if (!isManaged) return {};
  const removal = await reportingErrors(removeIfDeleted(context));
  if (removal.isGone || (removal.problem && !removal.keepsRunning))
    return finish(context, removal.problem && { problem: removal.problem, partial: true }, [removal]);

  // 3. Find or create the revision of spec.package.
  const target = await reportingErrors(resolveTarget(context));
  if (target.leavesRevisionsAlone) return finish(context, { problem: target.problem }, [target]);

  // 4. Check that revision, and commit to it if it passes. All later phases work on the committed revision.
  const cutover = await reportingErrors(stageOrCommit(context, target.revision));
  const decided = mergeResults(removal, target, cutover);
  const report = { problem: decided.problem, candidate: cutover.candidate };
  await deactivateOtherRevisions(context, cutover);
  await context.edit(recordRunning(key, report.problem ?? report.candidate?.problem, context.state));
  const revision = context.committed;
  const reportWaiting = ({ problem }: PhaseResult): Report => ({
    ...report,
    committed: revision && { name: revision.metadata.name, problem },
  });

  // 5. Write all that does not disturb the previous revision's pods, stop those pods, and check the stored objects again.
  const preparation = await reportingErrors(prepareWhileOldPodsRun(context));
  if (preparation.problem) return finish(context, reportWaiting(preparation), [decided, preparation]);
  const { oldPodsGone = false, ...stop } = await reportingErrors(stopOldPodsAndRecheck(context));
  if (stop.problem) return finish(context, reportWaiting(stop), [decided, stop]);
  const untouchable = revision && whyUntouchable(revision);
  if (!revision || untouchable) {
    const cleanup = await cleanUp(context, cutover, oldPodsGone);
    return finish(context, reportWaiting({ problem: untouchable }), [decided, cleanup]);
  }

  // 6. CRDs and other objects, then roles, then the Deployment and its trial.
  const applied = await reportingErrors(applyObjects(context, revision, oldPodsGone));
  const roles = await reportingErrors(grantRoles(context, revision));
  const preconditions = { outcome: cutover.outcome, oldPodsGone, objects: applied, roles };
  const runtime = await reportingErrors(reconcileRuntime(context, revision, preconditions));
  const trial = await reportingErrors(watchTrial(context, revision, runtime));
  const objects = await reportingErrors(takeDeferredControl(context, revision, { oldPodsGone, applied, runtime }));

  // 7. Delete old revisions, and write the status.
  const cleanup = await cleanUp(context, cutover, oldPodsGone);
  const committed = reportCommitted(context, revision, { outcome: cutover.outcome, objects, runtime, trial });
  return finish(context, { ...report, committed }, [
    decided,
    preparation,
    applied,
    roles,
    runtime,
    trial,
    objects,
    cleanup,
  ]);
}

/** Writes the status. Then throws the first error that a phase reported, so that the queue retries with backoff. */
async function finish(context: ReconcileContext, report: Report | undefined, phases: readonly PhaseResult[]) {
  const result = mergeResults(...phases);
  const status = report && (await writeStatus(context, report, result.provisional ?? false));
  if (result.error) throw result.error;
  return { retryAfterMs: mergeResults(result, status).retryAfterMs };
}

/**
 * Adds the finalizers and the anchor before anything that they protect is written. `isManaged` is false when the package
 * is gone and left no revision that xfam committed to.
 */
async function reconcileFinalizers(context: ReconcileContext): Promise<{ isManaged: boolean }> {
  const { pkg, state } = context;
  // If the CRD of the revisions is being deleted, their finalizers would keep it from going and being installed again.
  for (const revision of context.revisions.filter((one) => isDeletedWithItsCrd(one, state)))
    await context.edit(finalizerRemoval(revision, REVISION_FINALIZER));

  const { revisions, committed } = context;
  if (!pkg && !revisions.flatMap(ownersOf).some(({ uid }) => uid === state.anchor.uid)) {
    // The garbage collector deletes these revisions, unless they are being restored ahead of their package.
    for (const revision of revisions) await finalizeDeletedRevision(context, revision);
    return { isManaged: false };
  }
  if (pkg && !isDeleting(pkg))
    await context.edit(editOf(pkg, { metadata: { finalizers: withFinalizer(pkg, PROTECTION_FINALIZER) } }));
  for (const revision of revisions) {
    const isCommitted = revision.metadata.name === committed?.metadata.name;
    if (isCommitted && isSwitchedOff(pkg, revision)) await context.edit(deactivate(revision));
    else await context.edit(ensureOwnerRefs(pkg, revision, isCommitted ? state.anchor : undefined));
  }
  return { isManaged: true };
}
