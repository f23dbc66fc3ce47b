// The phase that stops the previous revision's pods. Objects can be written between the upgrade check and the rewrite of
// the CRDs, so the check is repeated just before the old pods are stopped, and again once they have ended.
import { isControlledBy } from '../../../apis/kubernetes.ts';
import { annotationOf, WARNINGS } from '../../../apis/metadata.ts';
import { isManual } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { changingCrds } from '../../cluster/preflight.ts';
import { forRollback } from '../../format/crd/findings.ts';
import { blockingFindings, holdProblem, type PendingRevision } from '../../model/lifecycle/release-check.ts';
import { activate, withdrawCommit } from '../../model/lifecycle/revisions.ts';
import { type PhaseResult, RECHECK_MS, type ReconcileContext } from './context.ts';
import { commitToPrevious } from './cutover.ts';
import { hasOtherRunningDeployment, stopOtherRuntimes, stopWaitProblem } from './deactivate.ts';
import { whyUntouchable } from './objects.ts';

export interface StopResult extends PhaseResult {
  readonly oldPodsGone?: boolean;
}

/** Stops the old pods. A problem means that the committed revision's CRDs must not be rewritten yet. */
export async function stopOldPodsAndRecheck(context: ReconcileContext): Promise<StopResult> {
  const upgrade = findRiskyUpgrade(context);
  if (!upgrade) return { oldPodsGone: await stopOtherRuntimes(context) };
  // Only while the old pods run can objects be read in the versions that need their conversion webhook.
  const early = hasOtherRunningDeployment(context) ? await recheck(context, upgrade, false) : {};
  if (early.problem) return early;
  if (!(await stopOtherRuntimes(context))) return { problem: stopWaitProblem(context) };
  return { ...(await recheck(context, upgrade, true)), oldPodsGone: true };
}

interface RiskyUpgrade extends PendingRevision {
  /** The revision that ran before, if it still exists. */
  readonly previous: Revision | undefined;
}

/** The committed revision, if its check gave warnings and it has yet to rewrite a CRD of the previous revision. */
function findRiskyUpgrade(context: ReconcileContext): RiskyUpgrade | undefined {
  const { pkg, committed: revision, state } = context;
  if (!pkg || !revision || annotationOf(revision, WARNINGS) === undefined || whyUntouchable(revision)) return undefined;
  const fetch = context.fetchRevision(revision);
  if (fetch.state !== 'ready') return undefined;
  const pending = { pkg, revision, content: fetch.content };
  const unwritten = changingCrds(pending, state, false).flatMap(({ live }) =>
    live && !isControlledBy(live, revision) ? state.withMrd(live) : [],
  );
  const previous = context.revisions.find((one) => unwritten.some((live) => isControlledBy(live, one)));
  return unwritten.length > 0 ? { ...pending, previous } : undefined;
}

/** Checks the stored objects again. On a finding, commits to the previous revision, and the upgrade is held as usual. */
async function recheck(context: ReconcileContext, upgrade: RiskyUpgrade, isWebhookDown: boolean): Promise<PhaseResult> {
  const { pkg, revision, content, previous } = upgrade;
  const { state, checks } = context.ports;
  // As in a rollback, only an object that the new schema would prune or invalidate is worth turning back for.
  const findings = (await checks.recheck(upgrade, state, isWebhookDown)).map(forRollback);
  const problem = holdProblem(pkg, content.digest, blockingFindings(upgrade, state, findings));
  if (!problem) return {};
  if (!previous) return { problem, retryAfterMs: RECHECK_MS };

  // Under the Manual policy, a committed revision that is not Active counts as switched off.
  if (isManual(pkg)) await context.edit(activate(previous));
  const back = await commitToPrevious(context, pkg, previous);
  if (back.problem) return { problem, retryAfterMs: RECHECK_MS, provisional: back.provisional };
  await context.edit(withdrawCommit(context.fresh(revision)));
  return { problem, retryAfterMs: 0, provisional: true };
}
