// Watches a new runtime through its trial, and gives it up if it misses its deadline.
import { annotationOf, FALLBACK, isPaused, ROLLED_BACK } from '../../../apis/marks.ts';
import type { Revision } from '../../../apis/revision.ts';
import { describeFindings } from '../../crd/findings.ts';
import { editOf } from '../../lifecycle/edits.ts';
import { isManual } from '../../lifecycle/revisions.ts';
import { judgeTrial } from '../../lifecycle/trial.ts';
import { check, RECHECK_MS } from './admit.ts';
import type { Turn } from './turn.ts';

/** Marks a failed revision; the next turn then hands over. Resolves to why that is not possible, if it is not. */
export async function watchTrial(
  turn: Turn,
  revision: Revision,
  runtime: { ready: boolean; halted: boolean },
): Promise<string | undefined> {
  const { pkg, ports } = turn;
  const name = annotationOf(revision, FALLBACK);
  if (!pkg || turn.leaving || isPaused(pkg) || name === undefined || annotationOf(revision, ROLLED_BACK))
    return undefined;
  const annotate = (annotations: Record<string, string | undefined>) =>
    turn.edit(editOf(turn.fresh(revision), { metadata: { annotations } }));

  const trial = judgeTrial(pkg, revision, runtime.ready, ports.now());
  const fallback = turn.revisions.find(({ metadata }) => metadata.name === name);
  if (trial.verdict === 'passed' || runtime.halted || !fallback || !ports.gates.AutomaticRollback || isManual(pkg)) {
    await annotate({ [FALLBACK]: undefined });
    return undefined;
  }
  if (trial.verdict === 'open') {
    turn.retryAfter(trial.msLeft);
    return undefined;
  }

  const fetch = turn.contentOf(fallback);
  if (fetch.state !== 'ready')
    return fetch.state === 'failed' ? `It cannot be rolled back: ${fetch.message}` : undefined;
  const findings = await check(turn, { pkg, revision: fallback, content: fetch.content });
  const blocking = findings.filter(({ severity }) => severity !== 'warning');
  if (blocking.length > 0) {
    turn.retryAfter(RECHECK_MS);
    return `It missed its deadline, but cannot be rolled back. ${describeFindings(blocking)}`;
  }
  const why = `The runtime of ${revision.spec.image} was not available within ${trial.deadline}, so ${fallback.spec.image} runs again.`;
  await annotate({ [ROLLED_BACK]: why });
  return undefined;
}
