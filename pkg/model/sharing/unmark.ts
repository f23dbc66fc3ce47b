// Builds the patches of a hand-back, which returns packages from xfam to Crossplane. The patches remove xfam's metadata
// and conditions, and set owner references and Lock entries as Crossplane would write them. The anchor is the Namespace
// kube-system, which xfam adds as an owner of CRDs and revisions to prevent their garbage collection.
import { SERVICE_ACCOUNTS, SERVICES } from '../../../apis/builtin.ts';
import { CRD, MRD } from '../../../apis/installed.ts';
import {
  isControlledBy,
  isDeleting,
  type KubeObject,
  type OwnerReference,
  ownersOf,
  referenceTo,
} from '../../../apis/kubernetes.ts';
import { isStandIn, LockEntry } from '../../../apis/lock.ts';
import {
  ASLEEP,
  AUTOMATIC,
  HANDOVER,
  HANDOVER_CONDITION,
  isAnchor,
  isAnchored,
  isHandedOver,
  hasProtectionFinalizer,
  KOPF_MARK,
  labelOf,
  OWNER_LABEL,
  PROTECTION_FINALIZER,
  RUNNING,
  STATE_PREFIX,
  KEPT_ACCOUNT,
} from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { keyOf, type Package, packageKey, PROVIDERS } from '../../../apis/package.ts';
import { PROVIDER_REVISIONS, type Revision } from '../../../apis/revision.ts';
import { DeploymentRuntimeConfig } from '../../../apis/runtime-config.ts';
import { hashOf, sameJson } from '../../util/hash.ts';
import { type Edit, editOf } from '../lifecycle/edits.ts';
import { scaleUpSleeper } from '../lifecycle/replicas.ts';
import { inheritedRuntimeConfig } from '../runtime/settings.ts';
import { entryOf, isSameEntry } from '../solver/lock.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { isAutomatic } from '../state/dependents.ts';
import { isReturning, finishHandbackEdit } from './marks.ts';

/**
 * The condition types that a hand-back removes. Crossplane would never update these conditions, so GitOps tools would
 * read stale values.
 */
const OWN_CONDITIONS = new Set([
  'Ready',
  'Reconciling',
  'Stalled',
  'Warnings',
  'FamilyMember',
  'RuntimeActive',
  HANDOVER_CONDITION,
]);

/**
 * Returns the ordered batches of patches that hand every package back. `others` are the installed objects that `state`
 * lacks, such as webhook configurations.
 */
export function handbackPatchesForAll(state: ClusterState, others: readonly KubeObject[]): Edit[][] {
  return handbackBatches(state, [...state.crds, ...others], () => true);
}

/**
 * Returns the ordered batches of patches that hand package `key` back. Skips an installed object that is also owned by
 * a package that xfam keeps managing.
 */
export function handbackPatches(key: string, state: ClusterState): Edit[][] {
  const stays = (revision: Revision) => isHandedOver(revision) && !isReturning(state.packageOf(packageKeyOf(revision)));
  const objects = state.ownedObjects(key).filter((live) => !state.successorsOf(live, key).some(stays));
  return handbackBatches(state, objects, (other) => other === key);
}

/**
 * Returns batches of patches, in the order of writing. Installed objects get their `ownerReferences` first, then
 * revisions lose the anchor, then packages lose xfam's finalizer, so that an interrupted hand-back leaves nothing to
 * the garbage collector. `crossplane.io/paused` is removed last, so that Crossplane acts only on the finished result.
 */
function handbackBatches(
  state: ClusterState,
  objects: readonly KubeObject[],
  isHandedBack: (key: string) => boolean,
): Edit[][] {
  const packages = state.packages.filter((pkg) => isHandedBack(keyOf(pkg)));
  const revisions = state.revisions.filter((revision) => isHandedBack(packageKeyOf(revision)));
  const marked = revisions.filter((revision) => isAnchored(revision) || stateKeys(revision).length > 0);
  return [
    [
      ...objects
        .filter((object) => isAnchored(object) || labelOf(object, OWNER_LABEL))
        .map((object) => installedObjectPatch(state, object)),
      ...marked
        .filter((it) => state.managerOf(packageKeyOf(it)) === 'xfam')
        .flatMap((it) => dropRuntimeControl(state, it)),
      ...lockPatches(state, isHandedBack),
      ...packages.flatMap((pkg) => scaleUpSleeper(keyOf(pkg), state)),
      ...packages.flatMap((pkg) => nameInheritedConfig(state, pkg) ?? []),
    ],
    marked.map((revision) => revisionPatch(state, revision)),
    packages.filter(hasProtectionFinalizer).flatMap((pkg) => packagePatch(pkg) ?? []),
    [...revisions, ...packages].flatMap((object) => dropOwnConditions(object) ?? []),
    revisions.flatMap((revision) => finishHandbackEdit(revision) ?? []),
    packages.flatMap((pkg) => finishHandbackEdit(pkg) ?? []),
  ];
}

