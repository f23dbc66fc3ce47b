// The trial phase: watches a new runtime, and marks its revision for rollback if it is bad. The next reconcile's cutover
// phase then commits to the fallback revision. pkg/model/runtime/trial.ts makes the decision.
import { annotationOf, FALLBACK, isPaused, ROLLED_BACK, TRIAL } from '../../../apis/metadata.ts';
import { hasRuntime } from '../../../apis/package-kinds.ts';
import { isManual, type Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { ProviderRevision, Revision } from '../../../apis/revision.ts';
import { describeFindings } from '../../format/crd/findings.ts';
import { editOf } from '../../model/lifecycle/edits.ts';
import { readRolloutEntry } from '../../model/rollout/members.ts';
import { isTrialRunning, judgeTrial, readTrial, trialSettings, type TrialState } from '../../model/runtime/trial.ts';
import { canonicalJson } from '../../util/hash.ts';
import { count } from '../../util/text.ts';
import { mergeResults, type PhaseResult, RECHECK_MS, type ReconcileContext, waitingForDownload } from './context.ts';
import { findRollbackBlockers } from './cutover.ts';
import type { RuntimeResult } from './runtime.ts';

/** How often resources are read while the verdict is open. Otherwise they are read every RECHECK_MS. */
const UNDECIDED_INTERVAL_MS = 5000;
/** The longest that a rollback waits for the bad runtime's creates in flight. */
const ROLLBACK_CREATES_MS = 45_000;

export interface TrialResult extends PhaseResult {
  /** Set while a usable runtime has yet to pass. It makes the package not Ready, and leaves it Healthy. */
  readonly verifying?: Problem;
}

/** Judges the committed revision's runtime if it is on trial. A problem replaces the runtime's in the status. */
export async function watchTrial(
  context: ReconcileContext,
  committed: Revision,
  { deployment: runtime }: RuntimeResult,
): Promise<TrialResult> {
  const { pkg, state, ports } = context;
  const revision = context.fresh(committed);
  const trial = readTrial(revision);
  if (!trial || !pkg || !hasRuntime(revision) || context.deleting || isPaused(pkg)) return {};
  if (annotationOf(revision, ROLLED_BACK) !== undefined) return {};
  const { rollBackFor, resumeAt } = readRolloutEntry(revision) ?? {};
  if (rollBackFor !== undefined && resumeAt === undefined)
    return rollBack(context, pkg, revision, `${revision.spec.image} follows its family back, because ${rollBackFor}.`);
  if (!isTrialRunning(trial, ports.now())) return {};
  if (!ports.gates.AutomaticRollback || isManual(pkg)) {
    await annotate(context, revision, { [TRIAL]: undefined, [FALLBACK]: undefined });
    return {};
  }
  // The trial of a provider that is stopped or asleep begins or continues when it has a pod again.
  if (!runtime || runtime.halted) return {};

  const isOpen = trial.failure === undefined && (trial.passedAt === undefined || trial.failingSince !== undefined);
  const input = context.runtimeInput(revision);
  const reading =
    runtime.ready && trial.baseline.synced > 0
      ? await ports.runtimes.readResources(input, trial.baseline, isOpen ? UNDECIDED_INTERVAL_MS : RECHECK_MS)
      : undefined;
  const { next, crashingPod, ...verdict } = judgeTrial(trial, trialSettings(pkg), {
    now: ports.now(),
    isAvailable: runtime.ready,
    deployment: state.deploymentsOf(revision)[0],
    pods: state.podsOf(revision),
    health: reading?.health,
  });
  await annotate(context, revision, { [TRIAL]: canonicalJson(next) });
  const { retryAfterMs } = reading ?? verdict;
  if (next.rolledBackAt !== undefined) return { retryAfterMs };
  if (next.failure === undefined) return { retryAfterMs, verifying: describeVerifying(next) };

  const line = crashingPod && (await ports.runtimes.lastLogLine(crashingPod));
  const cause = `${revision.spec.image} failed its trial. ${next.failure}${line ? ` Its last log line was "${line}".` : ''}`;
  return mergeResults(await rollBack(context, pkg, revision, cause), { retryAfterMs });
}

function describeVerifying({ passedAt, baseline }: TrialState): Problem | undefined {
  const message = `watching ${count(baseline.synced, 'Synced resource')} under the new pod`;
  return passedAt === undefined ? { reason: 'Verifying', message } : undefined;
}

/** Marks the revision as rolled back, unless its fallback revision is gone or cannot serve the stored objects. */
async function rollBack(
  context: ReconcileContext,
  pkg: Package,
  revision: ProviderRevision,
  cause: string,
): Promise<PhaseResult> {
  const impossible = (why: string): PhaseResult => ({
    problem: { reason: 'UpgradeFailed', message: `${cause} It cannot be rolled back, and keeps running. ${why}` },
    retryAfterMs: RECHECK_MS,
  });
  const fallback = context.revisions.find(({ metadata }) => metadata.name === annotationOf(revision, FALLBACK));
  if (!fallback) return impossible('The previous revision has been deleted.');
  const fetch = context.fetchRevision(fallback);
  if (fetch.state === 'failed') return impossible(fetch.problem.message);
  if (fetch.state === 'pending') return waitingForDownload(fallback.spec.image, fetch);
  const blocking = await findRollbackBlockers(context, { pkg, revision: fallback, content: fetch.content });
  if (blocking.length > 0) return impossible(describeFindings(blocking));

  const creates = await context.ports.runtimes.awaitCreates(context.runtimeInput(revision), ROLLBACK_CREATES_MS);
  if (creates.problem) return creates;
  const message = `${cause} ${fallback.spec.image} runs again.`;
  await annotate(context, revision, { [ROLLED_BACK]: message });
  return { problem: { reason: 'Installing', message: `going back to ${fallback.spec.image}` } };
}

function annotate(context: ReconcileContext, revision: Revision, annotations: Record<string, string | undefined>) {
  return context.edit(editOf(context.fresh(revision), { metadata: { annotations } }));
}
