// Builds the Provider manifests of the chosen packages, and finds conflicts with what is installed.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { MANAGED_LABEL, RUNTIME } from '../../../apis/metadata.ts';
import { type MigrationMember, WrittenPackage } from '../../../apis/migration.ts';
import { dependencyName, toDnsLabel } from '../../../apis/names.ts';
import { type Provider, isManual, keyOf, PROVIDERS, type Package } from '../../../apis/package.ts';
import { isActive } from '../../../apis/revision.ts';
import { parseReference } from '../../client/oci/reference.ts';
import { memberName } from '../../cluster/migration-journal.ts';
import { groupBy } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import type { ServicePackage } from './search.ts';
import { memberProvider, type MemberSettings } from './settings.ts';
import type { MonolithState } from './survey.ts';

export interface PlannedMember {
  readonly servicePackage: ServicePackage;
  readonly member: MigrationMember;
  /** `member.provider`, parsed. */
  readonly provider: Provider;
}

/**
 * Builds a member for each chosen package. An installed dependency that takes no CRD from the monolith is left out.
 * `earlier` are the members already recorded, when a service is added to a migration.
 */
export function planMembers(
  layers: readonly (readonly ServicePackage[])[],
  found: MonolithState,
  memberSettings: MemberSettings,
  earlier: readonly MigrationMember[],
): { planned: PlannedMember[]; problems: string[] } {
  const { state, monolith } = found;
  const { identities } = state;
  const providers = state.list(PROVIDERS);
  const installed = groupBy(providers, ({ spec }) => identities.of(spec.package));
  const ofMonolith = new Set(found.crds.map(({ metadata }) => metadata.name));
  const required = new Set(layers.flat().flatMap(({ requires }) => requires));
  const taken = new Set(providers.map(({ metadata }) => metadata.name));
  const [planned, problems]: [PlannedMember[], string[]] = [[], []];

  for (const [layer, servicePackages] of layers.entries()) {
    for (const servicePackage of servicePackages) {
      const inherits = packagedCrdNames(servicePackage).filter((name) => ofMonolith.has(name));
      const present = installed.get(servicePackage.key) ?? [];
      const known = earlier.find(({ provider }) => identities.of(provider.spec.package) === servicePackage.key);
      if (!known && present.length > 0 && inherits.length === 0) continue;
      if (present.includes(monolith))
        problems.push(`${servicePackage.reference} is the monolith, or a service depends on it.`);
      else if (!known) problems.push(...checkExistingProvider(servicePackage, present, found));

      const name =
        present[0]?.metadata.name ?? chooseProviderName(servicePackage, required.has(servicePackage.key), taken);
      taken.add(name);
      const runs = servicePackage.content.meta.annotations[RUNTIME] !== 'none';
      const built = withMonolithManager(found, memberProvider(name, servicePackage.reference, memberSettings));
      const provider = known?.provider ?? { ...built, spec: present[0]?.spec ?? built.spec };
      const { service } = servicePackage;
      const member = { provider, adopted: present.length > 0, runs, ...known, service, layer, inherits };
      planned.push({ servicePackage, member, provider: PROVIDERS.parse(provider) });
    }
  }
  return {
    planned,
    problems: [...problems, ...checkNoSharedCrds(planned), ...checkSameManager(layers.flat(), found)],
  };
}

/** Labels a member as managed by xfam if the monolith is. CRDs move safely only between packages of one manager. */
function withMonolithManager({ state, monolith }: MonolithState, provider: WrittenPackage): WrittenPackage {
  if (!state.isHandedOver(keyOf(monolith))) return provider;
  return { ...provider, metadata: { ...provider.metadata, labels: { [MANAGED_LABEL]: 'true' } } };
}

/** Reports a conflict if Crossplane manages the monolith while xfam manages a Provider of the family. */
function checkSameManager(packages: readonly ServicePackage[], { state, monolith }: MonolithState): string[] {
  if (state.managerOf(keyOf(monolith)) === 'xfam') return [];
  const wanted = new Set(packages.map(({ key }) => key));
  const taken = state
    .list(PROVIDERS)
    .find((it) => wanted.has(state.identities.of(it.spec.package)) && state.isHandedOver(keyOf(it)));
  if (!taken) return [];
  const { name } = monolith.metadata;
  return [
    `xfam manages ${taken.metadata.name} and its family, and Crossplane ${name}. Label ${name} ${MANAGED_LABEL}=true first.`,
  ];
}

export function packagedCrdNames({ content }: ServicePackage): string[] {
  return content.objects.flatMap(({ crd }) => crd?.name ?? []);
}

/**
 * Chooses an unused name for a member. A dependency gets the name that Crossplane would give it, so that if Crossplane
 * briefly misses it in the Lock, Crossplane's attempt to install a duplicate fails on the name.
 */
export function chooseProviderName(
  { reference }: ServicePackage,
  isDependency: boolean,
  taken: ReadonlySet<string>,
): string {
  const { repository } = parseReference(reference);
  const long = dependencyName(repository);
  const names = isDependency ? [long] : [toDnsLabel(repository.split('/').at(-1) ?? ''), long];
  return names.find((name) => !taken.has(name)) ?? unusedName(long.slice(0, 60), taken);
}

/** Returns `stem`, or the first of `stem-2`, `stem-3` and so on that is not taken. */
export function unusedName(stem: string, taken: ReadonlySet<string>): string {
  let name = stem;
  for (let number = 2; taken.has(name); number++) name = `${stem}-${number}`;
  return name;
}

/**
 * Checks that an existing Provider of this package can be used as the member: it must be the only one, at the same
 * version, and staged.
 */
function checkExistingProvider(
  { reference }: ServicePackage,
  present: readonly Package[],
  { state }: MonolithState,
): string[] {
  const [pkg, second] = present;
  if (!pkg) return [];
  const { name } = pkg.metadata;
  if (second) return [`${name} and ${second.metadata.name} install the same package. Run xfam doctor --fix.`];
  if (isDeleting(pkg)) return [`${name} is being deleted. Wait until it is gone.`];
  if (pkg.spec.package !== reference)
    return [`${name} installs ${pkg.spec.package}, not ${reference}. Change or delete it.`];
  const competes = !isManual(pkg) || state.revisionsOf(keyOf(pkg)).some(isActive);
  const remedy = 'Set its revisionActivationPolicy to Manual, and then the desiredState of its revision to "".';
  return competes ? [`${name} is active, and competes with the monolith for its CRDs. ${remedy}`] : [];
}

/** Reports members that contain the same CRD. */
function checkNoSharedCrds(planned: readonly PlannedMember[]): string[] {
  const claims = planned.flatMap(({ servicePackage, member }) =>
    packagedCrdNames(servicePackage).map((crd) => ({ crd, by: memberName(member) })),
  );
  const shared = [...groupBy(claims, ({ crd }) => crd)].filter(([, all]) => all.length > 1);
  const byHolders = groupBy(shared, ([, all]) => listOf(all.map(({ by }) => by)));
  return [...byHolders].map(([holders, crds]) => {
    const names = crds.map(([crd]) => crd);
    return `${holders} each hold ${listOf(names, 3)}, so they cannot run together.`;
  });
}
