// How a package is doing and what to do next, from the conditions that xfam or Crossplane wrote.
import { conditionOf, type Condition } from '../../apis/conditions.ts';
import { isDeleting } from '../../apis/kubernetes.ts';
import { isPaused } from '../../apis/marks.ts';
import type { Package } from '../../apis/package.ts';
import { isReason, REASONS, type Reason, type Stage } from '../../apis/reasons.ts';
import type { Revision } from '../../apis/revision.ts';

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

/** `latest` is its revision with the highest number. */
export function healthOf(pkg: Package, latest: Revision | undefined): Health {
  const current = (type: string) => {
    const condition = conditionOf(pkg, type);
    return condition && (condition.observedGeneration ?? Infinity) >= (pkg.metadata.generation ?? 0)
      ? condition
      : undefined;
  };
  const [ready, installed, healthy] = [current('Ready'), current('Installed'), current('Healthy')];
  // Crossplane leaves xfam's last Ready in place when it takes a cluster back.
  const outdated = ready?.reason === 'Available' && healthy?.status === 'False';
  if (ready && isReason(ready.reason) && !outdated) return known(ready.reason, ready.message);
  if (isPaused(pkg)) return known('Paused');
  if (isDeleting(pkg)) return DELETING;
  if (installed?.reason === 'UnpackingPackage') return known('PackageUnavailable', installed.message);
  if (!installed || !healthy) return PENDING;
  if (healthy.status !== 'True') return unhealthy(healthy, latest);
  return known(installed.status === 'True' ? 'Available' : 'Staged');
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
