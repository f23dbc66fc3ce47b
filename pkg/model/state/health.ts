// How a package is doing and what to do next, from the conditions that xfam or Crossplane wrote.
import { conditionOf, holds, type Condition } from '../../../apis/conditions.ts';
import type { ProviderFamily } from '../../../apis/family.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { isPaused } from '../../../apis/metadata.ts';
import { keyOf, type Package } from '../../../apis/package.ts';
import { isReason, REASONS, type Reason, type Stage } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import type { ClusterState } from './cluster-state.ts';

export interface Health {
  /** A reason of the Ready condition, or `Pending`, `Unhealthy` or `Deleting` where there is none to go by. */
  readonly state: string;
  readonly stage: Stage;
  readonly message?: string;
  readonly next?: string;
}

const PENDING: Health = {
  state: 'Pending',
  stage: 'progressing',
  message: 'No package manager has acted on its present spec yet.',
  next: 'If this lasts, check that xfam or Crossplane is running.',
};

const DELETING: Health = {
  state: 'Deleting',
  stage: 'progressing',
  message: 'It was deleted, and has finalizers left.',
  next: 'If this lasts, run xfam doctor.',
};

export function healthOf(pkg: Package, state: ClusterState): Health {
  const [latest] = state.revisionsOf(keyOf(pkg));
  const [ready, installed, healthy] = ['Ready', 'Installed', 'Healthy'].map((type) => currentCondition(pkg, type));
  // Crossplane leaves xfam's last Ready in place when it takes a cluster back.
  const isLeftOver = state.environment.manager === 'crossplane' && state.managerOf(keyOf(pkg)) === 'crossplane';
  const outdated = isLeftOver || (ready?.reason === 'Available' && healthy?.status === 'False');
  if (ready && isReason(ready.reason) && !outdated) return known(ready.reason, ready.message);
  if (isPaused(pkg)) return known('Paused');
  if (isDeleting(pkg)) return DELETING;
  if (installed?.reason === 'UnpackingPackage') return known('PackageUnavailable', installed.message);
  if (!installed || !healthy) return PENDING;
  if (healthy.status !== 'True') return unhealthy(healthy, latest);
  // Just after a change, Crossplane's conditions still speak of the previous revision.
  if (pkg.status?.currentIdentifier !== undefined && pkg.status.currentIdentifier !== pkg.spec.package) return PENDING;
  if (installed.status !== 'True') return known('Staged');
  const committed = state.committedRevision(keyOf(pkg));
  const isUp =
    committed?.spec.image === pkg.spec.package && (holds(committed, 'RevisionHealthy') || holds(committed, 'Healthy'));
  return known(isUp ? 'Available' : 'Installing');
}

export function familyHealthOf(family: ProviderFamily): Health {
  const ready = currentCondition(family, 'Ready');
  if (!ready) return PENDING;
  if (ready.status === 'True') return known('Available');
  return { state: ready.reason, stage: holds(family, 'Stalled') ? 'stalled' : 'progressing', message: ready.message };
}

/** Undefined while it speaks of an earlier spec. */
function currentCondition(object: Package | ProviderFamily, type: string): Condition | undefined {
  const condition = conditionOf(object, type);
  return (condition?.observedGeneration ?? Infinity) >= (object.metadata.generation ?? 0) ? condition : undefined;
}

function unhealthy(healthy: Condition, latest: Revision | undefined): Health {
  const [objects, runtime] = [conditionOf(latest, 'RevisionHealthy'), conditionOf(latest, 'RuntimeHealthy')];
  if (objects?.status === 'True' && runtime?.status === 'False') return known('RuntimeUnavailable', runtime.message);
  if (healthy.status === 'Unknown' || (latest && !latest.status?.conditions?.length)) return known('Installing');
  return {
    state: 'Unhealthy',
    stage: 'stalled',
    message: healthy.message,
    next: 'Run xfam doctor, which finds the usual causes and their remedies.',
  };
}

function known(reason: Reason, message?: string): Health {
  const { stage, meaning, next } = REASONS[reason];
  return reason === 'Available'
    ? { state: reason, stage }
    : { state: reason, stage, message: message || meaning, next };
}
