// What is still missing before a migration may go on, judged from live objects. An empty list means nothing is.
import { idOf, isControlledBy, isDeleting, namesOf, type KubeObject } from '../../../apis/kubernetes.ts';
import { type Dependent, type Inventory, Migration, type MigrationMember } from '../../../apis/migration.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { keyOf, providerKey, type Package } from '../../../apis/package.ts';
import { isActive, recordedMetaOf, type Revision } from '../../../apis/revision.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { dependentsIn, resolvesDependencies } from '../../model/state/dependents.ts';
import { healthOf } from '../../model/state/health.ts';
import { count, listOf } from '../../util/text.ts';

/** A Provider, and the CRDs that it is to take. */
export type Successor = Pick<MigrationMember, 'provider' | 'inherits' | 'runs'>;

/** It co-owns its CRDs, and the Lock lists it, so that no dependent makes Crossplane install it a second time. */
export function unmetForStaging(state: ClusterState, successor: Successor): string[] {
  return unmetBy(state, successor, (pkg, revision) => {
    const isOwned = (crd: KubeObject) =>
      state.successorsOf(crd, '').some((owner) => packageKeyOf(owner) === keyOf(pkg));
    const unowned = existing(state, successor.inherits).filter((crd) => !isOwned(crd));
    if (unowned.length > 0) return `does not own ${listed(unowned)}`;
    const belongsInLock = revision.spec.desiredState !== 'Inactive' && !pkg.spec.skipDependencyResolution;
    return belongsInLock && !state.lockEntryOf(revision) ? 'is not in the Lock' : undefined;
  });
}

/** Crossplane calls a staged revision healthy, so its conditions alone say nothing. */
export function unmetForRunning(state: ClusterState, successor: Successor): string[] {
  return unmetBy(state, successor, (pkg, revision) => {
    if (!isActive(revision)) return 'is not active';
    const loose = existing(state, successor.inherits).filter((crd) => !isControlledBy(crd, revision));
    if (loose.length > 0) return `does not control ${listed(loose)}`;
    const conditions = state.deploymentsOf(revision)[0]?.status?.conditions ?? [];
    const available = conditions.some(({ type, status }) => type === 'Available' && status === 'True');
    if (successor.runs && !available) return 'has no available Deployment';
    return healthOf(pkg, state).state === 'Available' ? undefined : 'is not healthy';
  });
}

/** No pod of it is left, and its CRDs are free to be taken. Under xfam, they are so before it has given up control. */
export function unmetForStopping(state: ClusterState, name: string, { released = true } = {}): string[] {
  const key = providerKey(name);
  const revisions = state.revisionsOf(key);
  const controls = (definition: KubeObject) => revisions.some((revision) => isControlledBy(definition, revision));
  const controlled = state.crdsOf(key).filter((crd) => state.withMrd(crd).some(controls));
  const pods = revisions.flatMap((revision) => state.podsOf(revision));
  if (revisions.some(isActive)) return [`${name} is still active`];
  if (controlled.length > 0 && (released || state.isCrossplanes(key)))
    return [`${name} still controls ${listed(controlled)}`];
  if (revisions.some((revision) => state.deploymentsOf(revision)[0])) return [`${name} still has a Deployment`];
  return pods.length > 0 ? [`${name} still has ${count(pods.length, 'pod')}`] : [];
}

export function unmetForRemoval(state: ClusterState, name: string): string[] {
  const key = providerKey(name);
  const pkg = state.packageOf(key);
  if (pkg) return [`${name} still exists${complaintOf(state, pkg)}`];
  if (state.revisionsOf(key).length > 0) return [`${name} still has revisions`];
  const going = state.crdsOf(key).filter(isDeleting);
  return going.length > 0 ? [`${listed(going)} must still go`] : [];
}

/** While a package needs the monolith, a missing monolith is installed again. One that came after the plan counts too. */
export function unmetForDependents(state: ClusterState, migration: Migration): string[] {
  return state.packages.flatMap((pkg) => unmetForDependent(state, migration, pkg));
}

export function unmetForDependent(state: ClusterState, { monolith, dependents }: Migration, pkg: Package): string[] {
  const revision = state.currentRevision(keyOf(pkg));
  if (!revision) return [];
  const { of: identityOf } = state.identities;
  const namesMonolith = (dependencies: readonly { package: string }[] = []) =>
    dependencies.some((needed) => identityOf(needed.package) === identityOf(monolith.provider.spec.package));
  const isListed = namesMonolith(state.lockEntryOf(revision)?.dependencies);
  // Under Crossplane only the record still knows the dependencies of a release whose Lock entry has been emptied.
  const recorded = dependents.find(({ package: { spec } }) => spec.package === revision.spec.image);
  const isDeclared = namesMonolith(recordedMetaOf(revision)?.dependencies ?? recorded?.dependencies);
  if (resolvesDependencies(revision) && (isListed || isDeclared)) {
    return [
      `${keyOf(pkg)} still depends on ${monolith.provider.metadata.name}: upgrade it to a version that depends on the family, or set its skipDependencyResolution`,
    ];
  }
  return isListed ? [`the Lock still lists the dependencies of ${keyOf(pkg)}; xfam doctor --fix clears them`] : [];
}

/** Packages that would have a member installed again, beside the monolith, if a rollback deleted it. */
export function dependentsOfFamily(state: ClusterState, { members }: Migration): string[] {
  const keys = new Set(members.map(({ provider }) => providerKey(provider.metadata.name)));
  const dependentsOf = dependentsIn(state);
  return state.packages
    .filter((pkg) => keys.has(keyOf(pkg)))
    .flatMap((pkg) =>
      dependentsOf(pkg)
        .map(({ revision }) => packageKeyOf(revision))
        .filter((key) => !keys.has(key))
        .map((key) => `${key} depends on ${pkg.metadata.name}. Set it back to its earlier version, or delete it.`),
    );
}

/** The CRDs that were replaced or deleted, or are being deleted, since the inventory was taken. */
export function lostCrds(state: ClusterState, inventory: Inventory): string[] {
  return inventory.occupied.filter((name) => {
    const crd = state.crd(name);
    return !crd || isDeleting(crd) || crd.metadata.uid !== inventory.crds[name];
  });
}

export function livePackage(state: ClusterState, { package: { kind, metadata } }: Dependent): Package | undefined {
  return state.packageOf(idOf({ kind, metadata }));
}

function unmetBy(
  state: ClusterState,
  { provider }: Successor,
  lack: (pkg: Package, revision: Revision) => string | undefined,
): string[] {
  const { name } = provider.metadata;
  const pkg = state.packageOf(providerKey(name));
  if (!pkg) return [`${name} does not exist`];
  if (isDeleting(pkg)) return [`${name} is being deleted`];
  const revision = state.currentRevision(keyOf(pkg));
  const unmet = revision ? lack(pkg, revision) : 'has no revision';
  return unmet === undefined ? [] : [`${name} ${unmet}${complaintOf(state, pkg)}`];
}

function complaintOf(state: ClusterState, pkg: Package): string {
  const conditions = [state.currentRevision(keyOf(pkg)), pkg].flatMap((object) => object?.status?.conditions ?? []);
  const complaint = conditions.find(
    ({ status, reason, message }) => status === 'False' && message && reason !== 'InactivePackageRevision',
  );
  return complaint ? ` (${complaint.message})` : '';
}

function existing(state: ClusterState, names: readonly string[]): KubeObject[] {
  return names.flatMap((name) => state.crd(name) ?? []);
}

function listed(objects: readonly KubeObject[]): string {
  return listOf(namesOf(objects), 3);
}
