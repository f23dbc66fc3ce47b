// The annotations that keep a running Crossplane off a Provider or a revision, and what becomes of a user's pause.
import { conditionOf } from '../../../apis/conditions.ts';
import { untestedCrossplaneNote } from '../../../apis/crossplane-versions.ts';
import type { KubeObject, StringMap } from '../../../apis/kubernetes.ts';
import {
  annotationOf,
  HANDOVER,
  isAnchored,
  isHandedOver,
  isProtected,
  PAUSED,
  XFAM_PAUSED,
  type Handover,
} from '../../../apis/metadata.ts';
import type { Package } from '../../../apis/package.ts';
import { isUnread, type Revision } from '../../../apis/revision.ts';
import { editOf, type Edit } from '../lifecycle/edits.ts';
import type { ClusterState } from '../state/cluster-state.ts';

function marks(handover: Handover): StringMap {
  return { [PAUSED]: 'true', [HANDOVER]: handover };
}

/** For an object that xfam creates, so that it is never Crossplane's. */
export function asTaken<T extends KubeObject>(object: T): T {
  return {
    ...object,
    metadata: { ...object.metadata, annotations: { ...object.metadata.annotations, ...marks('taken') } },
  };
}

export function isReturning(object: KubeObject | undefined): boolean {
  return annotationOf(object, HANDOVER) === 'returning';
}

/** Pauses it for Crossplane. A user's own pause becomes `xfam.dev/paused`, and ends when either annotation goes. */
export function takeEdit(object: KubeObject): Edit | undefined {
  const has = (key: string) => annotationOf(object, key) === 'true';
  const handover = annotationOf(object, HANDOVER);
  const wasPaused = handover === 'taken-paused';
  const isUsers = has(PAUSED) && (handover === undefined || (wasPaused && has(XFAM_PAUSED)));
  const annotations = isUsers
    ? { ...marks('taken-paused'), [XFAM_PAUSED]: 'true' }
    : { ...marks('taken'), ...(wasPaused && { [XFAM_PAUSED]: undefined }) };
  return editOf(object, { metadata: { annotations } });
}

/** Records the decision to hand it back, which its package's reconcile then carries out. */
export function returnEdit(object: KubeObject): Edit | undefined {
  const kept = !isHandedOver(object) && annotationOf(object, PAUSED) === 'true';
  return editOf(object, {
    metadata: { annotations: { ...marks('returning'), ...(kept && { [XFAM_PAUSED]: 'true' }) } },
  });
}

/** Lets Crossplane act on it, unless a user has paused it. */
export function unpauseEdit(object: KubeObject): Edit | undefined {
  const isUsers = annotationOf(object, XFAM_PAUSED) === 'true';
  if (!isUsers && !isHandedOver(object)) return undefined;
  const annotations = { [PAUSED]: isUsers ? 'true' : undefined, [XFAM_PAUSED]: undefined, [HANDOVER]: undefined };
  return editOf(object, { metadata: { annotations } });
}

/** For when Crossplane is gone. A user's pause stays in the annotation that the user set. */
export function unmarkEdit(object: KubeObject): Edit | undefined {
  if (!isHandedOver(object)) return undefined;
  if (annotationOf(object, HANDOVER) !== 'taken') return unpauseEdit(object);
  return editOf(object, { metadata: { annotations: { [PAUSED]: undefined, [HANDOVER]: undefined } } });
}

/**
 * Whether xfam waits without limit for Crossplane to acknowledge a pause. The tested versions are known to honour it,
 * so their silence means that Crossplane is down. Any other version has to show that it does.
 */
export function needsProofOfPause({ environment: { crossplane } }: ClusterState): boolean {
  if (!crossplane) return false;
  return crossplane.version === undefined || untestedCrossplaneNote(crossplane.version) !== undefined;
}

/** The objects of package `key` on which Crossplane has yet to report the pause, and so may still be working. */
export function unacknowledged(key: string, state: ClusterState): (Package | Revision)[] {
  const [pkg, revisions] = [state.packageOf(key), state.revisionsOf(key)];
  if ((pkg && isProtected(pkg)) || revisions.some(isAnchored)) return [];
  const awaited = [...(pkg && needsProofOfPause(state) ? [pkg] : []), ...revisions.filter(isUnread)];
  return awaited.filter((object) => conditionOf(object, 'Synced')?.reason !== 'ReconcilePaused');
}
