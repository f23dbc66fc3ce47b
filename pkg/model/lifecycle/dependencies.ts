// What the solver's outcome means for one package.
import { conditionOf } from '../../../apis/conditions.ts';
import { annotationOf, COMMITTED_AT } from '../../../apis/metadata.ts';
import type { Package } from '../../../apis/package.ts';
import { isReason, REASONS, type Problem } from '../../../apis/reasons.ts';
import { isActive, type Revision } from '../../../apis/revision.ts';
import { type Edge, edgesOf, type Outcome, type Release } from '../solver/resolution.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { listOf } from '../../util/text.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';

/** A dependency goes first, but one that never comes up must not keep its dependents down. */
const HEAD_START_MS = { installing: 120_000, starting: 15_000 };

export function releaseOf({ pkg, content }: { readonly pkg: Package; readonly content: PackageContent }): Release {
  return { reference: pkg.spec.package, digest: content.digest, dependencies: content.meta.dependencies };
}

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

/** The dependencies that have not reached the version chosen for them. Healthy or not makes no difference. */
export function missingDependencies(edges: readonly Edge[], state: ClusterState): Edge[] {
  return edges.filter((edge) => !revisionFor(edge, state));
}

/** The dependencies that are still coming up, and how long they get at most. */
export function startingDependencies(edges: readonly Edge[], state: ClusterState, now: Date) {
  const starting = edges.map((edge) => ({ edge, ms: headStartLeft(edge, state, now) })).filter(({ ms }) => ms > 0);
  return { edges: starting.map(({ edge }) => edge), ms: Math.min(...starting.map(({ ms }) => ms)) };
}

export function waitingFor(edges: readonly Edge[]): Problem | undefined {
  const names = edges.map(({ key, reference }) => `${key} (${reference})`);
  return edges.length === 0
    ? undefined
    : { reason: 'WaitingForDependencies', message: `waiting for ${listOf(names, 3)}` };
}

export function skippedWarnings(outcome: Outcome): string[] {
  const names = outcome.state === 'resolved' ? outcome.skipped.map((dependency) => dependency.package) : [];
  return names.length === 0 ? [] : [`xfam installs no Functions, so it left out ${listOf(names)}.`];
}

export interface DependencyCounts {
  readonly foundDependencies: number;
  readonly installedDependencies: number;
  readonly invalidDependencies: number;
}

/** Found and installed are transitive. When solving has failed, only the direct ones are known. */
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
  for (const key of found.keys()) for (const edge of edgesOf(outcomeOf(key))) found.set(edge.key, edge);
  return {
    foundDependencies: found.size + outcome.skipped.length,
    installedDependencies: found.size - missingDependencies([...found.values()], state).length,
    invalidDependencies: 0,
  };
}

function revisionFor({ key, reference }: Edge, state: ClusterState): Revision | undefined {
  const [revisions, committed] = [state.revisionsOf(key), state.committedRevision(key)];
  const candidates = committed ? [committed] : revisions.filter(({ spec }) => spec.desiredState !== 'Inactive');
  return candidates.find(({ spec }) => spec.image === reference);
}

function headStartLeft(edge: Edge, state: ClusterState, now: Date): number {
  const [pkg, revision] = [state.packageOf(edge.key), revisionFor(edge, state)];
  if (!pkg || !revision || revision.spec.desiredState === '') return 0;
  const ready = conditionOf(pkg, 'Ready');
  const reason =
    ready?.observedGeneration === pkg.metadata.generation && isActive(revision) ? ready?.reason : undefined;
  if (isReason(reason) && REASONS[reason].stage !== 'progressing') return 0;
  const since = Date.parse(annotationOf(revision, COMMITTED_AT) ?? revision.metadata.creationTimestamp ?? '') || 0;
  return since + HEAD_START_MS[reason === 'RuntimeUnavailable' ? 'starting' : 'installing'] - now.getTime();
}
