// Compares two releases of a package, with no cluster.
import { FAMILY_LABEL } from '../../../apis/metadata.ts';
import type { PackageMeta } from '../../../apis/package-meta.ts';
import { compareObjects, type ApiChange } from '../source/changes.ts';
import type { StoredObject } from '../source/documents.ts';
import { groupBy } from '../../util/collections.ts';
import { UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';

export interface DiffSide {
  readonly reference: string;
  /** Several for a family. A folder of CRDs has no meta document, and no files have a digest. */
  readonly packages: readonly {
    readonly meta?: PackageMeta;
    readonly digest?: string;
    readonly objects: readonly StoredObject[];
  }[];
}

export interface MetaDifference {
  /** Such as `capabilities`, or `dependency` and a repository. */
  readonly what: string;
  readonly from?: string;
  readonly to?: string;
}

export interface ObjectDifference {
  readonly kind: string;
  readonly name: string;
  readonly change: 'added' | 'changed' | 'removed';
  /** For a changed CRD, XRD or input. Empty when only descriptions, columns, defaults or the like differ, or bounds widen. */
  readonly changes?: readonly ApiChange[];
}

export interface PackageDiff {
  readonly from: { readonly reference: string; readonly digest?: string; readonly crds: number };
  readonly to: PackageDiff['from'];
  /** Whether they install and need the same things. Their runtimes may still differ. */
  readonly same: boolean;
  /** Whether the API server would take the first one's CRDs back after the second one's. */
  readonly reversible: boolean;
  readonly meta: readonly MetaDifference[];
  readonly objects: readonly ObjectDifference[];
}

export async function diffPackages(first: DiffSide, second: DiffSide): Promise<PackageDiff> {
  const [from, to] = [narrowed(first, second), narrowed(second, first)];
  const meta = metaDifferences(metasOf(from), metasOf(to));
  const objects = await objectDifferences(from, to);
  return {
    from: summaryOf(from),
    to: summaryOf(to),
    same: meta.length + objects.length === 0,
    reversible: !objects.some(({ changes }) => changes?.some(({ code }) => code === 'Irreversible')),
    meta,
    objects,
  };
}

/** Against one of its members, a family stands for that member. Against a monolith, it stands for all. */
function narrowed(side: DiffSide, other: DiffSide): DiffSide {
  const [meta, another] = metasOf(other);
  if (side.packages.length === 1 || !meta || another) return side;
  const packages = side.packages.filter((item) => item.meta?.name === meta.name);
  if (packages.length > 0) return { reference: `${side.reference} (${meta.name})`, packages };
  if (!meta.labels[FAMILY_LABEL]) return side;
  const names = listOf(metasOf(side).map(({ name }) => name));
  throw new UserError(`${side.reference} has no package ${meta.name} to compare. It has ${names}.`);
}

function metasOf({ packages }: DiffSide): PackageMeta[] {
  return packages.flatMap(({ meta }) => meta ?? []);
}

function summaryOf({ reference, packages }: DiffSide): PackageDiff['from'] {
  const crds = packages.flatMap(({ objects }) => objects).filter(({ crd }) => crd).length;
  return { reference, digest: packages.length === 1 ? packages[0]?.digest : undefined, crds };
}

function metaDifferences(before: readonly PackageMeta[], after: readonly PackageMeta[]): MetaDifference[] {
  if (before.length === 0 || after.length === 0) return [];
  const [old, next] = [factsOf(before), factsOf(after)];
  return [...new Set([...old.keys(), ...next.keys()])]
    .map((what) => ({ what, from: old.get(what), to: next.get(what) }))
    .filter(({ from, to }) => from !== to);
}

/** Of a family: every value that a member has. */
function factsOf(metas: readonly PackageMeta[]): Map<string, string | undefined> {
  const facts = metas.flatMap((meta): [string, string | undefined][] => [
    ['kind', meta.kind],
    ['family', meta.labels[FAMILY_LABEL]],
    ['Crossplane version', meta.crossplaneConstraint],
    ['capabilities', meta.capabilities.toSorted().join(', ')],
    ...meta.dependencies.map((it): [string, string] => [`dependency ${it.package}`, it.constraint]),
  ]);
  return new Map(
    [...groupBy(facts, ([what]) => what)].map(([what, alike]) => {
      const values = new Set(alike.flatMap(([, value]) => value || []));
      return [what, [...values].sort().join('; ') || undefined];
    }),
  );
}

/** Holds one pair of objects in memory at a time. */
async function objectDifferences(before: DiffSide, after: DiffSide): Promise<ObjectDifference[]> {
  const byKey = ({ packages }: DiffSide) =>
    new Map(packages.flatMap(({ objects }) => objects.map((it) => [`${it.kind}/${it.name}`, it] as const)));
  const [olds, nexts] = [byKey(before), byKey(after)];
  const packageKind = (metasOf(after)[0] ?? metasOf(before)[0])?.kind;
  const differences: ObjectDifference[] = [];
  for (const [key, { kind, name }] of [...new Map([...olds, ...nexts])].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const [old, next] = [olds.get(key), nexts.get(key)];
    const found = old && next ? await compareObjects(old, next, packageKind) : {};
    if (found) differences.push({ kind, name, change: !old ? 'added' : next ? 'changed' : 'removed', ...found });
  }
  return differences;
}
