// Chooses the fewest packages that together provide every needed kind.
import type { NeededKind } from '../../model/usage/needs.ts';
import { closure } from '../../util/collections.ts';

export interface PackageOption {
  /** The package's identity: its repository, after aliases and mirrors are resolved. */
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
 * Chooses packages, with their dependencies, that provide `needs`. Packages whose keys are in `kept` are always chosen.
 * Where there is a choice, prefers a set in which no kind is in two packages, then fewer packages, then fewer kinds.
 */
export function choosePackages<C extends PackageOption>(
  needs: readonly NeededKind[],
  candidates: readonly C[],
  kept: readonly string[],
): ServiceChoice<C> {
  const byKey = new Map(candidates.map((candidate) => [candidate.key, candidate]));
  const named = (keys: readonly string[]) => keys.flatMap((key) => byKey.get(key) ?? []);
  const withDependencies = (some: readonly C[]) => closure(some, ({ requires }) => named(requires));
  const holders = needs.map(({ id }) => candidates.filter(({ holds }) => holds.has(id)));
  const options = new Map(holders.filter((list) => list.length > 0).map((list) => [optionKeys(list).join(' '), list]));
  // Start with the kinds that only one package provides, which keeps the search small.
  const open = [...options.values()].sort((a, b) => a.length - b.length);

  let best: { chosen: Set<C>; cost: number[] } | undefined;
  const search = (chosen: Set<C>): void => {
    if (best?.cost[0] === 0 && chosen.size > best.chosen.size) return;
    const unmet = open.find((list) => !list.some((holder) => chosen.has(holder)));
    if (unmet) return unmet.forEach((holder) => search(withDependencies([...chosen, holder])));
    const cost = selectionCost(chosen);
    if (!best || isCheaper(cost, best.cost)) best = { chosen, cost };
  };
  search(withDependencies(named(kept)));

  const unmet = needs.filter((need, index) => !need.optional && holders[index]?.length === 0);
  return { layers: sortIntoLayers([...(best?.chosen ?? [])]), unmet };
}

function optionKeys(candidates: Iterable<PackageOption>): string[] {
  return [...candidates].map(({ key }) => key);
}

/** Returns [1 if a kind is in two packages, number of packages, number of kinds], to be compared in that order. */
function selectionCost(chosen: ReadonlySet<PackageOption>): number[] {
  const kinds = [...chosen].flatMap(({ holds }) => [...holds]);
  return [new Set(kinds).size === kinds.length ? 0 : 1, chosen.size, kinds.length];
}

/** Compares two results of `selectionCost` element by element. */
function isCheaper(a: readonly number[], b: readonly number[]): boolean {
  return (a.map((value, index) => value - (b[index] ?? 0)).find((difference) => difference !== 0) ?? 0) < 0;
}

/**
 * Groups packages so that each depends only on earlier layers. Packages in a dependency cycle share the last layer; the
 * solver rejects them later.
 */
function sortIntoLayers<C extends PackageOption>(chosen: readonly C[]): C[][] {
  if (chosen.length === 0) return [];
  const waiting = new Set(optionKeys(chosen));
  const ready = chosen.filter(({ requires }) => !requires.some((key) => waiting.has(key)));
  const layer = (ready.length > 0 ? ready : chosen).toSorted((a, b) => (a.key < b.key ? -1 : 1));
  return [layer, ...sortIntoLayers(chosen.filter((candidate) => !layer.includes(candidate)))];
}
