// The patches that take xfam's metadata off, and leave the owners as Crossplane would have written them.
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
  AUTOMATIC,
  HANDOVER,
  HANDOVER_CONDITION,
  isAnchor,
  isAnchored,
  isHandedOver,
  isProtected,
  KOPF_MARK,
  labelOf,
  OWNER_LABEL,
  PROTECTION_FINALIZER,
  RUNNING,
  STATE_PREFIX,
} from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { keyOf, type Package, packageKey, PROVIDERS } from '../../../apis/package.ts';
import { PROVIDER_REVISIONS, type Revision } from '../../../apis/revision.ts';
import { DeploymentRuntimeConfig } from '../../../apis/runtime-config.ts';
import { hashOf, sameJson } from '../../util/hash.ts';
import { type Edit, editOf } from '../lifecycle/edits.ts';
import { inheritedRuntimeConfig } from '../runtime/settings.ts';
import { entryOf, isSameEntry } from '../solver/lock.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { isAutomatic } from '../state/dependents.ts';
import { isReturning, unpauseEdit } from './marks.ts';

/** Crossplane would keep these conditions and never update them, and GitOps tools would go on believing them. */
const OWN_CONDITIONS = new Set([
  'Ready',
  'Reconciling',
  'Stalled',
  'Warnings',
  'FamilyMember',
  'RuntimeActive',
  HANDOVER_CONDITION,
]);

/** For all packages. `others` are the installed objects that the state lacks. */
export function releasePatches(state: ClusterState, others: readonly KubeObject[]): Edit[][] {
  return patchesFor(state, [...state.crds, ...others], () => true);
}

/** For one package. An object stays as it is while another package of xfam's has a part in it. */
export function handbackPatches(key: string, state: ClusterState): Edit[][] {
  const stays = (revision: Revision) => isHandedOver(revision) && !isReturning(state.packageOf(packageKeyOf(revision)));
  const objects = state.ownedObjects(key).filter((live) => !state.successorsOf(live, key).some(stays));
  return patchesFor(state, objects, (other) => other === key);
}

/**
 * In the order of writing. Revisions lose their anchors after their objects have their owners, and packages their
 * finalizers after that, so that a release that is cut short leaves nothing unguarded that is not whole. Crossplane
 * may act only when all of that is done.
 */
function patchesFor(
  state: ClusterState,
  objects: readonly KubeObject[],
  isReleased: (key: string) => boolean,
): Edit[][] {
  const packages = state.packages.filter((pkg) => isReleased(keyOf(pkg)));
  const revisions = state.revisions.filter((revision) => isReleased(packageKeyOf(revision)));
  const marked = revisions.filter((revision) => isAnchored(revision) || stateKeys(revision).length > 0);
  return [
    [
      ...objects
        .filter((object) => isAnchored(object) || labelOf(object, OWNER_LABEL))
        .map((object) => objectPatch(state, object)),
      ...marked.filter((it) => !state.isCrossplanes(packageKeyOf(it))).flatMap((it) => runtimePatches(state, it)),
      ...lockPatches(state, isReleased),
      ...packages.flatMap((pkg) => configPatch(state, pkg) ?? []),
    ],
    marked.map((revision) => revisionPatch(state, revision)),
    packages.filter(isProtected).flatMap((pkg) => packagePatch(pkg) ?? []),
    [...revisions, ...packages].flatMap((object) => statusPatch(object) ?? []),
    revisions.flatMap((revision) => unpauseEdit(revision) ?? []),
    packages.flatMap((pkg) => unpauseEdit(pkg) ?? []),
  ];
}

/** The Lock's entries as Crossplane would have them. It never adds dependencies to an entry that is there. */
export function releasedEntries(state: ClusterState, isReleased: (key: string) => boolean): LockEntry[] {
  const isAll = state.packages.every((pkg) => isReleased(keyOf(pkg)) || !state.isHandedOver(keyOf(pkg)));
  return (state.lock?.packages ?? []).flatMap((entry) => {
    if (isStandIn(entry)) return isAll ? [] : entry;
    const revision = entry.kind === PROVIDERS.kind ? state.get(PROVIDER_REVISIONS, entry.name) : undefined;
    const whole = revision && isHandedOver(revision) && isReleased(packageKeyOf(revision)) && entryOf(revision, state);
    return whole && !isSameEntry(whole, entry) ? whole : entry;
  });
}

/** The config that a dependency runs with although its spec does not name it. */
export function configToCarry(pkg: Package, state: ClusterState): DeploymentRuntimeConfig | undefined {
  const revision = state.currentRevision(keyOf(pkg));
  const isUnnamed = pkg.kind === 'Provider' && pkg.spec.runtimeConfigRef.name === 'default';
  return isUnnamed && revision?.kind === 'ProviderRevision' ? inheritedRuntimeConfig(revision, state) : undefined;
}

