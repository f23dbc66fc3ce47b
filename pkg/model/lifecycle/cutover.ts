// Decides whether a revision may become its package's committed revision. The controller, `plan` and `migrate` share
// it.
import type { ProviderFamily } from '../../../apis/family.ts';
import { isCrdOrXrd } from '../../../apis/installed.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { isPaused, findPauseAnnotation } from '../../../apis/metadata.ts';
import { isRevision } from '../../../apis/package-kinds.ts';
import { keyOf, type Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { isActive, type Revision } from '../../../apis/revision.ts';
import { nonEmpty, type ObjectCounts } from '../../format/crd/counts.ts';
import { listOf } from '../../util/text.ts';
import { resolvedEdges, type Outcome } from '../solver/resolution.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { type OwnershipConflict, ownershipConflicts, ownershipProblem } from './control.ts';
import { missingDependencies, outcomeProblem, dependencyWaitProblem } from './dependencies.ts';
import type { Needs } from './facts.ts';
import { wantedObjects, type WantedObject } from './objects.ts';
import { decideRelease, type PendingRevision, type ReleaseFacts, type ReleaseVerdict } from './release-check.ts';
import { restoreHold } from './restore.ts';

export interface CutoverFacts extends ReleaseFacts {
  /**
   * The solver's result. It is asked for only after the release has passed its own checks, so that no dependency is
   * upgraded for a release that cannot be installed.
   */
  readonly dependencies: Outcome;
  /** A message for each ActivationRule that holds the revision back. */
  readonly rules: readonly string[];
  readonly counts: ObjectCounts;
}

export interface CutoverVerdict extends ReleaseVerdict {
  /** Set when these ownership conflicts are the only obstacle. */
  readonly conflicts?: readonly OwnershipConflict[];
}

/**
 * Returns the first obstacle to committing to the pending revision, or the name of a fact that it needs. With no
 * problem, the revision may be committed. A problem with the reason `Installing` ends without a user's help.
 */
export function decideCutover(
  pending: PendingRevision,
  state: ClusterState,
  facts: Partial<CutoverFacts>,
  now: Date,
): CutoverVerdict | Needs<CutoverFacts> {
  const release = decideRelease(pending, state, facts);
  if ('needs' in release) return release;
  const key = keyOf(pending.pkg);
  const wanted = wantedObjects(key, pending.content, state);
  const conflicts = ownershipConflicts(wanted, key, state);
  const contested = ownershipProblem(conflicts, state);
  if (release.problem) return release.blocking && contested ? { problem: contested } : release;

  const restoring = restoreHold(pending, facts.findings ?? [], state, now);
  if (restoring) return { problem: restoring };

  if (!facts.dependencies) return { needs: 'dependencies' };
  const problem =
    outcomeProblem(facts.dependencies) ?? unresolvedProblem(facts.dependencies) ?? pausedProblem(pending, state);
  if (problem) return { problem };

  if (!facts.rules) return { needs: 'rules' };
  if (facts.rules[0] !== undefined) return { problem: { reason: 'WaitingForActivationRule', message: facts.rules[0] } };

  const waiting = dependencyWaitProblem(missingDependencies(resolvedEdges(facts.dependencies), state));
  if (contested) return { problem: contested, conflicts: waiting ? undefined : conflicts };
  return waiting ? { problem: waiting } : decideTerminating(wanted, facts);
}

/**
 * Returns a problem while a wanted CRD is being deleted. If that CRD has objects, a provider that started now would
 * finalize them and delete their external resources.
 */
export function decideTerminating(
  wanted: readonly WantedObject[],
  { counts }: { readonly counts?: ObjectCounts },
): { problem?: Problem } | Needs<{ counts: ObjectCounts }> {
  const crds = wanted.flatMap(({ live, name }) => (live && isCrdOrXrd(live) && isDeleting(live) ? [name] : []));
  if (crds.length === 0) return {};
  if (!counts) return { needs: 'counts', crds };
  const full = [...nonEmpty(crds, counts).keys()];
  if (full.length === 0)
    return { problem: { reason: 'Installing', message: `waiting for ${listOf(crds)} to go, to be installed again` } };
  const message =
    `${listOf(full)} is terminating and still has objects, so no runtime is started: it would delete what they ` +
    'stand for. Save the objects and remove their finalizers. xfam then installs the CRD again.';
  return { problem: { reason: 'CRDTerminating', message } };
}

/** The problem of a package whose dependencies are not solved yet, or that a user's package replaces. */
function unresolvedProblem(outcome: Outcome): Problem | undefined {
  if (outcome.state === 'replaced') {
    return {
      reason: 'DuplicatePackage',
      message: `${outcome.by} declares the same package, and takes its place once it is active.`,
    };
  }
  return outcome.state === 'resolved' ? undefined : { reason: 'Installing', message: 'resolving its dependencies' };
}

/** Returns a problem if the package, its active revision or the pending revision is paused. */
function pausedProblem({ pkg, revision }: PendingRevision, state: ClusterState): Problem | undefined {
  const involved = state
    .revisionsOf(keyOf(pkg))
    .filter((one) => isActive(one) || one.metadata.name === revision.metadata.name);
  return pauseOf(pkg, ...involved);
}

/** A Paused problem that names the first of `objects` with a pause annotation. */
export function pauseOf(
  ...objects: readonly (Package | Revision | ProviderFamily | undefined)[]
): { reason: 'Paused'; message: string } | undefined {
  const paused = objects.find(isPaused);
  if (!paused) return undefined;
  return {
    reason: 'Paused',
    message: `${isRevision(paused) ? `revision ${paused.metadata.name}` : 'it'} has the annotation ${findPauseAnnotation(paused)}`,
  };
}
