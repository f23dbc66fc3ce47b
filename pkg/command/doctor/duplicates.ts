// Providers that install the same package, or the same family's config provider from two publishers.
import { isDeleting, namesOf, ownersOf, referenceTo } from '../../../apis/kubernetes.ts';
import { annotationOf, FAMILY_LABEL, isProtected, labelOf, LAST_APPLIED } from '../../../apis/metadata.ts';
import { dependencyName } from '../../../apis/names.ts';
import { keyOf, providerKey, type Package } from '../../../apis/package.ts';
import { isActive } from '../../../apis/revision.ts';
import { gitOpsOwnersOf } from '../../cluster/deployers.ts';
import { crdsGoingWith } from '../../model/lifecycle/removal.ts';
import { sourceOf, tryParseReference } from '../../client/oci/reference.ts';
import { isAutomatic } from '../../model/solver/installations.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import type { Diagnosis, Repair } from './diagnosis.ts';

export function duplicateFindings(state: ClusterState): Diagnosis[] {
  const known = state.identities;
  const providers = state.packages.filter((pkg) => pkg.kind === 'Provider' && !isDeleting(pkg));
  const familyOf = (pkg: Package) => labelOf(state.currentRevision(keyOf(pkg)), FAMILY_LABEL);
  // A config provider's repository bears the name of its family.
  const isConfig = (pkg: Package) => sourceOf(pkg.spec.package).split('/').at(-1) === familyOf(pkg);
  const same = [...groupBy(providers, ({ spec }) => known.of(spec.package)).values()];
  const distinct = same.flatMap((twins) => twins.find(isConfig) ?? []);
  return [
    ...same.filter((twins) => twins.length > 1).map((twins) => samePackage(state, twins, twins.some(isConfig))),
    ...[...groupBy(distinct, familyOf)].flatMap(([family = '', others]) =>
      others.length > 1 ? [twoPublishers(family, others)] : [],
    ),
  ];
}

function samePackage(state: ClusterState, twins: readonly Package[], isConfig: boolean): Diagnosis {
  const common = {
    code: isConfig ? 'DuplicateConfigProvider' : 'DuplicatePackage',
    severity: 'problem',
    packages: twins.map(keyOf),
    summary: `${listed(twins)} install the same ${isConfig ? 'config provider' : 'package'}.`,
  } as const;
  const extra = twins.find(cameAsDependency);
  const kept = twins.find((pkg) => extra && pkg !== extra && canReplace(pkg, extra));
  const repair = extra && kept && handOver(state, extra, kept);
  if (!extra || !kept || !repair) {
    const spare = twins.findLast((pkg) => crdsGoingWith(providerKey(pkg.metadata.name), state).length === 0);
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

/** Crossplane marks a dependency by nothing but its name. */
function cameAsDependency(pkg: Package): boolean {
  const named = pkg.metadata.name === dependencyName(tryParseReference(pkg.spec.package)?.repository ?? '');
  const applied = annotationOf(pkg, LAST_APPLIED) !== undefined;
  return isAutomatic(pkg) || (named && !applied && gitOpsOwnersOf(pkg).length === 0);
}

/** Crossplane knows no aliases: it would install the dependency again under its own spelling. */
function canReplace(kept: Package, extra: Package): boolean {
  return isProtected(extra) || sourceOf(kept.spec.package) === sourceOf(extra.spec.package);
}

function handOver(state: ClusterState, extra: Package, kept: Package): Repair | undefined {
  const revision = state.currentRevision(keyOf(kept));
  if (!revision || isDeleting(revision)) return undefined;
  const patches = crdsGoingWith(providerKey(extra.metadata.name), state).flatMap((crd) =>
    // Where an MRD owns the CRD, the package's place is on the MRD.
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

function twoPublishers(family: string, others: readonly Package[]): Diagnosis {
  return {
    code: 'DuplicateConfigProvider',
    severity: 'problem',
    packages: others.map(keyOf),
    summary: `${listed(others)} are each a config provider of ${family}.`,
    cause: `Services depend on ${listOf(others.map(({ spec }) => sourceOf(spec.package)))}, and only one of those can control the ProviderConfig CRDs.`,
    remedy: 'Take all services from one publisher. Under xfam, a PackageAlias can declare the two to be one.',
  };
}

function listed(packages: readonly Package[]): string {
  return listOf(namesOf(packages));
}
