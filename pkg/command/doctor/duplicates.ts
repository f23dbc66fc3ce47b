// Providers that install the same package, or the same family's config provider from two publishers.
import { isDeleting, namesOf, ownersOf, referenceTo } from '../../../apis/kubernetes.ts';
import { FAMILY_LABEL, hasProtectionFinalizer, labelOf } from '../../../apis/metadata.ts';
import { keyOf, providerKey, type Package } from '../../../apis/package.ts';
import { isActive } from '../../../apis/revision.ts';
import { sourceOf } from '../../client/oci/reference.ts';
import { crdsDeletedWithPackage } from '../../model/lifecycle/removal.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { packageOrigin } from '../../model/state/dependents.ts';
import { groupBy } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import type { Diagnosis, Repair } from './diagnosis.ts';

export function duplicateFindings(state: ClusterState): Diagnosis[] {
  const known = state.identities;
  const providers = state.packages.filter((pkg) => pkg.kind === 'Provider' && !isDeleting(pkg));
  const familyOf = (pkg: Package) => labelOf(state.currentRevision(keyOf(pkg)), FAMILY_LABEL);
  // A family's config provider is in a repository with the same name as the family.
  const isConfig = (pkg: Package) => sourceOf(pkg.spec.package).split('/').at(-1) === familyOf(pkg);
  const same = [...groupBy(providers, ({ spec }) => known.of(spec.package)).values()];
  const distinct = same.flatMap((duplicates) => duplicates.find(isConfig) ?? []);
  return [
    ...same
      .filter((duplicates) => duplicates.length > 1)
      .map((duplicates) => samePackageFinding(state, duplicates, duplicates.some(isConfig))),
    ...[...groupBy(distinct, familyOf)].flatMap(([family = '', others]) =>
      others.length > 1 ? [twoPublishersFinding(family, others)] : [],
    ),
  ];
}

/**
 * Reports Providers that install one package. Offers a repair if one came as a dependency and another can replace it.
 */
function samePackageFinding(state: ClusterState, duplicates: readonly Package[], isConfig: boolean): Diagnosis {
  const common = {
    code: isConfig ? 'DuplicateConfigProvider' : 'DuplicatePackage',
    severity: 'problem',
    subject: namesOf(duplicates).sort().join(', '),
    packages: duplicates.map(keyOf),
    summary: `${listNames(duplicates)} install the same ${isConfig ? 'config provider' : 'package'}.`,
  } as const;
  const extra = duplicates.find((pkg) => packageOrigin(pkg, state) === 'dependency');
  const kept = duplicates.find((pkg) => extra && pkg !== extra && canReplace(pkg, extra));
  const repair = extra && kept && planDuplicateRemoval(state, extra, kept);
  if (!extra || !kept || !repair) {
    const spare = duplicates.findLast(
      (pkg) => crdsDeletedWithPackage(providerKey(pkg.metadata.name), state).length === 0,
    );
    const remedy = spare
      ? `Keep one. Deleting ${spare.metadata.name} loses nothing: it is the last owner of no CRD.`
      : 'Keep one. Each is the last owner of some CRD, so stage the one to keep as Manual before you delete the other.';
    return { ...common, cause: 'Each was declared, and only one can control its CRDs.', remedy };
  }
  const staged = !state.revisionsOf(keyOf(kept)).some(isActive);
  return {
    ...common,
    cause: `${extra.metadata.name} was installed as a dependency, before ${kept.metadata.name} was in the Lock.`,
    remedy: `Make ${kept.metadata.name}${staged ? ', which stays staged,' : ''} an owner of the CRDs, then delete ${extra.metadata.name}.`,
    repair,
  };
}

/**
 * True if `kept` satisfies the dependency that `extra` was installed for. Crossplane ignores PackageAliases, so there
 * both must have the same repository.
 */
function canReplace(kept: Package, extra: Package): boolean {
  return hasProtectionFinalizer(extra) || sourceOf(kept.spec.package) === sourceOf(extra.spec.package);
}

/** Builds the repair that makes `kept` an owner of the CRDs that only `extra` owns, and then deletes `extra`. */
function planDuplicateRemoval(state: ClusterState, extra: Package, kept: Package): Repair | undefined {
  const revision = state.currentRevision(keyOf(kept));
  if (!revision || isDeleting(revision)) return undefined;
  const patches = crdsDeletedWithPackage(providerKey(extra.metadata.name), state).flatMap((crd) =>
    // If a ManagedResourceDefinition owns the CRD, the package must own that definition instead.
    state
      .withMrd(crd)
      .slice(-1)
      .map((object) => {
        const others = ownersOf(object).filter(({ uid }) => uid !== kept.metadata.uid);
        return {
          object,
          patch: { metadata: { ownerReferences: [...others, referenceTo(kept, false), referenceTo(revision)] } },
        };
      }),
  );
  return { patches, deleteProvider: extra.metadata.name };
}

function twoPublishersFinding(family: string, others: readonly Package[]): Diagnosis {
  return {
    code: 'DuplicateConfigProvider',
    severity: 'problem',
    subject: family,
    packages: others.map(keyOf),
    summary: `${listNames(others)} are each a config provider of ${family}.`,
    cause: `Services depend on ${listOf(others.map(({ spec }) => sourceOf(spec.package)))}, and only one of those can control the ProviderConfig CRDs.`,
    remedy: 'Take all services from one publisher. Under xfam, a PackageAlias can declare the two to be one.',
  };
}

function listNames(packages: readonly Package[]): string {
  return listOf(namesOf(packages));
}
