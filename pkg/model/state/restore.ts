// What tells of a restore from a backup. Its objects have new UIDs and no status, and arrive in any order.
import { type KubeObject, ownersOf } from '../../../apis/kubernetes.ts';
import { annotationOf, COMMITTED_AT, COMMITTED_UID } from '../../../apis/metadata.ts';
import { isActive, type Revision } from '../../../apis/revision.ts';

/** How long after an object was restored others may still be on their way. */
const RESTORE_MS = 600_000;

/** A revision that ran, and whose owner references were stripped, the anchor among them. */
export function ranBeforeRestore(revision: Revision): boolean {
  const hasTakenOver = (annotationOf(revision, COMMITTED_UID) ?? annotationOf(revision, COMMITTED_AT)) !== undefined;
  return ownersOf(revision).length === 0 && isActive(revision) && hasTakenOver;
}

/** If `object` came from a backup, for how much longer that restore may be under way. */
export function arrivalsLeftMs({ metadata }: KubeObject, now: Date): number {
  return Math.max(0, Date.parse(metadata.creationTimestamp ?? '') + RESTORE_MS - now.getTime()) || 0;
}

export function restoreLeftMs(committed: Revision | undefined, now: Date): number {
  const uid = annotationOf(committed, COMMITTED_UID);
  return committed && uid !== undefined && uid !== committed.metadata.uid ? arrivalsLeftMs(committed, now) : 0;
}
