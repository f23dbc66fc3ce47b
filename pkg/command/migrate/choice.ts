// Chooses the fewest packages that hold every needed kind.
import { closure } from '../../util/collections.ts';
import type { NeededKind } from '../../model/usage/needs.ts';

export interface PackageOption {
  /** Its identity. */
  readonly key: string;
  /** The names of its CRDs, and their `Kind.group`. */
  readonly holds: ReadonlySet<string>;
  /** The keys of its dependencies. */
  readonly requires: readonly string[];
}

export interface ServiceChoice<C extends PackageOption> {
  /** Each layer depends on earlier ones alone. */
  readonly layers: readonly (readonly C[])[];
  readonly unmet: readonly NeededKind[];
}

/**
 * `kept` are keys that are taken whatever they hold. Where packages overlap, sets in which no kind has two holders
 * come first, then those with fewer packages, then those with fewer kinds.
 */
export function choose<C extends PackageOption>(
  needs: readonly NeededKind[],
  candidates: readonly C[],
  kept: readonly string[],
): ServiceChoice<C> {
  const byKey = new Map(candidates.map((candidate) => [candidate.key, candidate]));
  const named = (keys: readonly string[]) => keys.flatMap((key) => byKey.get(key) ?? []);
  const withDependencies = (some: readonly C[]) => closure(some, ({ requires }) => named(requires));
  const holders = needs.map(({ id }) => candidates.filter(({ holds }) => holds.has(id)));
  const options = new Map(holders.filter((list) => list.length > 0).map((list) => [keysOf(list).join(' '), list]));
  // Kinds with one holder go first: they leave little to search for.
  const open = [...options.values()].sort((a, b) => a.length - b.length);

  let best: { chosen: Set<C>; cost: number[] } | undefined;
  const search = (chosen: Set<C>): void => {
    if (best?.cost[0] === 0 && chosen.size > best.chosen.size) return;
    const unmet = open.find((list) => !list.some((holder) => chosen.has(holder)));
    if (unmet) return unmet.forEach((holder) => search(withDependencies([...chosen, holder])));
    const cost = costOf(chosen);
    if (!best || isLower(cost, best.cost)) best = { chosen, cost };
  };
  search(withDependencies(named(kept)));

  const unmet = needs.filter((need, index) => !need.optional && holders[index]?.length === 0);
  return { layers: inLayers([...(best?.chosen ?? [])]), unmet };
}

function keysOf(candidates: Iterable<PackageOption>): string[] {
  return [...candidates].map(({ key }) => key);
}

function costOf(chosen: ReadonlySet<PackageOption>): number[] {
  const kinds = [...chosen].flatMap(({ holds }) => [...holds]);
  return [new Set(kinds).size === kinds.length ? 0 : 1, chosen.size, kinds.length];
}

function isLower(a: readonly number[], b: readonly number[]): boolean {
  return (a.map((value, index) => value - (b[index] ?? 0)).find((difference) => difference !== 0) ?? 0) < 0;
}

/** Packages in a cycle end up together in the last layer; the solver is what refuses them. */
function inLayers<C extends PackageOption>(chosen: readonly C[]): C[][] {
  if (chosen.length === 0) return [];
  const waiting = new Set(keysOf(chosen));
  const ready = chosen.filter(({ requires }) => !requires.some((key) => waiting.has(key)));
  const layer = (ready.length > 0 ? ready : chosen).toSorted((a, b) => (a.key < b.key ? -1 : 1));
  return [layer, ...inLayers(chosen.filter((candidate) => !layer.includes(candidate)))];
}
