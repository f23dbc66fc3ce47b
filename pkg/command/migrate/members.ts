// Turns the chosen packages into Providers, and finds what stands in their way.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { MANAGED_LABEL, RUNTIME } from '../../../apis/metadata.ts';
import { type MigrationMember, WrittenPackage } from '../../../apis/migration.ts';
import { dependencyName, labelForm } from '../../../apis/names.ts';
import { isManual, keyOf, PROVIDERS, type Package } from '../../../apis/package.ts';
import { isActive } from '../../../apis/revision.ts';
import { parseReference } from '../../client/oci/reference.ts';
import { groupBy } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import { memberName } from '../../cluster/migration-journal.ts';
import type { ServicePackage } from './search.ts';
import { memberProvider, type Carried } from './settings.ts';
import type { MonolithState } from './survey.ts';

export interface PlannedMember {
  readonly servicePackage: ServicePackage;
  readonly member: MigrationMember;
}

/**
 * A dependency that is installed already, and takes nothing from the monolith, is no member. `earlier` are the
 * members of this same migration, when a service is added to it.
 */
export function planMembers(
  layers: readonly (readonly ServicePackage[])[],
  found: MonolithState,
  carried: Carried,
  earlier: readonly MigrationMember[],
): { planned: PlannedMember[]; problems: string[] } {
  const { state, identities, monolith } = found;
  const providers = state.list(PROVIDERS);
  const installed = groupBy(providers, ({ spec }) => identities.of(spec.package));
  const ofMonolith = new Set(found.crds.map(({ metadata }) => metadata.name));
  const required = new Set(layers.flat().flatMap(({ requires }) => requires));
  const taken = new Set(providers.map(({ metadata }) => metadata.name));
  const [planned, problems]: [PlannedMember[], string[]] = [[], []];

  for (const [layer, servicePackages] of layers.entries()) {
    for (const servicePackage of servicePackages) {
      const inherits = crdNamesOf(servicePackage).filter((name) => ofMonolith.has(name));
      const present = installed.get(servicePackage.key) ?? [];
      const known = earlier.find(({ provider }) => identities.of(provider.spec.package) === servicePackage.key);
      if (!known && present.length > 0 && inherits.length === 0) continue;
      if (present.includes(monolith))
        problems.push(`${servicePackage.reference} is the monolith, or a service depends on it.`);
      else if (!known) problems.push(...adoptionProblems(servicePackage, present, found));

      const name = present[0]?.metadata.name ?? freeName(servicePackage, required.has(servicePackage.key), taken);
      taken.add(name);
      const runs = servicePackage.content.meta.annotations[RUNTIME] !== 'none';
      const fresh = {
        provider: withManagerOf(found, memberProvider(name, servicePackage.reference, carried)),
        adopted: present.length > 0,
        runs,
      };
      const provider = !known && present[0] ? { ...fresh.provider, spec: present[0].spec } : fresh.provider;
      planned.push({
        servicePackage,
        member: { ...fresh, provider, ...known, service: servicePackage.service, layer, inherits },
      });
    }
  }
  return {
    planned,
    problems: [...problems, ...overlaps(planned), ...managerProblems(layers.flat(), found)],
  };
}

/** CRDs pass safely only between packages of one manager, so the members ask for xfam if it has the monolith. */
function withManagerOf({ state, monolith }: MonolithState, provider: WrittenPackage): WrittenPackage {
  if (!state.isHandedOver(keyOf(monolith))) return provider;
  return { ...provider, metadata: { ...provider.metadata, labels: { [MANAGED_LABEL]: 'true' } } };
}

/** A member of a family that xfam has would be xfam's too. */
function managerProblems(
  packages: readonly ServicePackage[],
  { state, identities, monolith }: MonolithState,
): string[] {
  if (!state.isCrossplanes(keyOf(monolith))) return [];
  const wanted = new Set(packages.map(({ key }) => key));
  const taken = state
    .list(PROVIDERS)
    .find((it) => wanted.has(identities.of(it.spec.package)) && state.isHandedOver(keyOf(it)));
  if (!taken) return [];
  const { name } = monolith.metadata;
  return [
    `xfam manages ${taken.metadata.name} and its family, and Crossplane ${name}. Label ${name} ${MANAGED_LABEL}=true first.`,
  ];
}

export function crdNamesOf({ content }: ServicePackage): string[] {
  return content.objects.flatMap(({ crd }) => crd?.name ?? []);
}

/**
 * A dependency gets the name that Crossplane would give it. Should Crossplane miss it in the Lock for a moment, its
 * attempt to install a second one then fails.
 */
export function freeName({ reference }: ServicePackage, isDependency: boolean, taken: ReadonlySet<string>): string {
  const { repository } = parseReference(reference);
  const long = dependencyName(repository);
  const names = isDependency ? [long] : [labelForm(repository.split('/').at(-1) ?? ''), long];
  return names.find((name) => !taken.has(name)) ?? unusedName(long.slice(0, 60), taken);
}

export function unusedName(stem: string, taken: ReadonlySet<string>): string {
  let name = stem;
  for (let number = 2; taken.has(name); number++) name = `${stem}-${number}`;
  return name;
}

/** A Provider that someone has staged already is taken as it is. */
function adoptionProblems(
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

function overlaps(planned: readonly PlannedMember[]): string[] {
  const claims = planned.flatMap(({ servicePackage, member }) =>
    crdNamesOf(servicePackage).map((crd) => ({ crd, by: memberName(member) })),
  );
  const shared = [...groupBy(claims, ({ crd }) => crd)].filter(([, all]) => all.length > 1);
  const byHolders = groupBy(shared, ([, all]) => listOf(all.map(({ by }) => by)));
  return [...byHolders].map(
    ([holders, crds]) =>
      `${holders} each hold ${listOf(
        crds.map(([crd]) => crd),
        3,
      )}, so they cannot run together.`,
  );
}
