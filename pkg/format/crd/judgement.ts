// Counts the stored objects that each change to a CRD affects, keeping only the first few names.
import type { KubeObject } from '../../../apis/kubernetes.ts';
import type { CrdChange } from './changes.ts';

export interface Touched {
  readonly count: number;
  /** The first few, as `name` or `namespace/name`. */
  readonly names: readonly string[];
}

/** A change as plain data, with the stored objects that it touches if they were looked at. */
export interface JudgedChange extends Omit<CrdChange, 'probes'> {
  readonly touched?: Touched;
}

/** The affected objects for each change, from one list of the objects in one API version. */
export type Tally = ReadonlyMap<CrdChange, Touched>;

const NAMES_KEPT = 3;
const NONE: Touched = { count: 0, names: [] };

/** The API versions in which objects must be read to judge `changes`. */
export function versionsToRead(changes: readonly CrdChange[]): string[] {
  return [...new Set(changes.flatMap(({ probes }) => [...probes.keys()]))];
}

/** Adds the affected objects of one page, read in `version`, to the tally of the earlier pages. */
export function tallyPage(
  changes: readonly CrdChange[],
  version: string,
  page: readonly KubeObject[],
  earlier: Tally = new Map(),
): Tally {
  const result = new Map(earlier);
  for (const change of changes) {
    const probe = change.probes.get(version);
    if (!probe) continue;
    const { count, names } = earlier.get(change) ?? NONE;
    const touched = page.filter(probe);
    const more = touched.slice(0, NAMES_KEPT - names.length).map(namespacedName);
    result.set(change, { count: count + touched.length, names: [...names, ...more] });
  }
  return result;
}

/** Attaches the affected objects to each change. All versions list the same objects, so the largest count is used. */
export function withTouchedObjects(changes: readonly CrdChange[], tallies: readonly Tally[] = []): JudgedChange[] {
  return changes.map((change) => {
    const { probes: _probes, ...plain } = change;
    const [touched] = tallies.flatMap((one) => one.get(change) ?? []).sort((a, b) => b.count - a.count);
    return touched ? { ...plain, touched } : plain;
  });
}

export function namespacedName({ metadata: { namespace, name } }: Pick<KubeObject, 'metadata'>): string {
  return namespace ? `${namespace}/${name}` : name;
}
