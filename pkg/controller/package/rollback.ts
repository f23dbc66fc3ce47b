// Watches a new runtime through its trial, and gives it up if it misses its deadline.
import { annotationOf, FALLBACK, isPaused, ROLLED_BACK } from '../../../apis/metadata.ts';
import { isManual } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { describeFindings } from '../../format/crd/findings.ts';
import { editOf } from '../../model/lifecycle/edits.ts';
import { judgeTrial } from '../../model/lifecycle/trial.ts';
import type { ReconcileContext } from './context.ts';
import { fallbackObstacles, RECHECK_MS } from './cutover.ts';

/** Marks a failed revision; the next reconcile then hands over. Resolves to why that is not possible, if it is not. */
export async function watchTrial(
  context: ReconcileContext,
  revision: Revision,
  runtime: { ready: boolean; halted: boolean },
): Promise<string | undefined> {
  const { pkg, ports } = context;
  const name = annotationOf(revision, FALLBACK);
  if (!pkg || context.deleting || isPaused(pkg) || name === undefined || annotationOf(revision, ROLLED_BACK))
    return undefined;
  const annotate = (annotations: Record<string, string | undefined>) =>
    context.edit(editOf(context.fresh(revision), { metadata: { annotations } }));

  const trial = judgeTrial(pkg, revision, runtime.ready, ports.now(), context.state.podsOf(revision));
  const fallback = context.revisions.find(({ metadata }) => metadata.name === name);
  if (trial.verdict === 'passed' || runtime.halted || !fallback || !ports.gates.AutomaticRollback || isManual(pkg)) {
    await annotate({ [FALLBACK]: undefined });
    return undefined;
  }
  if (trial.verdict === 'open') {
    context.retryAfter(trial.msLeft);
    return undefined;
  }

  const fetch = context.contentOf(fallback);
  if (fetch.state !== 'ready')
    return fetch.state === 'failed' ? `It cannot be rolled back: ${fetch.problem.message}` : undefined;
  const blocking = await fallbackObstacles(context, { pkg, revision: fallback, content: fetch.content });
  if (blocking.length > 0) {
    context.retryAfter(RECHECK_MS);
    return `It missed its deadline, but cannot be rolled back. ${describeFindings(blocking)}`;
  }
  const why = `The runtime of ${revision.spec.image} was not available within ${trial.deadline}, so ${fallback.spec.image} runs again.`;
  await annotate({ [ROLLED_BACK]: why });
  return undefined;
}
