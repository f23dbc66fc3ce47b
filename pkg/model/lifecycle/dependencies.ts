// Turns the solver's result for one package into problems, warnings and status counts.
import { conditionOf } from '../../../apis/conditions.ts';
import { annotationOf, COMMITTED_AT } from '../../../apis/metadata.ts';
import type { Package } from '../../../apis/package.ts';
import { isReason, REASONS, type Problem } from '../../../apis/reasons.ts';
import { isActive, type Revision } from '../../../apis/revision.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';
import { listOf } from '../../util/text.ts';
import { type Edge, resolvedEdges, type Outcome, type Release } from '../solver/resolution.ts';
import type { ClusterState } from '../state/cluster-state.ts';

/**
 * How long a package waits for a dependency that is installing, or whose pod is starting. The wait is limited, so that
 * a broken dependency does not keep its dependents down.
 */
const START_WAIT_MS = { installing: 120_000, starting: 15_000 };

/** The package's reference, digest and dependencies, as the solver takes them. */
export function toSolverRelease({
  pkg,
  content,
}: {
  readonly pkg: Package;
  readonly content: PackageContent;
}): Release {
  return { reference: pkg.spec.package, digest: content.digest, dependencies: content.meta.dependencies };
}

/** The Ready reason and message for a solve that failed. */
export function outcomeProblem(outcome: Outcome): Problem | undefined {
  switch (outcome.state) {
    case 'duplicate':
      return { reason: 'DuplicatePackage', message: outcome.message };
    case 'conflict':
      return { reason: 'DependencyConflict', message: outcome.message };
    case 'cycle':
      return { reason: 'DependencyCycle', message: outcome.message };
    case 'unavailable':
      return { reason: 'DependencyUnavailable', message: outcome.message };
    default:
      return undefined;
  }
}

/** The dependencies that have no revision of the version chosen for them. Their health is not looked at. */
export function missingDependencies(edges: readonly Edge[], state: ClusterState): Edge[] {
  return edges.filter((edge) => !findChosenRevision(edge, state));
}

/** The dependencies that are still starting, and the milliseconds until the first of these waits times out. */
export function startingDependencies(edges: readonly Edge[], state: ClusterState, now: Date) {
  const starting = edges.map((edge) => ({ edge, ms: startWaitLeftMs(edge, state, now) })).filter(({ ms }) => ms > 0);
  return { edges: starting.map(({ edge }) => edge), ms: Math.min(...starting.map(({ ms }) => ms)) };
}

/** The WaitingForDependencies problem for these dependencies, or undefined if there are none. */
export function dependencyWaitProblem(edges: readonly Edge[]): Problem | undefined {
  const names = edges.map(({ key, reference }) => `${key} (${reference})`);
  return edges.length === 0
    ? undefined
    : { reason: 'WaitingForDependencies', message: `waiting for ${listOf(names, 3)}` };
}

/** A warning about the Function dependencies that xfam did not install. */
export function skippedWarnings(outcome: Outcome): string[] {
  const names = outcome.state === 'resolved' ? outcome.skipped.map((dependency) => dependency.package) : [];
  return names.length === 0 ? [] : [`xfam installs no Functions, so it left out ${listOf(names)}.`];
}

export interface DependencyCounts {
  readonly foundDependencies: number;
  readonly installedDependencies: number;
  readonly invalidDependencies: number;
}

/** The dependency counts for a revision's status. They include indirect dependencies, unless the solve failed. */
export function dependencyCounts(
  outcome: Outcome,
  direct: number,
  outcomeOf: (key: string) => Outcome,
  state: ClusterState,
): DependencyCounts | undefined {
  if (outcome.state === 'unknown' || outcome.state === 'replaced') return undefined;
  if (outcome.state !== 'resolved') {
    const invalidDependencies = outcome.state === 'conflict' ? Math.min(1, direct) : 0;
    return { foundDependencies: direct, installedDependencies: 0, invalidDependencies };
  }
  const found = new Map(outcome.edges.map((edge) => [edge.key, edge]));
  for (const key of found.keys()) for (const edge of resolvedEdges(outcomeOf(key))) found.set(edge.key, edge);
  return {
    foundDependencies: found.size + outcome.skipped.length,
    installedDependencies: found.size - missingDependencies([...found.values()], state).length,
    invalidDependencies: 0,
  };
}

/** The dependency's revision of the chosen version, if that revision is committed or about to be. */
function findChosenRevision({ key, reference }: Edge, state: ClusterState): Revision | undefined {
  const [revisions, committed] = [state.revisionsOf(key), state.committedRevision(key)];
  const candidates = committed ? [committed] : revisions.filter(({ spec }) => spec.desiredState !== 'Inactive');
  return candidates.find(({ spec }) => spec.image === reference);
}

/** How many more milliseconds a dependent waits for this dependency to become Ready. */
function startWaitLeftMs(edge: Edge, state: ClusterState, now: Date): number {
  const [pkg, revision] = [state.packageOf(edge.key), findChosenRevision(edge, state)];
  if (!pkg || !revision || revision.spec.desiredState === '') return 0;
  const ready = conditionOf(pkg, 'Ready');
  const reason =
    ready?.observedGeneration === pkg.metadata.generation && isActive(revision) ? ready?.reason : undefined;
  if (isReason(reason) && REASONS[reason].stage !== 'progressing') return 0;
  // The dependency's old revision runs, and its upgrade may be waiting for this very dependent to pass its trial.
  if (reason === 'WaitingForRollout') return 0;
  const since = Date.parse(annotationOf(revision, COMMITTED_AT) ?? revision.metadata.creationTimestamp ?? '') || 0;
  return since + START_WAIT_MS[reason === 'RuntimeUnavailable' ? 'starting' : 'installing'] - now.getTime();
}
