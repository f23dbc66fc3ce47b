// How the owners of an installed object change.
import { holdsObjects } from '../../../apis/installed.ts';
import { isDeleting, ownersOf, referenceTo, type KubeObject, type OwnerReference } from '../../../apis/kubernetes.ts';
import { isAnchor } from '../../../apis/metadata.ts';
import { isPackageKind, isRevisionKind, packageKeyOf } from '../../../apis/package-kinds.ts';
import { packageKey } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { sameJson } from '../../util/hash.ts';

/** The part that a package wants in an object. */
export interface DesiredOwners {
  readonly key: string;
  /** The revision that is to control it. Without one, no revision of the package does. */
  readonly controller?: Revision;
  /** A revision that is to own it without control. */
  readonly coOwner?: Revision;
}

/** The owners of `live` once `desired` is met. Others' references stay as they are, in place. */
export function withOwners(
  live: KubeObject,
  { key, controller, coOwner }: DesiredOwners,
  state: ClusterState,
): OwnerReference[] {
  const pkg = state.packageOf(key);
  const losesControl = (owner: OwnerReference) =>
    owner.controller === true && (controller !== undefined || isOf(owner, key, state));
  const references = new Map(
    ownersOf(live).map((owner) => [owner.uid, losesControl(owner) ? { ...owner, controller: false } : owner]),
  );
  const add = (owner: OwnerReference) => references.has(owner.uid) || references.set(owner.uid, owner);

  if (controller) references.set(controller.metadata.uid ?? '', referenceTo(controller, true));
  if (coOwner) add(referenceTo(coOwner));
  // The garbage collector takes references to a package that is being deleted off again.
  if (pkg && !isDeleting(pkg)) add(referenceTo(pkg, false));
  if (holdsObjects(live)) add(state.anchor);
  const owners = [...references.values()];
  // References to what has vanished are not worth a write of their own: the garbage collector removes those.
  return sameJson(owners, live.metadata.ownerReferences)
    ? owners
    : owners.filter((owner) => !hasVanished(owner, state));
}

/** The owners of `live` once package `key` has left. A CRD keeps its anchor, or gains it. */
export function withoutPackage(live: KubeObject, key: string, state: ClusterState): OwnerReference[] {
  return withOwners(live, { key }, state).filter((owner) => !isOf(owner, key, state));
}

/** A revision that is gone, or the anchor of a cluster that the object was restored from. */
function hasVanished(owner: OwnerReference, state: ClusterState): boolean {
  return isAnchor(owner) ? owner.uid !== state.anchor.uid : isRevisionKind(owner.kind) && state.isDangling(owner);
}

function isOf({ kind, name, uid }: OwnerReference, key: string, state: ClusterState): boolean {
  if (isPackageKind(kind)) return packageKey(kind, name) === key;
  const revision = state.revisionOf(uid);
  return revision !== undefined && packageKeyOf(revision) === key;
}
