// Watches a new runtime through its trial, and gives it up if it misses its deadline.
import { annotationOf, FALLBACK, isPaused, ROLLED_BACK } from '../../../apis/metadata.ts';
import { isManual } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { describeFindings } from '../../format/crd/findings.ts';
import { editOf } from '../../model/lifecycle/edits.ts';
import { judgeTrial } from '../../model/lifecycle/trial.ts';
import { type PhaseResult, RECHECK_MS, type ReconcileContext } from './context.ts';
import { findRollbackBlockers } from './cutover.ts';
import type { RuntimeResult } from './runtime.ts';

/** Marks a failed revision; the next reconcile then hands over. A problem replaces the runtime's in the status. */
export async function watchTrial(
  context: ReconcileContext,
  revision: Revision,
  { deployment: runtime, problem }: RuntimeResult,
): Promise<PhaseResult> {
  const { pkg, ports } = context;
  const name = annotationOf(revision, FALLBACK);
  if (
    !runtime ||
    !pkg ||
    context.deleting ||
    isPaused(pkg) ||
    name === undefined ||
    annotationOf(revision, ROLLED_BACK)
  )
    return {};
  const annotate = (annotations: Record<string, string | undefined>) =>
    context.edit(editOf(context.fresh(revision), { metadata: { annotations } }));

  const trial = judgeTrial(pkg, revision, runtime.ready, ports.now(), context.state.podsOf(revision));
  const fallback = context.revisions.find(({ metadata }) => metadata.name === name);
  if (trial.verdict === 'passed' || runtime.halted || !fallback || !ports.gates.AutomaticRollback || isManual(pkg)) {
    await annotate({ [FALLBACK]: undefined });
    return {};
  }
  if (trial.verdict === 'open') return { retryAfterMs: trial.msLeft };

  const withRemark = (remark: string) => problem && { ...problem, message: `${problem.message} ${remark}` };
  const fetch = context.fetchRevision(fallback);
  if (fetch.state !== 'ready')
    return fetch.state === 'failed'
      ? { problem: withRemark(`It cannot be rolled back: ${fetch.problem.message}`) }
      : { provisional: true };
  const blocking = await findRollbackBlockers(context, { pkg, revision: fallback, content: fetch.content });
  if (blocking.length > 0) {
    const remark = `It missed its deadline, but cannot be rolled back. ${describeFindings(blocking)}`;
    return { problem: withRemark(remark), retryAfterMs: RECHECK_MS };
  }
  const why = `The runtime of ${revision.spec.image} was not available within ${trial.deadline}, so ${fallback.spec.image} runs again.`;
  await annotate({ [ROLLED_BACK]: why });
  return {};
}
