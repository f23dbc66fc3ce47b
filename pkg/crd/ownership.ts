// Who owns an installed object, and how that changes hands.
import {
  controllerOf,
  isDeleting,
  ownersOf,
  referenceTo,
  type KubeObject,
  type OwnerReference,
} from '../../apis/kubernetes.ts';
import { isAnchor } from '../../apis/marks.ts';
import { keyOf, packageKey, type Package } from '../../apis/package.ts';
import { packageKeyOf, type Revision } from '../../apis/revision.ts';

/** Looks up the packages and revisions that exist. */
export interface Owners {
  packageOf(key: string): Package | undefined;
  revisionOf(uid: string): Revision | undefined;
}

export function ownersIn(packages: readonly Package[], revisions: readonly Revision[]): Owners {
  const byKey = new Map(packages.map((pkg) => [keyOf(pkg), pkg]));
  const byUid = new Map(revisions.map((revision) => [revision.metadata.uid, revision]));
  return { packageOf: (key) => byKey.get(key), revisionOf: (uid) => byUid.get(uid) };
}

/** Whether deleting `object` would take users' objects along. */
export function holdsObjects({ kind }: Pick<KubeObject, 'kind'>): boolean {
  return kind === 'CustomResourceDefinition' || kind === 'CompositeResourceDefinition';
}

export interface Rival {
  readonly controller: OwnerReference;
  /** Set when the controller is a revision. */
  readonly packageKey?: string;
}

/** The controller of `live`, unless it is of package `key` or is a revision that no longer exists. */
export function rivalOf(live: KubeObject, key: string, owners: Owners): Rival | undefined {
  const controller = controllerOf(live);
  if (!controller) return undefined;
  if (!isRevisionReference(controller)) return { controller };
  const revision = owners.revisionOf(controller.uid);
  return revision && packageKeyOf(revision) !== key ? { controller, packageKey: packageKeyOf(revision) } : undefined;
}

/** The revisions of other packages that own `live` and are here to stay. */
export function heirsOf(live: KubeObject, key: string, owners: Owners): Revision[] {
  return ownersOf(live).flatMap(({ uid }) => {
    const revision = owners.revisionOf(uid);
    const pkg = revision && owners.packageOf(packageKeyOf(revision));
    return revision && pkg && keyOf(pkg) !== key && !isDeleting(pkg) && !isDeleting(revision) ? [revision] : [];
  });
}

/** The part that a package wants in an object. */
export interface Claim {
  readonly key: string;
  readonly anchor: OwnerReference;
  /** The revision that is to control it. Without one, no revision of the package does. */
  readonly controller?: Revision;
  /** A revision that is to own it without control. */
  readonly coOwner?: Revision;
}

/** The owners of `live` once `claim` is met. Others' references stay as they are, in place. */
export function claimed(live: KubeObject, claim: Claim, owners: Owners): OwnerReference[] {
  const { key, controller, coOwner } = claim;
  const pkg = owners.packageOf(key);
  const losesControl = (owner: OwnerReference) =>
    owner.controller === true && (controller !== undefined || isOf(owner, key, owners));
  const references = new Map(
    ownersOf(live).map((owner) => [owner.uid, losesControl(owner) ? { ...owner, controller: false } : owner]),
  );
  const add = (owner: OwnerReference) => references.has(owner.uid) || references.set(owner.uid, owner);

  if (controller) references.set(controller.metadata.uid ?? '', referenceTo(controller, true));
  if (coOwner) add(referenceTo(coOwner));
  // The garbage collector takes references to a package that is being deleted off again.
  if (pkg && !isDeleting(pkg)) add(referenceTo(pkg, false));
  if (holdsObjects(live)) add(claim.anchor);
  return [...references.values()];
}

/** Leaves out revisions that are gone, and anchors of a cluster that this object was restored from. */
export function withoutVanished(references: readonly OwnerReference[], anchor: OwnerReference, owners: Owners) {
  return references.filter((owner) =>
    isAnchor(owner) ? owner.uid === anchor.uid : !isRevisionReference(owner) || owners.revisionOf(owner.uid),
  );
}

/** The owners of `live` once the package has left. A CRD keeps its anchor, or gains it. */
export function released(live: KubeObject, { key, anchor }: Claim, owners: Owners): OwnerReference[] {
  return claimed(live, { key, anchor }, owners).filter((owner) => !isOf(owner, key, owners));
}

function isOf(owner: OwnerReference, key: string, owners: Owners): boolean {
  if (owner.kind === 'Provider' || owner.kind === 'Configuration') return packageKey(owner.kind, owner.name) === key;
  const revision = owners.revisionOf(owner.uid);
  return revision !== undefined && packageKeyOf(revision) === key;
}

function isRevisionReference({ kind }: OwnerReference): boolean {
  return kind === 'ProviderRevision' || kind === 'ConfigurationRevision';
}
