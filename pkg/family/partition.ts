// Deals a provider's CRDs out to the members of a family.
import { closest } from '../manifests/problems.ts';
import { groupBy } from '../util/collections.ts';
import { UserError } from '../util/errors.ts';
import { listOf } from '../util/text.ts';
import { rootGroups, serviceOfGroup, withoutTwinMark, type GroupedKind } from './groups.ts';
import { CONFIG, type Rules } from './spec.ts';

export interface CrdIdentity extends GroupedKind {
  readonly name: string;
  readonly plural: string;
}

export interface Member<Crd> {
  readonly service: string;
  readonly crds: readonly Crd[];
  /** The members that it depends on. */
  readonly needs: readonly string[];
}

export interface Partition<Crd> {
  /** Each comes after those that it needs, so the config provider is first. */
  readonly members: readonly Member<Crd>[];
  readonly leftOut: readonly Member<Crd>[];
}

type Hands<Crd> = Map<string, Crd[]>;

const coreOf = (service: string) => `${service}-core`;

/** Every CRD is in exactly one member, kept or left out. The order of `crds` makes no difference. */
export function partition<Crd extends CrdIdentity>(crds: readonly Crd[], rules: Rules): Partition<Crd> {
  const sorted = crds.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const hands = dealByGroup(sorted, rules.merge ?? {});
  const carved = Object.entries(rules.cores ?? {}).map(([service, kinds]) => carveCore(hands, service, kinds));
  const kept = select([...hands.keys()], carved, rules);

  const rank = (service: string) => (service === CONFIG ? 0 : carved.map(coreOf).includes(service) ? 1 : 2);
  const all = [...hands.keys()]
    .sort()
    .sort((a, b) => rank(a) - rank(b))
    .map((service) => ({
      service,
      crds: hands.get(service) ?? [],
      needs: service === CONFIG ? [] : [CONFIG, ...(carved.includes(service) ? [coreOf(service)] : [])],
    }));
  return {
    members: all.filter(({ service }) => kept.has(service)),
    leftOut: all.filter(({ service }) => !kept.has(service)),
  };
}

function dealByGroup<Crd extends CrdIdentity>(crds: readonly Crd[], merge: NonNullable<Rules['merge']>): Hands<Crd> {
  const roots = rootGroups(crds);
  const groups = [...new Set(crds.map(({ group }) => withoutTwinMark(group)))];
  const natural = new Map(groups.map((group) => [group, serviceOfGroup(group, roots)]));
  const merged = mergedGroups(natural, merge);
  refuseAccidentalMerges(
    [...natural].filter(([group]) => !merged.has(group)),
    roots,
  );

  const serviceOf = ({ group }: Crd) => merged.get(withoutTwinMark(group)) ?? serviceOfGroup(group, roots);
  return new Map([[CONFIG, []], ...groupBy(crds, serviceOf)]);
}

/** Group to the service that a rule gives it to. */
function mergedGroups(natural: ReadonlyMap<string, string>, merge: NonNullable<Rules['merge']>): Map<string, string> {
  const merged = new Map<string, string>();
  for (const [service, patterns] of Object.entries(merge)) {
    if (!/^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/.test(service)) {
      throw new UserError(`"${service}" cannot name a service. Use lower-case letters, digits and hyphens.`);
    }
    const rule = `The rule that merges into ${service}`;
    for (const [group, from] of matching([...natural], patterns.map(withoutTwinMark), (names) => names, rule)) {
      const earlier = merged.get(group) ?? service;
      if (earlier !== service) {
        throw new UserError(`${group} is merged into both ${earlier} and ${service}. Take it out of one rule.`);
      }
      if (from === CONFIG && service !== CONFIG && group.split('.')[0] !== CONFIG) {
        throw new UserError(`${rule} takes ${group}, which every service needs from the config provider.`);
      }
      merged.set(group, service);
    }
  }
  return merged;
}

function refuseAccidentalMerges(unruled: readonly (readonly [string, string])[], roots: readonly string[]): void {
  const claimed = new Map([[CONFIG, 'the config provider']]);
  for (const [group, service] of unruled.filter(([group]) => !roots.includes(group))) {
    const rival = claimed.get(service);
    if (rival) {
      throw new UserError(
        `${rival} and ${group} would both be called "${service}". Name it with a merge rule, such as --merge NAME=${group}.`,
      );
    }
    claimed.set(service, group);
  }
}

function carveCore<Crd extends CrdIdentity>(hands: Hands<Crd>, service: string, kinds: readonly string[]): string {
  const rule = `The rule for ${coreOf(service)}`;
  const services = [...hands.keys()].filter((name) => name !== CONFIG);
  const whole = services.includes(service) ? hands.get(service) : undefined;
  if (!whole) throw new UserError(`${rule} names no service. ${hint(service, services)}`);
  if (hands.has(coreOf(service))) throw new UserError(`${rule} would replace the service of that name.`);

  const namesOf = ({ kind, plural, group }: Crd) => [plural, kind, `${plural}.${withoutTwinMark(group)}`];
  const core = matching(whole, kinds.map(withoutTwinMark), namesOf, rule);
  const rest = whole.filter((crd) => !core.includes(crd));
  if (rest.length === 0) throw new UserError(`${rule} leaves nothing in ${service}. Name fewer kinds.`);
  hands.set(coreOf(service), core).set(service, rest);
  return service;
}

/** A core goes where its service goes, unless it is asked for by itself. */
function select(all: readonly string[], carved: readonly string[], rules: Rules): Set<string> {
  const named = (patterns: readonly string[], rule: string) => matching(all, patterns, (name) => [name], rule);
  const cores = carved.map(coreOf);
  const asked = rules.services ? named(rules.services, 'The list of services') : all.filter((s) => !cores.includes(s));
  const excluded = named(rules.exclude ?? [], 'The rule that leaves services out');
  if (rules.exclude?.includes(CONFIG)) throw new UserError('The config provider cannot be left out: all need it.');

  const kept = new Set([CONFIG, ...asked.filter((service) => !excluded.includes(service))]);
  for (const service of carved.filter((name) => kept.has(name))) {
    if (excluded.includes(coreOf(service))) {
      throw new UserError(`${coreOf(service)} cannot be left out, because ${service} depends on it.`);
    }
    kept.add(coreOf(service));
  }
  if (kept.size === 1) {
    const cause = all.length === 1 ? 'every CRD belongs to the config provider' : 'the rules leave every service out';
    throw new UserError(`There is no service to publish: ${cause}.`);
  }
  return kept;
}

/** The items that any pattern names. A pattern that names nothing is a mistake, most often of spelling. */
function matching<T>(
  items: readonly T[],
  patterns: readonly string[],
  namesOf: (item: T) => readonly string[],
  rule: string,
): T[] {
  const found = new Set<T>();
  for (const pattern of patterns) {
    const parts = pattern.split(/\*+/).map((part) => part.replace(/\W/g, '\\$&'));
    const expression = new RegExp(`^${parts.join('.*')}$`, 'i');
    const hits = items.filter((item) => namesOf(item).some((name) => expression.test(name)));
    if (hits.length === 0) {
      throw new UserError(`${rule} has "${pattern}", which matches nothing. ${hint(pattern, items.flatMap(namesOf))}`);
    }
    for (const hit of hits) found.add(hit);
  }
  return items.filter((item) => found.has(item));
}

function hint(wanted: string, names: readonly string[]): string {
  const meant = closest(wanted, names);
  return meant ? `Did you mean "${meant}"?` : `There are ${listOf([...new Set(names)], 8) || 'none'}.`;
}
