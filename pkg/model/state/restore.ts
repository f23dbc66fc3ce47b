// Recognises objects that were restored from a backup. They have new UIDs and no status, and arrive in any order.
import { type KubeObject, ownersOf } from '../../../apis/kubernetes.ts';
import { annotationOf, COMMITTED_AT, COMMITTED_UID } from '../../../apis/metadata.ts';
import { isActive, type Revision } from '../../../apis/revision.ts';

/** How long after one object was restored the rest of the backup may still be arriving. */
const RESTORE_MS = 600_000;

/**
 * Whether a revision was running when the backup was made, and lost its owner references, and so its anchor, in the
 * restore.
 */
export function ranBeforeRestore(revision: Revision): boolean {
  const hasTakenOver = (annotationOf(revision, COMMITTED_UID) ?? annotationOf(revision, COMMITTED_AT)) !== undefined;
  return ownersOf(revision).length === 0 && isActive(revision) && hasTakenOver;
}

/**
 * Assuming that `object` came from a backup, for how many more milliseconds other objects of that backup may arrive.
 */
export function restoreWindowLeftMs({ metadata }: KubeObject, now: Date): number {
  return Math.max(0, Date.parse(metadata.creationTimestamp ?? '') + RESTORE_MS - now.getTime()) || 0;
}

/** For how many more milliseconds a restore may be under way. 0 unless the committed revision's UID has changed. */
export function restoreLeftMs(committed: Revision | undefined, now: Date): number {
  const uid = annotationOf(committed, COMMITTED_UID);
  return committed && uid !== undefined && uid !== committed.metadata.uid ? restoreWindowLeftMs(committed, now) : 0;
}
