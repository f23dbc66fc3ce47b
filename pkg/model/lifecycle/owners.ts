// Computes the ownerReferences of the objects that packages install.
import { isCrdOrXrd } from '../../../apis/installed.ts';
import { isDeleting, ownersOf, referenceTo, type KubeObject, type OwnerReference } from '../../../apis/kubernetes.ts';
import { isAnchor } from '../../../apis/metadata.ts';
import { isPackageKind, isRevisionKind, packageKeyOf } from '../../../apis/package-kinds.ts';
import { packageKey } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { sameJson } from '../../util/hash.ts';
import type { ClusterState } from '../state/cluster-state.ts';

/** The ownerReferences that package `key` wants on an object. */
export interface DesiredOwners {
  readonly key: string;
  /** The revision to make the object's controller. If absent, no revision of the package stays the controller. */
  readonly controller?: Revision;
  /** A revision to add as an owner that is not the controller. */
  readonly coOwner?: Revision;
}

/** The ownerReferences of `live` with the desired ones added. Other owners keep their references and their order. */
export function withOwners(
  live: KubeObject,
  { key, controller, coOwner }: DesiredOwners,
  state: ClusterState,
): OwnerReference[] {
  const pkg = state.packageOf(key);
  const losesControl = (owner: OwnerReference) =>
    owner.controller === true && (controller !== undefined || belongsToPackage(owner, key, state));
  const references = new Map(
    ownersOf(live).map((owner) => [owner.uid, losesControl(owner) ? { ...owner, controller: false } : owner]),
  );
  const add = (owner: OwnerReference) => references.has(owner.uid) || references.set(owner.uid, owner);

  if (controller) references.set(controller.metadata.uid ?? '', referenceTo(controller, true));
  if (coOwner) add(referenceTo(coOwner));
  // The garbage collector would remove a reference to a package that is being deleted.
  if (pkg && !isDeleting(pkg)) add(referenceTo(pkg, false));
  if (isCrdOrXrd(live)) add(state.anchor);
  const owners = [...references.values()];
  // Dangling references are removed only if a write is needed anyway. Otherwise the garbage collector removes them.
  return sameJson(owners, live.metadata.ownerReferences)
    ? owners
    : owners.filter((owner) => !isDanglingOwner(owner, state));
}

/** The ownerReferences of `live` without package `key` and its revisions. A CRD keeps or gains the anchor. */
export function withoutPackage(live: KubeObject, key: string, state: ClusterState): OwnerReference[] {
  return withOwners(live, { key }, state).filter((owner) => !belongsToPackage(owner, key, state));
}

/** True for a reference to a deleted revision, or to the anchor of the cluster that the object was restored from. */
function isDanglingOwner(owner: OwnerReference, state: ClusterState): boolean {
  return isAnchor(owner) ? owner.uid !== state.anchor.uid : isRevisionKind(owner.kind) && state.isDangling(owner);
}

function belongsToPackage({ kind, name, uid }: OwnerReference, key: string, state: ClusterState): boolean {
  if (isPackageKind(kind)) return packageKey(kind, name) === key;
  const revision = state.revisionOf(uid);
  return revision !== undefined && packageKeyOf(revision) === key;
}