/**
 * Returns the Lock's `packages` after a hand-back. The entry of each handed-back Provider lists all its dependencies
 * again, as Crossplane never adds any to an existing entry. Stand-in entries, which list a Provider under a second
 * source, are dropped once xfam keeps no package.
 */
export function lockEntriesAfterHandback(state: ClusterState, isHandedBack: (key: string) => boolean): LockEntry[] {
  const isAll = state.packages.every((pkg) => isHandedBack(keyOf(pkg)) || !state.isHandedOver(keyOf(pkg)));
  return (state.lock?.packages ?? []).flatMap((entry) => {
    if (isStandIn(entry)) return isAll ? [] : entry;
    const revision = entry.kind === PROVIDERS.kind ? state.get(PROVIDER_REVISIONS, entry.name) : undefined;
    const whole =
      revision && isHandedOver(revision) && isHandedBack(packageKeyOf(revision)) && entryOf(revision, state);
    return whole && !isSameEntry(whole, entry) ? whole : entry;
  });
}

/**
 * Returns the DeploymentRuntimeConfig that a Provider inherits from its dependent. Undefined if there is none, or if
 * the Provider's `spec.runtimeConfigRef.name` is not `default`.
 */
export function inheritedConfigToName(pkg: Package, state: ClusterState): DeploymentRuntimeConfig | undefined {
  const revision = state.currentRevision(keyOf(pkg));
  const isUnnamed = pkg.kind === 'Provider' && pkg.spec.runtimeConfigRef.name === 'default';
  return isUnnamed && revision?.kind === 'ProviderRevision' ? inheritedRuntimeConfig(revision, state) : undefined;
}

/**
 * Returns the patch that sets a Provider's `spec.runtimeConfigRef` to the inherited DeploymentRuntimeConfig. Crossplane
 * would otherwise restart the pod with the default config, and so without its cloud identity. Also updates the spec
 * hash in the `AUTOMATIC` annotation, so that the change does not count as a user's edit.
 */
function nameInheritedConfig(state: ClusterState, pkg: Package): Edit | undefined {
  const name = inheritedConfigToName(pkg, state)?.metadata.name;
  if (name === undefined || pkg.kind !== 'Provider') return undefined;
  const runtimeConfigRef = { ...pkg.spec.runtimeConfigRef, name };
  const annotations = isAutomatic(pkg) ? { [AUTOMATIC]: hashOf({ ...pkg.spec, runtimeConfigRef }) } : undefined;
  return editOf(pkg, { metadata: { annotations }, spec: { runtimeConfigRef } });
}

/**
 * Returns one patch that replaces the Lock's `packages` with `lockEntriesAfterHandback`, or no patch if the Lock is
 * missing or already has those entries.
 */
function lockPatches(state: ClusterState, isHandedBack: (key: string) => boolean): Edit[] {
  const [{ lock }, packages] = [state, lockEntriesAfterHandback(state, isHandedBack)];
  return lock && !sameJson(lock.packages ?? [], packages) ? [{ object: lock, patch: { packages } }] : [];
}

/**
 * Returns patches that set `controller: false` in the `ownerReferences` of the revision's Services and ServiceAccounts
 * that later revisions share. Crossplane 2.4 uses server-side apply, which keeps those references, so the API server
 * would refuse the next revision as a second controller.
 */
function dropRuntimeControl(state: ClusterState, revision: Revision): Edit[] {
  return [...state.ownedBy(SERVICES, revision), ...state.ownedBy(SERVICE_ACCOUNTS, revision)]
    .filter(
      (object) =>
        isControlledBy(object, revision) &&
        (object.metadata.name !== revision.metadata.name || ownersOf(object).length > 1),
    )
    .map((object) => {
      const ownerReferences = ownersOf(object).map((owner) =>
        owner.controller ? { ...owner, controller: false } : owner,
      );
      return { object, patch: { metadata: { ownerReferences } } };
    });
}

/**
 * Returns the patch that removes the anchor and the `state.xfam.dev/` keys from a CRD or other installed object, and
 * adds the object's packages to `ownerReferences`. Also clears a CRD's `managedFields`.
 */
