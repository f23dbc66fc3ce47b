// The annotations that keep a running Crossplane off a Provider or a revision, and what becomes of a user's pause.
import { conditionOf } from '../../../apis/conditions.ts';
import { untestedCrossplaneNote } from '../../../apis/crossplane-versions.ts';
import type { KubeObject, StringMap } from '../../../apis/kubernetes.ts';
import {
  annotationOf,
  HANDOVER,
  isAnchored,
  isHandedOver,
  hasProtectionFinalizer,
  PAUSED,
  XFAM_PAUSED,
  type Handover,
} from '../../../apis/metadata.ts';
import type { Package } from '../../../apis/package.ts';
import { lacksDigestAnnotation, type Revision } from '../../../apis/revision.ts';
import { editOf, type Edit } from '../lifecycle/edits.ts';
import type { ClusterState } from '../state/cluster-state.ts';

function handoverAnnotations(handover: Handover): StringMap {
  return { [PAUSED]: 'true', [HANDOVER]: handover };
}

/**
 * `object` with the annotations of a finished handover. xfam creates objects this way, so that Crossplane never acts on
 * them.
 */
export function withHandoverAnnotations<T extends KubeObject>(object: T): T {
  return {
    ...object,
    metadata: { ...object.metadata, annotations: { ...object.metadata.annotations, ...handoverAnnotations('taken') } },
  };
}

/** Whether the hand-back of `object` to Crossplane has begun. */
export function isReturning(object: KubeObject | undefined): boolean {
  return annotationOf(object, HANDOVER) === 'returning';
}

/**
 * Sets `crossplane.io/paused` and the handover annotation. A pause that a user had set becomes `xfam.dev/paused`, and
 * ends when the user removes either pause annotation.
 */
export function handoverEdit(object: KubeObject): Edit | undefined {
  const has = (key: string) => annotationOf(object, key) === 'true';
  const handover = annotationOf(object, HANDOVER);
  const wasPaused = handover === 'taken-paused';
  const isPausedByUser = has(PAUSED) && (handover === undefined || (wasPaused && has(XFAM_PAUSED)));
  const annotations = isPausedByUser
    ? { ...handoverAnnotations('taken-paused'), [XFAM_PAUSED]: 'true' }
    : { ...handoverAnnotations('taken'), ...(wasPaused && { [XFAM_PAUSED]: undefined }) };
  return editOf(object, { metadata: { annotations } });
}

/** Marks a Provider as being handed back. The package loop sees the mark and carries the hand-back out. */
export function startHandbackEdit(object: KubeObject): Edit | undefined {
  const kept = !isHandedOver(object) && annotationOf(object, PAUSED) === 'true';
  return editOf(object, {
    metadata: { annotations: { ...handoverAnnotations('returning'), ...(kept && { [XFAM_PAUSED]: 'true' }) } },
  });
}

/**
 * The last write of a hand-back: removes the handover annotations. A user's pause becomes `crossplane.io/paused` again.
 */
export function finishHandbackEdit(object: KubeObject): Edit | undefined {
  const isPausedByUser = annotationOf(object, XFAM_PAUSED) === 'true';
  if (!isPausedByUser && !isHandedOver(object)) return undefined;
  const annotations = {
    [PAUSED]: isPausedByUser ? 'true' : undefined,
    [XFAM_PAUSED]: undefined,
    [HANDOVER]: undefined,
  };
  return editOf(object, { metadata: { annotations } });
}

/**
 * Removes the handover annotations after Crossplane was uninstalled. A user's pause stays in the annotation that the
 * user set.
 */
export function dropHandoverEdit(object: KubeObject): Edit | undefined {
  if (!isHandedOver(object)) return undefined;
  if (annotationOf(object, HANDOVER) !== 'taken') return finishHandbackEdit(object);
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
  if ((pkg && hasProtectionFinalizer(pkg)) || revisions.some(isAnchored)) return [];
  const awaited = [...(pkg && needsProofOfPause(state) ? [pkg] : []), ...revisions.filter(lacksDigestAnnotation)];
  return awaited.filter((object) => conditionOf(object, 'Synced')?.reason !== 'ReconcilePaused');
}
