// The patches that take xfam's marks off, and leave the owners as Crossplane would have written them.
import { isDeleting, ownersOf, referenceTo, type KubeObject, type OwnerReference } from '../../apis/kubernetes.ts';
import { isAnchor, isAnchored, labelOf, OWNER_LABEL, PROTECTION_FINALIZER, STATE_PREFIX } from '../../apis/marks.ts';
import { packageKey, type Package } from '../../apis/package.ts';
import { packageKeyOf, type Revision } from '../../apis/revision.ts';
import type { Patch } from '../cluster/patches.ts';
import { isDanglingIn, isProtected, type Scene } from '../cluster/scene.ts';

/** Crossplane would keep these conditions and never update them, and GitOps tools would go on believing them. */
const OWN_CONDITIONS = new Set(['Ready', 'Reconciling', 'Stalled', 'Warnings', 'FamilyMember']);

/**
 * In the order of writing. Revisions lose their anchors after their objects have their owners, and packages their
 * finalizers after that, so that a release that is cut short leaves nothing unguarded that is not whole.
 */
export function releasePatches(scene: Scene, others: readonly KubeObject[]): Patch[][] {
  return [
    [...scene.crds, ...others]
      .filter((object) => isAnchored(object) || labelOf(object, OWNER_LABEL))
      .map((object) => objectPatch(scene, object)),
    scene.revisions
      .filter((revision) => isAnchored(revision) || stateKeys(revision).length > 0)
      .map((revision) => revisionPatch(scene, revision)),
    scene.packages.filter(isProtected).map(packagePatch),
    [...scene.revisions, ...scene.packages].flatMap((object) => statusPatch(object) ?? []),
  ];
}

function objectPatch(scene: Scene, object: KubeObject): Patch {
  const owners = liveOwners(scene, object);
  const keys = owners.flatMap(({ uid }) => scene.revisionOf(uid) ?? []).map(packageKeyOf);
  const label = labelOf(object, OWNER_LABEL);
  const labelled = label && object.kind === 'CustomResourceDefinition' ? [packageKey('Provider', label)] : [];
  // A CRD that an upgrade dropped must outlast its revision, which will leave the history.
  const packages = [...new Set([...keys, ...labelled])].flatMap((key) => scene.packageOf(key) ?? []);
  const missing = packages.filter((pkg) => !isDeleting(pkg) && !owners.some(({ uid }) => uid === pkg.metadata.uid));
  const metadata = {
    ...withoutState(object),
    ownerReferences: [...owners, ...missing.map((pkg) => referenceTo(pkg, false))],
    // Crossplane applies a CRD from its MRD on the server side. While xfam is on record as a writer of the controller
    // reference, that could never hand the CRD to a new revision.
    ...(object.kind === 'CustomResourceDefinition' && { managedFields: [{}] }),
  };
  return { object, patch: { metadata } };
}

function revisionPatch(scene: Scene, revision: Revision): Patch {
  const pkg = scene.packageOf(packageKeyOf(revision));
  const owners = liveOwners(scene, revision).filter(({ uid }) => uid !== pkg?.metadata.uid);
  const ownerReferences = pkg ? [referenceTo(pkg, true), ...owners] : owners;
  return { object: revision, patch: { metadata: { ...withoutState(revision), ownerReferences } } };
}

function packagePatch(pkg: Package): Patch {
  const finalizers = pkg.metadata.finalizers?.filter((finalizer) => finalizer !== PROTECTION_FINALIZER);
  return { object: pkg, patch: { metadata: { finalizers } } };
}

function statusPatch(object: Package | Revision): Patch | undefined {
  const present = object.status?.conditions ?? [];
  const conditions = present.filter(({ type }) => !OWN_CONDITIONS.has(type));
  if (conditions.length === present.length) return undefined;
  return { object, subresource: 'status', patch: { status: { conditions, observedGeneration: null } } };
}

/** The garbage collector leaves an object with no owners alone, and deletes one whose owners are all gone. */
function liveOwners(scene: Scene, object: KubeObject): OwnerReference[] {
  // An MRD is on its way out, if it is still there: xfam removes each once its CRD has new owners.
  return ownersOf(object).filter(
    (owner) => !isAnchor(owner) && !isDanglingIn(scene, owner) && owner.kind !== 'ManagedResourceDefinition',
  );
}

function stateKeys({ metadata }: KubeObject, field: 'labels' | 'annotations' = 'annotations'): string[] {
  return Object.keys(metadata[field] ?? {}).filter((key) => key.startsWith(STATE_PREFIX));
}

function withoutState(object: KubeObject) {
  const removed = (field: 'labels' | 'annotations') =>
    Object.fromEntries(stateKeys(object, field).map((key) => [key, null]));
  return { labels: removed('labels'), annotations: removed('annotations') };
}
