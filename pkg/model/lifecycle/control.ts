// Who stands in the way of a package that wants an object. Control passes one write at a time, so a runtime neither
// waits for a stopped revision to give it up, nor for its own revision to have taken it. The reference then lags.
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
import type { ClusterState, OtherController } from '../state/cluster-state.ts';
import { listOf } from '../../util/text.ts';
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

/** Whether `revision` is about to start its runtime, and so needs the API server's time more than any tidying does. */
export function isStarting(revision: Revision, state: ClusterState): boolean {
  const key = packageKeyOf(revision);
  const isMeantToRun = isActive(revision) || !isManual(state.packageOf(key));
  const hasStarted = state.environment.externalRuntime || state.deploymentsOf(revision).length > 0;
  return isMeantToRun && hasRuntime(revision) && !hasStarted;
}

/** Whether `revision` has yet to start, and owns CRDs that it does not control. */
export function isTakingOver(revision: Revision, state: ClusterState): boolean {
  const lacksControl = (name: string) => !state.withMrd(state.crd(name)).some((live) => isControlledBy(live, revision));
  return isStarting(revision, state) && state.crdNamesOf(revision).some(lacksControl);
}

/** A revision of another package than `key` that owns `live`, and runs. */
export function runningSuccessor(live: KubeObject, key: string, state: ClusterState): Revision | undefined {
  return state.successorsOf(live, key).find((one) => mayRun(one, state));
}

function effectiveController(live: KubeObject, key: string, state: ClusterState): OtherController | undefined {
  const reference = controllerOf(live);
  const revision = reference && state.revisionOf(reference.uid);
  if (reference && !(revision && hasStopped(revision, state))) return state.otherControllerOf(live, key);
  const committed = state.committedRevision(key);
  if (committed && isOwnedBy(live, committed)) return undefined;
  const successor = runningSuccessor(live, key, state);
  return successor && { controller: referenceTo(successor), packageKey: packageKeyOf(successor) };
}

/** Crossplane's revisions and paused ones keep what they control. */
function hasStopped(revision: Revision, state: ClusterState): boolean {
  const key = packageKeyOf(revision);
  // One that is staged again has no desiredState. It waits for its successor, so that must not wait for it.
  const isOut = revision.spec.desiredState === 'Inactive' || isSwitchedOff(state.packageOf(key), revision);
  const isOff = isOut && !state.committedRevision(key) && !mayRun(revision, state);
  return isOff && !state.isCrossplanes(key) && ![revision, state.packageOf(key)].some(isPaused);
}

function mayRun(revision: Revision, state: ClusterState): boolean {
  const isCommitted = state.committedRevision(packageKeyOf(revision)) === revision;
  return isCommitted || state.deploymentsOf(revision).length > 0 || state.podsOf(revision).length > 0;
}
