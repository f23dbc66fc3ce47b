// How a package is doing and what to do next, from the conditions that xfam or Crossplane wrote.
import { conditionOf, isConditionTrue, type Condition } from '../../../apis/conditions.ts';
import type { ProviderFamily } from '../../../apis/family.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { isPaused } from '../../../apis/metadata.ts';
import { keyOf, type Package } from '../../../apis/package.ts';
import { isReason, REASONS, type Reason, type Stage } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import type { ClusterState } from './cluster-state.ts';

export interface Health {
  /** A reason of the Ready condition, or `Pending`, `Unhealthy` or `Deleting` where no such reason applies. */
  readonly state: string;
  readonly stage: Stage;
  readonly message?: string;
  readonly next?: string;
}

const PENDING: Health = {
  state: 'Pending',
  stage: 'progressing',
  message: 'No package manager has acted on the current spec yet.',
  next: 'If this lasts, check that xfam or Crossplane is running.',
};

const DELETING: Health = {
  state: 'Deleting',
  stage: 'progressing',
  message: 'The package was deleted, and still has finalizers.',
  next: 'If this lasts, run xfam doctor.',
};

/** Goes by xfam's condition Ready where that is current, and otherwise by Crossplane's Installed and Healthy. */
export function packageHealthFromStatus(pkg: Package, state: ClusterState): Health {
  const [latest] = state.revisionsOf(keyOf(pkg));
  const [ready, installed, healthy] = ['Ready', 'Installed', 'Healthy'].map((type) => currentCondition(pkg, type));
  // Crossplane never updates the condition Ready, so one on a package of Crossplane's is left over from xfam.
  const isLeftOver = state.environment.manager === 'crossplane' && state.managerOf(keyOf(pkg)) === 'crossplane';
  const outdated = isLeftOver || (ready?.reason === 'Available' && healthy?.status === 'False');
  // The manager delays the status writes of an upgrade's short steps.
  if (ready?.reason === 'WaitingForRollout' && state.committedRevision(keyOf(pkg))?.spec.image === pkg.spec.package)
    return healthForReason('Installing');
  if (ready && isReason(ready.reason) && !outdated) return healthForReason(ready.reason, ready.message);
  if (isPaused(pkg)) return healthForReason('Paused');
  if (isDeleting(pkg)) return DELETING;
  if (installed?.reason === 'UnpackingPackage') return healthForReason('PackageUnavailable', installed.message);
  if (!installed || !healthy) return PENDING;
  if (healthy.status !== 'True') return explainUnhealthy(healthy, latest);
  // Just after a change to `spec.package`, Crossplane's conditions still describe the previous revision.
  if (pkg.status?.currentIdentifier !== undefined && pkg.status.currentIdentifier !== pkg.spec.package) return PENDING;
  if (installed.status !== 'True') return healthForReason('Staged');
  const committed = state.committedRevision(keyOf(pkg));
  const isRevisionHealthy =
    committed?.spec.image === pkg.spec.package &&
    (isConditionTrue(committed, 'RevisionHealthy') || isConditionTrue(committed, 'Healthy'));
  return healthForReason(isRevisionHealthy ? 'Available' : 'Installing');
}

export function familyHealthFromStatus(family: ProviderFamily): Health {
  const ready = currentCondition(family, 'Ready');
  if (!ready) return PENDING;
  if (ready.status === 'True') return healthForReason('Available');
  return {
    state: ready.reason,
    stage: isConditionTrue(family, 'Stalled') ? 'stalled' : 'progressing',
    message: ready.message,
  };
}

/** The condition of that type, unless it was written for an earlier generation of `object`. */
function currentCondition(object: Package | ProviderFamily, type: string): Condition | undefined {
  const condition = conditionOf(object, type);
  return (condition?.observedGeneration ?? Infinity) >= (object.metadata.generation ?? 0) ? condition : undefined;
}

/** Narrows a Healthy condition that is not True down with the conditions of the newest revision. */
function explainUnhealthy(healthy: Condition, latest: Revision | undefined): Health {
  const [objects, runtime] = [conditionOf(latest, 'RevisionHealthy'), conditionOf(latest, 'RuntimeHealthy')];
  if (objects?.status === 'True' && runtime?.status === 'False')
    return healthForReason('RuntimeUnavailable', runtime.message);
  if (healthy.status === 'Unknown' || (latest && !latest.status?.conditions?.length))
    return healthForReason('Installing');
  return {
    state: 'Unhealthy',
    stage: 'stalled',
    message: healthy.message,
    next: 'Run xfam doctor, which finds the usual causes and their remedies.',
  };
}

function healthForReason(reason: Reason, message?: string): Health {
  const { stage, meaning, next } = REASONS[reason];
  return reason === 'Available'
    ? { state: reason, stage }
    : { state: reason, stage, message: message || meaning, next };
}