/** Crossplane would restart the pod with the default config, and so without its cloud identity. */
function configPatch(state: ClusterState, pkg: Package): Edit | undefined {
  const name = configToCarry(pkg, state)?.metadata.name;
  if (name === undefined || pkg.kind !== 'Provider') return undefined;
  const runtimeConfigRef = { ...pkg.spec.runtimeConfigRef, name };
  const annotations = isAutomatic(pkg) ? { [AUTOMATIC]: hashOf({ ...pkg.spec, runtimeConfigRef }) } : undefined;
  return editOf(pkg, { metadata: { annotations }, spec: { runtimeConfigRef } });
}

function lockPatches(state: ClusterState, isReleased: (key: string) => boolean): Edit[] {
  const [{ lock }, packages] = [state, releasedEntries(state, isReleased)];
  return lock && !sameJson(lock.packages ?? [], packages) ? [{ object: lock, patch: { packages } }] : [];
}

/**
 * Crossplane 2.4 applies these on the server side, which leaves the owners that xfam wrote. Its next revision would be
 * a second controller, and be refused.
 */
function runtimePatches(state: ClusterState, revision: Revision): Edit[] {
  return [...state.ownedBy(SERVICES, revision), ...state.ownedBy(SERVICE_ACCOUNTS, revision)]
    .filter((object) => isControlledBy(object, revision) && object.metadata.name !== revision.metadata.name)
    .map((object) => {
      const ownerReferences = ownersOf(object).map((owner) =>
        owner.controller ? { ...owner, controller: false } : owner,
      );
      return { object, patch: { metadata: { ownerReferences } } };
    });
}

function objectPatch(state: ClusterState, object: KubeObject): Edit {
  const owners = liveOwners(state, object);
  const keys = owners.flatMap(({ uid }) => state.revisionOf(uid) ?? []).map(packageKeyOf);
  const label = labelOf(object, OWNER_LABEL);
  const labelled = label && object.kind === CRD ? [packageKey('Provider', label)] : [];
  // A CRD that an upgrade dropped must outlast its revision, which will leave the history.
  const packages = [...new Set([...keys, ...labelled])].flatMap((key) => state.packageOf(key) ?? []);
  const missing = packages.filter((pkg) => !isDeleting(pkg) && !owners.some(({ uid }) => uid === pkg.metadata.uid));
  const metadata = {
    ...withoutState(object),
    ownerReferences: [...owners, ...missing.map((pkg) => referenceTo(pkg, false))],
    // Crossplane applies a CRD from its MRD on the server side. While xfam is on record as a writer of the controller
    // reference, that could never hand the CRD to a new revision.
    ...(object.kind === CRD && { managedFields: [{}] }),
  };
  return { object, patch: { metadata } };
}

function revisionPatch(state: ClusterState, revision: Revision): Edit {
  const pkg = state.packageOf(packageKeyOf(revision));
  const owners = liveOwners(state, revision).filter(({ uid }) => uid !== pkg?.metadata.uid);
  const ownerReferences = pkg ? [referenceTo(pkg, true), ...owners] : owners;
  const name =
    revision.kind === 'ProviderRevision' ? inheritedRuntimeConfig(revision, state)?.metadata.name : undefined;
  const metadata = { ...withoutState(revision), ownerReferences };
  return { object: revision, patch: { metadata, ...(name && { spec: { runtimeConfigRef: { name } } }) } };
}

/** What says that a package is a dependency, a member or declared in files stays, as it holds under either manager. */
function packagePatch(pkg: Package): Edit | undefined {
  const finalizers = pkg.metadata.finalizers?.filter((finalizer) => finalizer !== PROTECTION_FINALIZER);
  const keepsState = stateKeys(pkg).some((key) => key !== RUNNING && key !== KOPF_MARK);
  const annotations = { [RUNNING]: undefined, ...(!keepsState && { [KOPF_MARK]: undefined }) };
  return editOf(pkg, { metadata: { finalizers, annotations } });
}

function statusPatch(object: Package | Revision): Edit | undefined {
  const present = object.status?.conditions ?? [];
  const conditions = present.filter(({ type }) => !OWN_CONDITIONS.has(type));
  if (conditions.length === present.length) return undefined;
  return { object, patch: { status: { conditions, observedGeneration: null } } };
}

/** The garbage collector leaves an object with no owners alone, and deletes one whose owners are all gone. */
function liveOwners(state: ClusterState, object: KubeObject): OwnerReference[] {
  // An MRD is on its way out, if it is still there: xfam removes each once its CRD has new owners.
  return ownersOf(object).filter((owner) => !isAnchor(owner) && !state.isDangling(owner) && owner.kind !== MRD);
}

function stateKeys({ metadata }: KubeObject, field: 'labels' | 'annotations' = 'annotations'): string[] {
  return Object.keys(metadata[field] ?? {}).filter((key) => key.startsWith(STATE_PREFIX) && key !== HANDOVER);
}

function withoutState(object: KubeObject) {
  const removed = (field: 'labels' | 'annotations') =>
    Object.fromEntries(stateKeys(object, field).map((key) => [key, null]));
  return { labels: removed('labels'), annotations: removed('annotations') };
}
