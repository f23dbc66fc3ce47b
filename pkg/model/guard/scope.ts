// Which CRDs, Compositions and Functions a deletion would remove, directly or through Kubernetes, Crossplane or xfam.
import { conditionOf, timestamp } from '../../../apis/conditions.ts';
import { FAMILIES, type ProviderFamily } from '../../../apis/family.ts';
import { AWAITED_OBJECTS } from '../../../apis/guard.ts';
import { COMPOSITIONS, CRD, isCrdOrXrd, MRD } from '../../../apis/installed.ts';
import { idOf, isDeleting, type KubeObject, namesOf, ownersOf } from '../../../apis/kubernetes.ts';
import { annotationOf, hasProtectionFinalizer } from '../../../apis/metadata.ts';
import { isPackage, isRevision, packageKeyOf } from '../../../apis/package-kinds.ts';
import { FUNCTIONS, keyOf, type Package, type Provider, PROVIDERS } from '../../../apis/package.ts';
import type { Reason } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { findKeepingFamily } from '../lifecycle/adoption.ts';
import type { OwnershipConflict } from '../lifecycle/control.ts';
import { type Edit, editOf } from '../lifecycle/edits.ts';
import { reasonToKeepMember, survivesDeletion } from '../lifecycle/family.ts';
import { objectsDeletedWithPackage } from '../lifecycle/removal.ts';
import { isMemberOf } from '../solver/members.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { dependencyGraph } from '../state/dependents.ts';

export interface DeletionScope {
  /** Names of the CRDs that would be deleted. The CRDs of an XRD's composites and claims are among them. */
  readonly crds: readonly string[];
  /** Names of the Compositions that would be deleted. */
  readonly compositions: readonly string[];
  /** Names of the Functions that would be deleted. */
  readonly functions: readonly string[];
  /** True if a finalizer of xfam's keeps the deleted object, with its pods and CRDs, until the CRDs are empty. */
  readonly waits: boolean;
  /** True if objects that are terminating already would still be cleaned up by their controller. */
  readonly finishesTerminating: boolean;
}

/** More would not fit in an object's annotations. An object beyond these counts as not taken over. */
const MOST_AWAITED = 2000;

const NOTHING: DeletionScope = { crds: [], compositions: [], functions: [], waits: false, finishesTerminating: true };

/** What deleting `object` would remove. For a kind that the guard does not protect, that is nothing. */
export function findDeletionScope(object: KubeObject, state: ClusterState): DeletionScope {
  if (isPackage(object)) return packageScope(object, state);
  if (isRevision(object)) return revisionScope(object, state);
  if (object.kind === FAMILIES.kind) return familyScope(FAMILIES.parse(object), state);
  return installedObjectsScope([object], state);
}

/** A copy of the state in which `objects` are terminating, so that none counts as the successor of another. */
export function withDeleted(state: ClusterState, objects: readonly KubeObject[]): ClusterState {
  const deletionTimestamp = timestamp(new Date(0));
  return state.with(objects.map((object) => ({ ...object, metadata: { deletionTimestamp, ...object.metadata } })));
}

function installedObjectsScope(objects: readonly KubeObject[], state: ClusterState): DeletionScope {
  const definitions = objects.filter(isCrdOrXrd).flatMap((live) => [live, ...state.crdsDefinedBy(live)]);
  return {
    ...NOTHING,
    crds: [...new Set(namesOf(definitions))],
    compositions: namesOf(objects.filter(({ kind }) => kind === COMPOSITIONS.kind)),
    // Crossplane keeps an XRD's controller until the composites are gone. Nothing keeps a provider for its CRD.
    finishesTerminating: !objects.some(({ kind }) => kind === CRD),
  };
}

