// The last phase: writes the status of the package and its revisions, and sends an Event when the Ready reason changes.
import { conditionOf } from '../../../apis/conditions.ts';
import { annotationOf, WARNINGS } from '../../../apis/metadata.ts';
import { hasRuntime } from '../../../apis/package-kinds.ts';
import type { Package } from '../../../apis/package.ts';
import { REASONS } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { withoutDeletedCrds } from '../../format/crd/findings.ts';
import { outcomeProblem, skippedWarnings } from '../../model/lifecycle/dependencies.ts';
import { sleepWarnings } from '../../model/lifecycle/sleep.ts';
import {
  mayDelayStatus,
  packageStatusEdit,
  type Report,
  type RevisionReport,
  revisionStatusEdit,
  readySummary,
} from '../../model/lifecycle/status.ts';
import { describeFamilyExclusion } from '../../model/rbac/membership.ts';
import { trialSettings } from '../../model/runtime/trial.ts';
import type { Outcome } from '../../model/solver/resolution.ts';
import { countDependencies } from './advance.ts';
import type { PhaseResult, ReconcileContext } from './context.ts';
import type { AppliedObjects } from './objects.ts';
import type { TrialResult } from './rollback.ts';
import type { RuntimeResult } from './runtime.ts';

/** How long the write of a short-lived status is delayed, in case a newer status makes it needless. */
const STATUS_DELAY_MS = 3000;
/** The same delay for a status that follows `Installing` with another wait. On a busy cluster, each step of an installation takes seconds. */
const INSTALL_STEP_DELAY_MS = 10_000;
/** Among many packages, each step takes longer still. */
const INSTALL_STEP_DELAY_PER_PACKAGE_MS = 200;

interface CommittedPhases {
  readonly outcome: Outcome | undefined;
  readonly objects: AppliedObjects;
  readonly runtime: RuntimeResult;
  readonly trial: TrialResult;
}

/** Combines the phases' results into the report on the committed revision. */
export function reportCommitted(
  context: ReconcileContext,
  revision: Revision,
  { outcome = { state: 'unknown' }, objects, runtime, trial }: CommittedPhases,
): RevisionReport {
  const upgradeWarnings = withoutDeletedCrds(annotationOf(revision, WARNINGS) ?? '', (crd) => !!context.state.crd(crd));
  return {
    name: revision.metadata.name,
    problem: objects.problem ?? outcomeProblem(outcome),
    runtimeProblem: trial.problem ?? runtime.problem,
    verifying: trial.verifying,
    activity: runtime.activity,
    objectRefs: objects.objectRefs,
    counts: countDependencies(context, revision, outcome),
    excluded: hasRuntime(revision) ? describeFamilyExclusion(revision, context.state) : undefined,
    warnings: objects.warnings && [
      ...(upgradeWarnings ? [upgradeWarnings] : []),
      ...objects.warnings,
      ...(runtime.warnings ?? []),
      ...skippedWarnings(outcome),
      ...sleepWarnings(context.pkg),
      ...trialSettings(context.pkg).warnings,
    ],
  };
}

/** Writes `report`, or returns a retry delay if the status is likely to change again within seconds. */
export async function writeStatus(
  context: ReconcileContext,
  report: Report,
  provisional: boolean,
): Promise<PhaseResult> {
  const { state, now, timeIn, events } = context.ports;
  const summary = readySummary(report);
  const pkg = packageIfSameGeneration(context);
  const isInstallStep =
    conditionOf(pkg, 'Ready')?.reason === 'Installing' &&
    ['Installing', 'WaitingForRollout', 'WaitingForDependencies'].includes(summary.reason);
  const stepDelayMs = Math.max(
    INSTALL_STEP_DELAY_MS,
    INSTALL_STEP_DELAY_PER_PACKAGE_MS * state.index.count(pkg?.kind ?? ''),
  );
  const delayLeftMs = isInstallStep
    ? stepDelayMs - timeIn(summary.message)
    : STATUS_DELAY_MS - timeIn(`${summary.reason}/${provisional}`);
  if (pkg && delayLeftMs > 0 && mayDelayStatus(pkg, summary, provisional)) return { retryAfterMs: delayLeftMs };

  // Revisions first, so that a client that sees a healthy package also finds a healthy revision.
  await Promise.all(
    context.revisions.map((revision) => context.edit(revisionStatusEdit(revision, report, state, now()))),
  );
  const latest = packageIfSameGeneration(context);
  if (!latest) return {};
  await context.edit(packageStatusEdit(latest, report, state, now()));
  const { stage, meaning } = REASONS[summary.reason];
  if (conditionOf(latest, 'Ready')?.reason !== summary.reason && stage !== 'progressing')
    events[stage === 'ready' ? 'normal' : 'warning'](latest, summary.reason, summary.message || meaning);
  return {};
}

/** The package from the cache, or undefined if its UID or generation has changed since the reconcile began. */
function packageIfSameGeneration({ pkg, key, state }: ReconcileContext): Package | undefined {
  const latest = state.packageOf(key);
  const isSame = latest?.metadata.uid === pkg?.metadata.uid && latest?.metadata.generation === pkg?.metadata.generation;
  return isSame ? latest : undefined;
}
