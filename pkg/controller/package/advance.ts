// The cutover phase: commits to the revision of spec.package, or stages it if the activation policy is Manual.
import { DIGEST, annotationOf, FALLBACK, isPaused } from '../../../apis/metadata.ts';
import { isManual, type Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { isActive, readRecordedMeta, type Revision } from '../../../apis/revision.ts';
import { dependencyCounts, outcomeProblem } from '../../model/lifecycle/dependencies.ts';
import { buildObjectRefs, wantedObjects } from '../../model/lifecycle/objects.ts';
import { bindOverride, rolledBackProblem, versionProblem } from '../../model/lifecycle/release-check.ts';
import type { RevisionReport } from '../../model/lifecycle/status.ts';
import { describePersistingErrors } from '../../model/runtime/trial.ts';
import type { Outcome } from '../../model/solver/resolution.ts';
import { type PhaseResult, RECHECK_MS, type ReconcileContext, waitingForDownload } from './context.ts';
import { addAsOwner, commitToPrevious, tryCutover } from './cutover.ts';

export interface CutoverResult extends PhaseResult {
  /** The revision of spec.package. */
  readonly current?: Revision;
  /** The report on `current`, while it is not the committed revision. */
  readonly candidate?: RevisionReport;
  /** The solver's result for `current`, once it is the committed revision. */
  readonly outcome?: Outcome;
}

type CandidateResult = PhaseResult & Pick<RevisionReport, 'objectRefs' | 'warnings'>;

/** Commits to `current` if it passes every check. Otherwise reports it as the candidate, and leaves what runs alone. */
export async function stageOrCommit(context: ReconcileContext, current: Revision | undefined): Promise<CutoverResult> {
  const { pkg } = context;
  if (!pkg || context.deleting || isPaused(pkg)) return {};
  const rollback = await commitToFallback(context, pkg);
  if (!current) return {};
  const latest = context.state.packageOf(context.key);
  if (latest && latest.metadata.generation === pkg.metadata.generation)
    await context.edit(bindOverride(latest, annotationOf(current, DIGEST)));
  const rolledBack = rolledBackProblem(current);
  if (rolledBack) return reportRolledBack(context, current, rolledBack, rollback);

  const { retryAfterMs, provisional, ...found } = context.isCommitted(current)
    ? {}
    : await advanceCandidate(context, pkg, current);
  if (context.isCommitted(current)) {
    const solved = context.requestDependencies(context.fresh(current));
    await deleteIfReplaced(context, pkg, solved.outcome);
    return { current, ...solved };
  }
  const outcome = context.ports.dependencies.outcomeOf(context.key);
  await deleteIfReplaced(context, pkg, outcome);
  const candidate = { name: current.metadata.name, counts: countDependencies(context, current, outcome), ...found };
  return { current, candidate, retryAfterMs, provisional };
}

/** The found, installed and invalid dependencies for the status of `revision`. */
export function countDependencies({ ports }: ReconcileContext, revision: Revision, outcome: Outcome) {
  const direct = readRecordedMeta(revision)?.dependencies.length ?? 0;
  return dependencyCounts(outcome, direct, (key) => ports.dependencies.outcomeOf(key), ports.state);
}

/** Tries the cutover to an uncommitted revision. One that a user has yet to activate only becomes an owner of its CRDs. */
async function advanceCandidate(context: ReconcileContext, pkg: Package, revision: Revision): Promise<CandidateResult> {
  const withoutDependencies = (result: PhaseResult) => {
    context.requestDependencies();
    return result;
  };
  const isStaged = isManual(pkg) && !isActive(revision);
  const isInactive = revision.spec.desiredState === 'Inactive';
  const wasDeactivated = isInactive && revision.status?.objectRefs !== undefined;
  if (isStaged && (wasDeactivated || isPaused(revision))) return withoutDependencies({});

  const fetch = context.fetchRevision(revision);
  if (fetch.state !== 'ready') return withoutDependencies(waitingForDownload(revision.spec.image, fetch));
  const { content } = fetch;
  const wanted = () => wantedObjects(context.key, content, context.state);
  if (!isStaged) {
    const result = await tryCutover(context, { pkg, revision, content });
    // The list tells the package that controls these CRDs that it may drop them, because this one will take them.
    return result.problem?.reason === 'OwnershipConflict'
      ? { ...result, objectRefs: buildObjectRefs(wanted()) }
      : result;
  }
  const incompatible = versionProblem({ pkg, content }, context.state);
  if (incompatible) return withoutDependencies({ problem: incompatible });

  const { outcome, provisional } = context.requestDependencies(isInactive ? undefined : revision);
  await addAsOwner(context, revision, wanted());
  return {
    problem: outcomeProblem(outcome),
    provisional,
    objectRefs: buildObjectRefs(wanted()),
    warnings: content.warnings,
  };
}

/**
 * Deletes a dependency that xfam installed once a user has declared the same package. A dependency that runs stays until
 * the user's package has a committed revision.
 */
async function deleteIfReplaced(context: ReconcileContext, pkg: Package, outcome: Outcome): Promise<void> {
  if (outcome.state !== 'replaced') return;
  const { state, writer } = context.ports;
  if (!context.committed || state.committedRevision(outcome.by)) await writer.delete(pkg);
}

/** If the committed revision is marked as rolled back, commits to its fallback revision, whatever spec.package now says. */
async function commitToFallback(context: ReconcileContext, pkg: Package): Promise<PhaseResult> {
  const { committed, revisions } = context;
  if (!committed || !rolledBackProblem(committed)) return {};
  const fallback = revisions.find(({ metadata }) => metadata.name === annotationOf(committed, FALLBACK));
  return fallback ? commitToPrevious(context, pkg, fallback) : {};
}

/** Reports that the revision of spec.package was rolled back, or why `rollback` has not happened yet. */
function reportRolledBack(
  context: ReconcileContext,
  failed: Revision,
  { reason, message }: Problem,
  rollback: PhaseResult,
): CutoverResult {
  context.requestDependencies();
  if (rollback.problem) return { ...rollback, current: failed, retryAfterMs: RECHECK_MS };
  const problem = { reason, message: [message, describePersistingErrors(context.committed) ?? []].flat().join(' ') };
  return context.isCommitted(failed)
    ? { current: failed, problem }
    : { current: failed, candidate: { name: failed.metadata.name, problem } };
}
