// The dependency graph of the installed packages, and why each package is installed.
import { FAMILIES, type ProviderFamily } from '../../../apis/family.ts';
import { isDeleting, specFieldManagers } from '../../../apis/kubernetes.ts';
import {
  annotationOf,
  APPLY_SET_LABEL,
  AUTOMATIC,
  labelOf,
  LAST_APPLIED,
  MEMBER_LABEL,
} from '../../../apis/metadata.ts';
import { dependencyName } from '../../../apis/names.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import type { Dependency } from '../../../apis/package-meta.ts';
import { keyOf, type Package } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { sourceOf, tryParseReference } from '../../client/oci/reference.ts';
import { groupBy } from '../../util/collections.ts';
import { hashOf } from '../../util/hash.ts';
import type { ClusterState } from './cluster-state.ts';

/** One dependency that one revision declares. */
export interface DependencyEdge extends Dependency {
  readonly revision: Revision;
  /** The key of the package that `revision` belongs to. */
  readonly dependentKey: string;
  /** The key of the installed package that provides the dependency. Of two duplicates, it is the running one. */
  readonly dependencyKey?: string;
}

export interface DependencyGraph {
  /** The dependencies on `pkg` that the revisions of other packages declare. */
  readonly dependentsOf: (pkg: Package) => DependencyEdge[];
  /** The dependencies that the revisions of package `key` declare, those of the oldest revision first. */
  readonly dependenciesOf: (key: string) => DependencyEdge[];
}

/** Builds the graph from the revisions that pass `includes`. Aliases and mirrors of a package count as that package. */
export function dependencyGraph(
  state: ClusterState,
  includes: (revision: Revision, state: ClusterState) => boolean = resolvesDependencies,
): DependencyGraph {
  const { of: identityOf } = state.identities;
  const isRunning = (pkg: Package) => Number(state.committedRevision(keyOf(pkg)) !== undefined);
  const runningLast = state.packages.sort((a, b) => isRunning(a) - isRunning(b));
  const keysByIdentity = new Map(runningLast.map((pkg) => [identityOf(pkg.spec.package), keyOf(pkg)]));
  const edges = state.revisions
    .filter((revision) => includes(revision, state))
    .sort((a, b) => a.spec.revision - b.spec.revision)
    .flatMap((revision) =>
      state.dependenciesOf(revision).map((dependency) => {
        const identity = identityOf(dependency.package);
        const keys = { dependentKey: packageKeyOf(revision), dependencyKey: keysByIdentity.get(identity) };
        return { ...dependency, ...keys, revision, identity };
      }),
    );
  const byDependency = groupBy(edges, ({ identity }) => identity);
  const byDependent = groupBy(edges, ({ dependentKey }) => dependentKey);
  return {
    dependentsOf: (pkg) =>
      byDependency.get(identityOf(pkg.spec.package))?.filter(({ dependentKey }) => dependentKey !== keyOf(pkg)) ?? [],
    dependenciesOf: (key) => byDependent.get(key) ?? [],
  };
}

/** True if the revision is Active or staged and does not skip dependency resolution. The Lock lists such revisions. */
export function resolvesDependencies(revision: Revision): boolean {
  return revision.spec.desiredState !== 'Inactive' && !isDeleting(revision) && !revision.spec.skipDependencyResolution;
}

/** True if the revision's package exists, and the revision is Active, staged, or an upgrade that has yet to take over. */
export function isActiveOrRequested(revision: Revision, state: ClusterState): boolean {
  const pkg = state.packageOf(packageKeyOf(revision));
  return pkg !== undefined && (revision.spec.desiredState !== 'Inactive' || revision.spec.image === pkg.spec.package);
}

/** Who created a package: a user or their tool, a dependency resolver, or a ProviderFamily. */
export type PackageOrigin = 'declared' | 'dependency' | 'family';

/**
 * Decides why `pkg` is installed. A package that cannot be shown to be a dependency counts as declared, because xfam may
 * move or delete a dependency. Pass `dependentsOf` to share one graph between many calls.
 */
export function packageOrigin(
  pkg: Package,
  state: ClusterState,
  dependentsOf = (one: Package) => dependencyGraph(state).dependentsOf(one),
): PackageOrigin {
  if (owningFamily(pkg, state)) return 'family';
  const { crossplane, listedProviders = [] } = state.environment;
  const installedByCharts = [...(crossplane?.providers ?? []), ...listedProviders].map(sourceOf);
  if (installedByCharts.includes(sourceOf(pkg.spec.package))) return 'declared';
  if (annotationOf(pkg, AUTOMATIC) !== undefined) return isAutomatic(pkg) ? 'dependency' : 'declared';

  // Crossplane does not mark its dependencies. Such a package has Crossplane as the only manager of its spec, has the
  // default dependency name, and was created after a package that depends on it.
  const managers = specFieldManagers(pkg);
  const isDependency =
    managers.length > 0 &&
    managers.every(isCrossplaneFieldManager) &&
    !hasDeclarationMark(pkg) &&
    pkg.metadata.name === dependencyName(tryParseReference(pkg.spec.package)?.repository ?? '') &&
    dependentsOf(pkg).some(({ dependentKey }) => {
      const dependentCreatedAt = state.packageOf(dependentKey)?.metadata.creationTimestamp ?? '';
      return dependentCreatedAt <= (pkg.metadata.creationTimestamp ?? '');
    });
  return isDependency ? 'dependency' : 'declared';
}

/** The ProviderFamily that the package's member label names, if that family exists. */
export function owningFamily(pkg: Package, state: ClusterState): ProviderFamily | undefined {
  return state.get(FAMILIES, labelOf(pkg, MEMBER_LABEL) ?? '');
}

/**
 * True if xfam marked the package as a dependency, and nobody has edited or declared it since. A user who applies an
 * identical spec shows only as a second field manager, so the package must be read with its `managedFields`.
 */
export function isAutomatic(pkg: Package): boolean {
  // Crossplane may have created the package before xfam took it over, so Crossplane's field manager does not count.
  const managers = new Set(specFieldManagers(pkg).filter((manager) => !isCrossplaneFieldManager(manager)));
  return annotationOf(pkg, AUTOMATIC) === hashOf(pkg.spec) && managers.size <= 1 && !hasDeclarationMark(pkg);
}

/** Crossplane's field manager is the name of its binary. `crossplane-kubernetes-provider` applies users' manifests. */
function isCrossplaneFieldManager(manager: string): boolean {
  return manager.startsWith('crossplane') && !manager.includes('provider');
}

/** True if `kubectl apply`, `xfam apply` or a ProviderFamily has written the package. */
function hasDeclarationMark(pkg: Package): boolean {
  const labels = [MEMBER_LABEL, APPLY_SET_LABEL];
  return annotationOf(pkg, LAST_APPLIED) !== undefined || labels.some((label) => labelOf(pkg, label) !== undefined);
}
