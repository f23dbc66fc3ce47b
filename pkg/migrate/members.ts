// Turns the chosen packages into Providers, and finds what stands in their way.
import { isDeleting } from '../../apis/kubernetes.ts';
import { RUNTIME } from '../../apis/marks.ts';
import type { Member } from '../../apis/migration.ts';
import { dependencyName, labelForm } from '../../apis/names.ts';
import { keyOf, type Package } from '../../apis/package.ts';
import { isActive } from '../../apis/revision.ts';
import { providerKey } from '../cluster/scene.ts';
import { rivalOf } from '../crd/ownership.ts';
import { packageProblem } from '../lifecycle/admission.ts';
import { isManual } from '../lifecycle/revisions.ts';
import { parseReference } from '../oci/reference.ts';
import { groupBy } from '../util/collections.ts';
import { listOf } from '../util/text.ts';
import { memberName } from './journal.ts';
import type { Heir } from './search.ts';
import { memberProvider, type Carried } from './settings.ts';
import type { Survey } from './survey.ts';

export interface Recruit {
  readonly heir: Heir;
  readonly member: Member;
}

/**
 * A dependency that is installed already, and takes nothing from the monolith, is no member. `earlier` are the
 * members of this same migration, when a service is added to it.
 */
export function recruit(
  layers: readonly (readonly Heir[])[],
  found: Survey,
  carried: Carried,
  earlier: readonly Member[],
): { recruits: Recruit[]; problems: string[] } {
  const { scene, identities, monolith } = found;
  const providers = scene.packages.filter(({ kind }) => kind === 'Provider');
  const installed = groupBy(providers, ({ spec }) => identities.of(spec.package));
  const ofMonolith = new Set(found.crds.map(({ metadata }) => metadata.name));
  const required = new Set(layers.flat().flatMap(({ requires }) => requires));
  const taken = new Set(providers.map(({ metadata }) => metadata.name));
  const [recruits, problems]: [Recruit[], string[]] = [[], []];

  for (const [layer, heirs] of layers.entries()) {
    for (const heir of heirs) {
      const inherits = crdNamesOf(heir).filter((name) => ofMonolith.has(name));
      const present = installed.get(heir.key) ?? [];
      const known = earlier.find(({ provider }) => identities.of(provider.spec.package) === heir.key);
      if (!known && present.length > 0 && inherits.length === 0) continue;
      if (present.includes(monolith)) problems.push(`${heir.reference} is the monolith, or a service depends on it.`);
      else if (!known) problems.push(...adoptionProblems(heir, present, found));

      const name = present[0]?.metadata.name ?? freeName(heir, required.has(heir.key), taken);
      taken.add(name);
      const runs = heir.content.meta.annotations[RUNTIME] !== 'none';
      const fresh = { provider: memberProvider(name, heir.reference, carried), adopted: present.length > 0, runs };
      const provider = !known && present[0] ? { ...fresh.provider, spec: present[0].spec } : fresh.provider;
      recruits.push({ heir, member: { ...fresh, provider, ...known, service: heir.service, layer, inherits } });
    }
  }
  return {
    recruits,
    problems: [...problems, ...overlaps(recruits), ...recruits.flatMap((one) => obstacles(one, found))],
  };
}

export function crdNamesOf({ content }: Heir): string[] {
  return content.objects.flatMap(({ crd }) => crd?.name ?? []);
}

/**
 * A dependency gets the name that Crossplane would give it. Should Crossplane miss it in the Lock for a moment, its
 * attempt to install a second one then fails.
 */
export function freeName({ reference }: Heir, isDependency: boolean, taken: ReadonlySet<string>): string {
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
function adoptionProblems({ reference }: Heir, present: readonly Package[], { scene }: Survey): string[] {
  const [pkg, second] = present;
  if (!pkg) return [];
  const { name } = pkg.metadata;
  if (second) return [`${name} and ${second.metadata.name} install the same package. Run xfam doctor --fix.`];
  if (isDeleting(pkg)) return [`${name} is being deleted. Wait until it is gone.`];
  if (pkg.spec.package !== reference)
    return [`${name} installs ${pkg.spec.package}, not ${reference}. Change or delete it.`];
  const competes = !isManual(pkg) || scene.revisionsOf(keyOf(pkg)).some(isActive);
  const remedy = 'Set its revisionActivationPolicy to Manual, and then the desiredState of its revision to "".';
  return competes ? [`${name} is active, and competes with the monolith for its CRDs. ${remedy}`] : [];
}

function overlaps(recruits: readonly Recruit[]): string[] {
  const claims = recruits.flatMap(({ heir, member }) =>
    crdNamesOf(heir).map((crd) => ({ crd, by: memberName(member) })),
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

function obstacles({ heir, member }: Recruit, { scene, monolith }: Survey): string[] {
  const name = memberName(member);
  const invalid = packageProblem('Provider', heir.content);
  const crds = crdNamesOf(heir).flatMap((crd) => scene.crd(crd) ?? []);
  return [
    ...(invalid ? [`${heir.reference} cannot be installed: ${invalid}.`] : []),
    ...crds.filter(isDeleting).map(({ metadata }) => `${metadata.name} is being deleted. Run xfam doctor.`),
    ...crds.flatMap((crd) => {
      const rival = rivalOf(crd, providerKey(name), scene);
      if (!rival || rival.packageKey === keyOf(monolith)) return [];
      return [`${name} needs ${crd.metadata.name}, which ${rival.controller.kind} ${rival.controller.name} controls.`];
    }),
  ];
}