function packageScope(pkg: Package, state: ClusterState): DeletionScope {
  // A Function's CRDs only describe its input, and never have objects.
  if (pkg.kind === FUNCTIONS.kind) return { ...NOTHING, functions: [pkg.metadata.name] };
  const going = objectsDeletedWithPackage(keyOf(pkg), state);
  if (!hasProtectionFinalizer(pkg)) return installedObjectsScope(going, state);
  // The family creates the Provider again while its pod keeps running.
  if (pkg.kind === 'Provider' && survivesDeletion(pkg, state) && findKeepingFamily(pkg, state)) return NOTHING;
  const isTakenOver = takeoverAfterDeletion(pkg, state);
  return {
    ...installedObjectsScope(
      going.filter((live) => !isTakenOver(live)),
      state,
    ),
    waits: true,
    finishesTerminating: true,
  };
}

/**
 * Tests whether another package takes an object of `pkg` over as soon as `pkg` is terminating. That is a second copy
 * of the same package, or a package whose only obstacle is that `pkg` controls its objects.
 */
function takeoverAfterDeletion(pkg: Package, state: ClusterState): (live: KubeObject) => boolean {
  const { of: identityOf } = state.identities;
  const heldBy = (reason: Reason) =>
    state.packages.filter(
      (other) => keyOf(other) !== keyOf(pkg) && !isDeleting(other) && conditionOf(other, 'Ready')?.reason === reason,
    );
  const hasCopy = heldBy('DuplicatePackage').some(
    ({ spec }) => identityOf(spec.package) === identityOf(pkg.spec.package),
  );
  const awaited = new Set(
    heldBy('OwnershipConflict')
      .flatMap((other) => state.revisionsOf(keyOf(other)).filter(({ spec }) => spec.image === other.spec.package))
      .flatMap((revision) => annotationOf(revision, AWAITED_OBJECTS)?.split(',') ?? []),
  );
  return (live) => hasCopy || awaited.has(idOf(live));
}

/** Writes the annotation that `takeoverAfterDeletion` reads or, without `conflicts`, removes it. */
export function recordAwaitedObjects(
  revision: Revision,
  conflicts: readonly OwnershipConflict[] | undefined,
): Edit<Revision> | undefined {
  const ids = conflicts?.slice(0, MOST_AWAITED).map(({ live }) => idOf(live));
  return editOf(revision, { metadata: { annotations: { [AWAITED_OBJECTS]: ids?.sort().join(',') } } });
}

/** The garbage collector deletes an object with a revision only if the object has no other owner that exists. */
function revisionScope(revision: Revision, state: ClusterState): DeletionScope {
  const isOnlyOwner = (live: KubeObject) => {
    const owners = state.withMrd(live).flatMap(ownersOf);
    const others = owners.filter((owner) => owner.kind !== MRD && !state.isDangling(owner));
    return others.length > 0 && others.every(({ uid }) => uid === revision.metadata.uid);
  };
  return installedObjectsScope(state.ownedObjects(packageKeyOf(revision)).filter(isOnlyOwner), state);
}

function familyScope(family: ProviderFamily, state: ClusterState): DeletionScope {
  const withoutFamily = state.with([], [idOf(family)]);
  const candidates = state
    .list(PROVIDERS)
    .filter((provider) => isMemberOf(provider, family) && !reasonToKeepMember(family, provider))
    .filter((provider) => !findKeepingFamily(provider, withoutFamily));
  const leaving = withoutNeededByOthers(candidates, state);
  const after = withDeleted(state, leaving);
  const going = leaving.flatMap((provider) => objectsDeletedWithPackage(keyOf(provider), after));
  return { ...installedObjectsScope(going, state), waits: true, finishesTerminating: true };
}

/** Drops each Provider that a package outside the list depends on, directly or indirectly: the family keeps those. */
function withoutNeededByOthers(providers: readonly Provider[], state: ClusterState): readonly Provider[] {
  const findDependents = dependencyGraph(state).dependentsOf;
  const keys = new Set(providers.map(keyOf));
  const staysInstalled = (key: string) => {
    const pkg = state.packageOf(key);
    return pkg !== undefined && !isDeleting(pkg) && !keys.has(key);
  };
  const unneeded = providers.filter(
    (provider) => !findDependents(provider).some(({ revision }) => staysInstalled(packageKeyOf(revision))),
  );
  return unneeded.length === providers.length ? providers : withoutNeededByOthers(unneeded, state);
}
