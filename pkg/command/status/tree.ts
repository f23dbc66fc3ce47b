// Arranges the packages of one family so that each stands under a package that it needs.
import { componentsOf } from '../../model/solver/graph.ts';
import { groupBy } from '../../util/collections.ts';
import type { PackageEntry } from '../../model/report/packages.ts';

export interface TreeLine {
  /** The branches to its left. */
  readonly prefix: string;
  readonly entry: PackageEntry;
}

/** Every package appears once: under the deepest of its dependencies here, which breaks cycles too. */
export function treeOf(entries: readonly PackageEntry[]): TreeLine[] {
  const byKey = new Map(entries.map((entry) => [entry.key, entry]));
  const needed = ({ dependencies }: PackageEntry) => dependencies.flatMap(({ key = '' }) => byKey.get(key) ?? []);
  const depths = new Map<PackageEntry, number>();
  const parents = new Map<PackageEntry, PackageEntry | undefined>();
  for (const entry of componentsOf(entries, needed).flat()) {
    const depthOf = (other: PackageEntry | undefined) => (other && depths.get(other)) ?? 0;
    const [parent] = needed(entry)
      .filter((other) => depths.has(other))
      .sort((a, b) => depthOf(b) - depthOf(a));
    parents.set(entry, parent);
    depths.set(entry, depthOf(parent) + 1);
  }
  const children = groupBy(entries, (entry) => parents.get(entry));
  const below = (parent: PackageEntry | undefined, indent: string): TreeLine[] =>
    (children.get(parent) ?? []).flatMap((entry, at, siblings) => {
      const last = at === siblings.length - 1;
      return [{ prefix: indent + (last ? '└─ ' : '├─ '), entry }, ...below(entry, indent + (last ? '   ' : '│  '))];
    });
  return below(undefined, '');
}