function installedObjectPatch(state: ClusterState, object: KubeObject): Edit {
  const owners = liveOwners(state, object);
  const keys = owners.flatMap(({ uid }) => state.revisionOf(uid) ?? []).map(packageKeyOf);
  const label = labelOf(object, OWNER_LABEL);
  const labelled = label && object.kind === CRD ? [packageKey('Provider', label)] : [];
  // The package becomes an owner too, as a CRD that an upgrade dropped must outlast the revision that installed it.
  const packages = [...new Set([...keys, ...labelled])].flatMap((key) => state.packageOf(key) ?? []);
  const missing = packages.filter((pkg) => !isDeleting(pkg) && !owners.some(({ uid }) => uid === pkg.metadata.uid));
  const metadata = {
    ...stateRemovalPatch(object),
    ownerReferences: [...owners, ...missing.map((pkg) => referenceTo(pkg, false))],
    // Crossplane applies a CRD from its MRD on the server side. While xfam is on record as a writer of the controller
    // reference, that could never hand the CRD to a new revision.
    ...(object.kind === CRD && { managedFields: [{}] }),
  };
  return { object, patch: { metadata } };
}

/**
 * Returns the patch that removes the anchor and the `state.xfam.dev/` keys from a revision, makes the package the
 * revision's controller, and writes an inherited DeploymentRuntimeConfig to `spec.runtimeConfigRef`.
 */
function revisionPatch(state: ClusterState, revision: Revision): Edit {
  const pkg = state.packageOf(packageKeyOf(revision));
  const owners = liveOwners(state, revision).filter(({ uid }) => uid !== pkg?.metadata.uid);
  const ownerReferences = pkg ? [referenceTo(pkg, true), ...owners] : owners;
  const name =
    revision.kind === 'ProviderRevision' ? inheritedRuntimeConfig(revision, state)?.metadata.name : undefined;
  const metadata = { ...stateRemovalPatch(revision), ownerReferences };
  return { object: revision, patch: { metadata, ...(name && { spec: { runtimeConfigRef: { name } } }) } };
}

/**
 * Returns the patch that removes xfam's finalizer from a package, with the annotations that record the running image,
 * the ServiceAccount and sleep. The annotations that mark a dependency, a family member or an applied manifest stay, as
 * they are true under either manager.
 */
function packagePatch(pkg: Package): Edit | undefined {
  const finalizers = pkg.metadata.finalizers?.filter((finalizer) => finalizer !== PROTECTION_FINALIZER);
  const dropped = [RUNNING, KEPT_ACCOUNT, ASLEEP];
  const keepsState = stateKeys(pkg).some((key) => !dropped.includes(key) && key !== KOPF_MARK);
  const annotations = Object.fromEntries(
    [...dropped, ...(keepsState ? [] : [KOPF_MARK])].map((key) => [key, undefined]),
  );
  return editOf(pkg, { metadata: { finalizers, annotations } });
}

/**
 * Returns the patch that removes `OWN_CONDITIONS` and `observedGeneration` from `status`. Undefined if the object has
 * none of those conditions.
 */
function dropOwnConditions(object: Package | Revision): Edit | undefined {
  const present = object.status?.conditions ?? [];
  const conditions = present.filter(({ type }) => !OWN_CONDITIONS.has(type));
  if (conditions.length === present.length) return undefined;
  return { object, patch: { status: { conditions, observedGeneration: null } } };
}

/**
 * Returns the object's `ownerReferences` without the anchor, ManagedResourceDefinitions (MRDs) and deleted owners. The
 * garbage collector would delete an object whose remaining owners are all gone.
 */
function liveOwners(state: ClusterState, object: KubeObject): OwnerReference[] {
  // An MRD that still exists is about to go: xfam deletes each one once its CRD has new owners.
  return ownersOf(object).filter((owner) => !isAnchor(owner) && !state.isDangling(owner) && owner.kind !== MRD);
}

/** The keys under `state.xfam.dev/` that an object has, except the handover annotation, which is removed last. */
function stateKeys({ metadata }: KubeObject, field: 'labels' | 'annotations' = 'annotations'): string[] {
  return Object.keys(metadata[field] ?? {}).filter((key) => key.startsWith(STATE_PREFIX) && key !== HANDOVER);
}

/** Returns the `metadata` of a merge patch that deletes the labels and annotations that `stateKeys` lists. */
function stateRemovalPatch(object: KubeObject) {
  const removed = (field: 'labels' | 'annotations') =>
    Object.fromEntries(stateKeys(object, field).map((key) => [key, null]));
  return { labels: removed('labels'), annotations: removed('annotations') };
}
