// Groups packages into the rows of `xfam outdated`. The members of a family are upgraded together, so they share a row.
import { FAMILIES, type ProviderFamily } from '../../../apis/family.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { FAMILY_LABEL, labelOf } from '../../../apis/metadata.ts';
import { keyOf, type Package, type PackageKind, pullSecretNames } from '../../../apis/package.ts';
import { sourceOf } from '../../client/oci/reference.ts';
import type { PackageSource } from '../../format/xpkg/content.ts';
import { isMemberOf, serviceRepository } from '../../model/solver/members.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { dependencyGraph, owningFamily } from '../../model/state/dependents.ts';
import { groupBy } from '../../util/collections.ts';
import { mapParallel } from '../../util/parallel.ts';

export const LOOKUPS_AT_ONCE = 6;

/** Packages that get a new version together. */
export interface UpgradeGroup {
  readonly name: string;
  /** `Family` stands for several Providers that have the same family label and publisher, and no ProviderFamily. */
  readonly kind: PackageKind | 'ProviderFamily' | 'Family';
  readonly family?: ProviderFamily;
  /** Empty for a ProviderFamily that was read from a file. */
  readonly packages: readonly Package[];
  /** The repositories in which a version must exist. */
  readonly repositories: readonly string[];
  /** A ProviderFamily's spec.version, and the constraints of the packages outside the group that depend on it. */
  readonly constraints: readonly string[];
  readonly pullSecrets: readonly string[];
}

/** One group for each ProviderFamily, each family of plain Providers and each other package, sorted by name. */
export async function findUpgradeGroups(state: ClusterState, source: PackageSource): Promise<UpgradeGroup[]> {
  const { dependentsOf } = dependencyGraph(state);
  const { publisherOf } = state.identities;
  const outsideConstraints = (packages: readonly Package[]) =>
    packages
      .flatMap(dependentsOf)
      .filter(({ dependentKey }) => !packages.some((pkg) => keyOf(pkg) === dependentKey))
      .map(({ constraint }) => constraint);
  const installed = state.packages.filter((pkg) => !isDeleting(pkg));

  const families = state.list(FAMILIES).map((family): UpgradeGroup => {
    const packages = installed.filter((pkg) => pkg.kind === 'Provider' && isMemberOf(pkg, family));
    return {
      name: family.metadata.name,
      kind: 'ProviderFamily',
      family,
      packages,
      repositories: family.spec.services.map((service) => serviceRepository(family, service)),
      constraints: [...new Set([family.spec.version, ...outsideConstraints(packages)])],
      pullSecrets: family.spec.packagePullSecrets?.map(({ name }) => name) ?? packages.flatMap(pullSecretNames),
    };
  });

  const plain = installed.filter((pkg) => !owningFamily(pkg, state));
  const labelled = await mapParallel(plain, LOOKUPS_AT_ONCE, async (pkg) => ({
    pkg,
    label: await readFamilyLabel(pkg, state, source),
  }));
  const byFamily = groupBy(labelled, ({ pkg, label }) =>
    label ? `${label} ${publisherOf(pkg.spec.package)}` : keyOf(pkg),
  );
  const others = [...byFamily.values()].flatMap(([first, ...rest]): UpgradeGroup[] => {
    if (!first) return [];
    const packages = [first, ...rest].map(({ pkg }) => pkg);
    const identity =
      rest.length > 0
        ? { name: first.label ?? '', kind: 'Family' as const }
        : { name: first.pkg.metadata.name, kind: first.pkg.kind };
    return [
      {
        ...identity,
        packages,
        repositories: [...new Set(packages.map(({ spec }) => sourceOf(spec.package)))],
        constraints: [...new Set(outsideConstraints(packages))],
        pullSecrets: [...new Set(packages.flatMap(pullSecretNames))],
      },
    ];
  });
  return [...families, ...others].sort((a, b) => a.name.localeCompare(b.name));
}

/** A Provider's family label, from its revision or, if it has none, from the registry. */
async function readFamilyLabel(pkg: Package, state: ClusterState, source: PackageSource): Promise<string | undefined> {
  if (pkg.kind !== 'Provider') return undefined;
  const revision = state.currentRevision(keyOf(pkg));
  if (revision) return labelOf(revision, FAMILY_LABEL);
  // A package that cannot be read gets a row of its own, which reports the cause.
  const found = await source.meta(pkg.spec.package, { pullSecrets: pullSecretNames(pkg) }).catch(() => undefined);
  return found?.meta.labels[FAMILY_LABEL];
}
