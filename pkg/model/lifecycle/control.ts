// Finds the controllers that keep a package from taking an object. Changing the controller takes one write for each
// CRD, so these functions go by which revisions run, and not only by the ownerReferences, which can lag behind.
import {
  controllerOf,
  isControlledBy,
  isDeleting,
  isOwnedBy,
  type KubeObject,
  referenceTo,
} from '../../../apis/kubernetes.ts';
import { isPaused } from '../../../apis/metadata.ts';
import { hasRuntime, packageKeyOf } from '../../../apis/package-kinds.ts';
import { isManual } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { isActive, type Revision } from '../../../apis/revision.ts';
import { listOf } from '../../util/text.ts';
import type { ClusterState, OtherController } from '../state/cluster-state.ts';
import type { WantedObject } from './objects.ts';
import { isSwitchedOff } from './revisions.ts';

export interface OwnershipConflict extends OtherController {
  readonly live: KubeObject;
}

/** The objects among `wanted` that something else controls, or is taking control of. */
export function ownershipConflicts(
  wanted: readonly WantedObject[],
  key: string,
  state: ClusterState,
): OwnershipConflict[] {
  return wanted.flatMap(({ live }) => {
    const other = live && effectiveController(live, key, state);
    return live && other ? [{ ...other, live }] : [];
  });
}

/** The OwnershipConflict problem that names the first conflicting controller and its objects. */
export function ownershipProblem(conflicts: readonly OwnershipConflict[], state: ClusterState): Problem | undefined {
  const [first] = conflicts;
  if (!first) return undefined;
  const { kind, name, uid } = first.controller;
  const names = conflicts.filter(({ controller }) => controller.uid === uid).map(({ live }) => live.metadata.name);
  const other = first.packageKey === undefined ? undefined : state.packageOf(first.packageKey);
  const next =
    other && isDeleting(other)
      ? `Control passes once the deletion of ${other.metadata.name} has finished.`
      : 'Delete or deactivate it first or, to move off a monolith, run xfam migrate.';
  return { reason: 'OwnershipConflict', message: `${kind} ${name} controls ${listOf(names, 3)}. ${next}` };
}

/** True if `revision` is meant to run and has no Deployment yet. */
export function isStarting(revision: Revision, state: ClusterState): boolean {
  const key = packageKeyOf(revision);
  const isMeantToRun = isActive(revision) || !isManual(state.packageOf(key));
  const hasStarted = state.environment.externalRuntime || state.deploymentsOf(revision).length > 0;
  return isMeantToRun && hasRuntime(revision) && !hasStarted;
}

/** True if `revision` has no Deployment yet, and owns CRDs of which it is not yet the controller. */
export function isTakingOver(revision: Revision, state: ClusterState): boolean {
  const lacksControl = (name: string) => !state.withMrd(state.crd(name)).some((live) => isControlledBy(live, revision));
  return isStarting(revision, state) && state.crdNamesOf(revision).some(lacksControl);
}

/** A revision of another package than `key` that owns `live` and is committed or still has pods. */
export function runningSuccessor(live: KubeObject, key: string, state: ClusterState): Revision | undefined {
  return state.successorsOf(live, key).find((one) => mayRun(one, state));
}

/**
 * The other package or controller that blocks package `key` from taking `live`. A controller revision that has stopped
 * blocks nothing, but a running co-owner does.
 */
function effectiveController(live: KubeObject, key: string, state: ClusterState): OtherController | undefined {
  const reference = controllerOf(live);
  const revision = reference && state.revisionOf(reference.uid);
  if (reference && !(revision && hasStopped(revision, state))) return state.foreignControllerOf(live, key);
  const committed = state.committedRevision(key);
  if (committed && isOwnedBy(live, committed)) return undefined;
  const successor = runningSuccessor(live, key, state);
  return successor && { controller: referenceTo(successor), packageKey: packageKeyOf(successor) };
}

/**
 * True if `revision` is inactive, has no pods, and its package has no committed revision. Never true for Crossplane's
 * revisions or paused ones, which keep their objects.
 */
function hasStopped(revision: Revision, state: ClusterState): boolean {
  const key = packageKeyOf(revision);
  // A revision that was staged again has an empty desiredState. It counts as stopped, or it and its successor would
  // wait for each other.
  const isDeactivated = revision.spec.desiredState === 'Inactive' || isSwitchedOff(state.packageOf(key), revision);
  const isStopped = isDeactivated && !state.committedRevision(key) && !mayRun(revision, state);
  return isStopped && state.managerOf(key) === 'xfam' && ![revision, state.packageOf(key)].some(isPaused);
}

/** True if `revision` is committed, or has a Deployment or a pod. */
function mayRun(revision: Revision, state: ClusterState): boolean {
  const isCommitted = state.committedRevision(packageKeyOf(revision)) === revision;
  return isCommitted || state.deploymentsOf(revision).length > 0 || state.podsOf(revision).length > 0;
}
