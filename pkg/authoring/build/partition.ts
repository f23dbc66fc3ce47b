// Assigns a provider's CRDs to the members of a family.
import { rootGroups, serviceOfGroup, twinResolver, type GroupedKind } from '../../format/family/groups.ts';
import { CONFIG } from '../../format/family/template.ts';
import { closest } from '../../format/manifests/problems.ts';
import { groupBy } from '../../util/collections.ts';
import { UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import type { SplitRules } from '../source/spec.ts';

export interface CrdIdentity extends GroupedKind {
  readonly name: string;
  readonly plural: string;
}

export interface PartitionMember<Crd> {
  readonly service: string;
  readonly crds: readonly Crd[];
  /** The members that it depends on. */
  readonly dependsOn: readonly string[];
}

export interface Partition<Crd> {
  /** The members to publish, each after its dependencies, so the config provider is first. */
  readonly members: readonly PartitionMember<Crd>[];
  readonly leftOut: readonly PartitionMember<Crd>[];
}

type PlainGroup = ReturnType<typeof twinResolver>;
type CrdsByService<Crd> = Map<string, Crd[]>;

const coreOf = (service: string) => `${service}-core`;

/**
 * Assigns every CRD to exactly one member, and separates the members that the rules publish from those that they leave
 * out. The order of `crds` makes no difference.
 */
export function partition<Crd extends CrdIdentity>(crds: readonly Crd[], rules: SplitRules): Partition<Crd> {
  const sorted = crds.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const plainGroup = twinResolver(crds);
  const byService = groupByService(sorted, rules.merge ?? {}, plainGroup);
  const withCore = Object.entries(rules.cores ?? {}).map(([service, kinds]) =>
    splitCore(byService, service, kinds, plainGroup),
  );
  const kept = selectServices([...byService.keys()], withCore, rules);

  const rank = (service: string) => (service === CONFIG ? 0 : withCore.map(coreOf).includes(service) ? 1 : 2);
  const all = [...byService.keys()]
    .sort()
    .sort((a, b) => rank(a) - rank(b))
    .map((service) => ({
      service,
      crds: byService.get(service) ?? [],
      dependsOn: service === CONFIG ? [] : [CONFIG, ...(withCore.includes(service) ? [coreOf(service)] : [])],
    }));
  return {
    members: all.filter(({ service }) => kept.has(service)),
    leftOut: all.filter(({ service }) => !kept.has(service)),
  };
}

/** Groups CRDs by service: by the merge rules, or else by their API group. */
function groupByService<Crd extends CrdIdentity>(
  crds: readonly Crd[],
  merge: NonNullable<SplitRules['merge']>,
  plainGroup: PlainGroup,
): CrdsByService<Crd> {
  const roots = rootGroups(crds);
  const groups = [...new Set(crds.map(({ group }) => plainGroup(group)))];
  const defaults = new Map(groups.map((group) => [group, serviceOfGroup(group, roots)]));
  const merged = mergedGroups(defaults, merge, plainGroup);
  refuseAccidentalMerges(
    [...defaults].filter(([group]) => !merged.has(group)),
    roots,
  );

  const serviceOf = ({ group }: Crd) => merged.get(plainGroup(group)) ?? serviceOfGroup(plainGroup(group), roots);
  return new Map([[CONFIG, []], ...groupBy(crds, serviceOf)]);
}

/** Maps each API group that a merge rule matches to that rule's service. */
function mergedGroups(
  defaults: ReadonlyMap<string, string>,
  merge: NonNullable<SplitRules['merge']>,
  plainGroup: PlainGroup,
): Map<string, string> {
  const merged = new Map<string, string>();
  for (const [service, patterns] of Object.entries(merge)) {
    if (!/^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/.test(service)) {
      throw new UserError(`"${service}" cannot name a service. Use lower-case letters, digits and hyphens.`);
    }
    const rule = `The rule that merges into ${service}`;
    for (const [group, from] of matching([...defaults], patterns.map(plainGroup), (names) => names, rule)) {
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

/** Throws if two API groups would get the same service name although no merge rule says so. */
function refuseAccidentalMerges(unmerged: readonly (readonly [string, string])[], roots: readonly string[]): void {
  const groupOf = new Map([[CONFIG, 'the config provider']]);
  for (const [group, service] of unmerged.filter(([group]) => !roots.includes(group))) {
    const other = groupOf.get(service);
    if (other) {
      throw new UserError(
        `${other} and ${group} would both be called "${service}". Name it with a merge rule, such as --merge NAME=${group}.`,
      );
    }
    groupOf.set(service, group);
  }
}

/**
 * Moves the CRDs that `kinds` match from `service` to a new member `<service>-core`, in `byService`. Returns `service`.
 */
function splitCore<Crd extends CrdIdentity>(
  byService: CrdsByService<Crd>,
  service: string,
  kinds: readonly string[],
  plainGroup: PlainGroup,
): string {
  const rule = `The rule for ${coreOf(service)}`;
  const services = [...byService.keys()].filter((name) => name !== CONFIG);
  const whole = services.includes(service) ? byService.get(service) : undefined;
  if (!whole) throw new UserError(`${rule} names no service. ${suggestName(service, services)}`);
  if (byService.has(coreOf(service))) throw new UserError(`${rule} would replace the service of that name.`);

  const namesOf = ({ kind, plural, group }: Crd) => [plural, kind, `${plural}.${plainGroup(group)}`];
  const core = matching(whole, kinds.map(plainGroup), namesOf, rule);
  const rest = whole.filter((crd) => !core.includes(crd));
  if (rest.length === 0) throw new UserError(`${rule} leaves nothing in ${service}. Name fewer kinds.`);
  byService.set(coreOf(service), core).set(service, rest);
  return service;
}

/**
 * The members to publish under the rules `services` and `exclude`. A service's core is published whenever the service
 * is.
 */
function selectServices(all: readonly string[], withCore: readonly string[], rules: SplitRules): Set<string> {
  const named = (patterns: readonly string[], rule: string) => matching(all, patterns, (name) => [name], rule);
  const cores = withCore.map(coreOf);
  const asked = rules.services ? named(rules.services, 'The list of services') : all.filter((s) => !cores.includes(s));
  const excluded = named(rules.exclude ?? [], 'The rule that leaves services out');
  if (rules.exclude?.includes(CONFIG)) throw new UserError('The config provider cannot be left out: all need it.');

  const kept = new Set([CONFIG, ...asked.filter((service) => !excluded.includes(service))]);
  for (const service of withCore.filter((name) => kept.has(name))) {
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

/**
 * The items whose names match any of `patterns`. Throws for a pattern that matches nothing, which is usually misspelt.
 */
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
      throw new UserError(
        `${rule} has "${pattern}", which matches nothing. ${suggestName(pattern, items.flatMap(namesOf))}`,
      );
    }
    for (const hit of hits) found.add(hit);
  }
  return items.filter((item) => found.has(item));
}

function suggestName(wanted: string, names: readonly string[]): string {
  const meant = closest(wanted, names);
  return meant ? `Did you mean "${meant}"?` : `There are ${listOf([...new Set(names)], 8) || 'none'}.`;
}
