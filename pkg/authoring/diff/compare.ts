// Compares two releases of a package, with no cluster.
import { FAMILY_LABEL } from '../../../apis/metadata.ts';
import type { PackageMeta } from '../../../apis/package-meta.ts';
import { groupBy } from '../../util/collections.ts';
import { UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import { compareObjects, type ApiChange } from '../source/changes.ts';
import type { StoredObject } from '../source/documents.ts';

export interface DiffSide {
  readonly reference: string;
  /** One package, or several for a family. A folder of CRDs has no meta document, and files on disk have no digest. */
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
  /**
   * The API changes of a changed CRD, XRD or Function input. Empty when only descriptions, columns, defaults or the
   * like differ, or when bounds widen.
   */
  readonly changes?: readonly ApiChange[];
}

export interface PackageDiff {
  readonly from: { readonly reference: string; readonly digest?: string; readonly crds: number };
  readonly to: PackageDiff['from'];
  /** Whether they install and need the same things. Their runtimes may still differ. */
  readonly same: boolean;
  /** Whether the API server would accept the first release's CRDs again after the second release's were installed. */
  readonly reversible: boolean;
  readonly meta: readonly MetaDifference[];
  readonly objects: readonly ObjectDifference[];
}

export async function diffPackages(first: DiffSide, second: DiffSide): Promise<PackageDiff> {
  const [from, to] = [narrowedToMember(first, second), narrowedToMember(second, first)];
  const meta = metaDifferences(metaDocuments(from), metaDocuments(to));
  const objects = await objectDifferences(from, to);
  return {
    from: summarizeSide(from),
    to: summarizeSide(to),
    same: meta.length + objects.length === 0,
    reversible: !objects.some(({ changes }) => changes?.some(({ code }) => code === 'Irreversible')),
    meta,
    objects,
  };
}

/**
 * When a family is compared with one of its members, keeps only that member. When it is compared with a monolith, keeps
 * all members.
 */
function narrowedToMember(side: DiffSide, other: DiffSide): DiffSide {
  const [meta, another] = metaDocuments(other);
  if (side.packages.length === 1 || !meta || another) return side;
  const packages = side.packages.filter((item) => item.meta?.name === meta.name);
  if (packages.length > 0) return { reference: `${side.reference} (${meta.name})`, packages };
  if (!meta.labels[FAMILY_LABEL]) return side;
  const names = listOf(metaDocuments(side).map(({ name }) => name));
  throw new UserError(`${side.reference} has no package ${meta.name} to compare. It has ${names}.`);
}

function metaDocuments({ packages }: DiffSide): PackageMeta[] {
  return packages.flatMap(({ meta }) => meta ?? []);
}

function summarizeSide({ reference, packages }: DiffSide): PackageDiff['from'] {
  const crds = packages.flatMap(({ objects }) => objects).filter(({ crd }) => crd).length;
  return { reference, digest: packages.length === 1 ? packages[0]?.digest : undefined, crds };
}

function metaDifferences(before: readonly PackageMeta[], after: readonly PackageMeta[]): MetaDifference[] {
  if (before.length === 0 || after.length === 0) return [];
  const [old, next] = [comparableMetaFields(before), comparableMetaFields(after)];
  return [...new Set([...old.keys(), ...next.keys()])]
    .map((what) => ({ what, from: old.get(what), to: next.get(what) }))
    .filter(({ from, to }) => from !== to);
}

/**
 * The fields of meta documents that a diff compares, as text by name. For a family, each holds the distinct values of
 * all members.
 */
function comparableMetaFields(metas: readonly PackageMeta[]): Map<string, string | undefined> {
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

/** The objects that are added, changed or removed. Only one pair of objects is in memory at a time. */
async function objectDifferences(before: DiffSide, after: DiffSide): Promise<ObjectDifference[]> {
  const byKey = ({ packages }: DiffSide) =>
    new Map(packages.flatMap(({ objects }) => objects.map((it) => [`${it.kind}/${it.name}`, it] as const)));
  const [olds, nexts] = [byKey(before), byKey(after)];
  const packageKind = (metaDocuments(after)[0] ?? metaDocuments(before)[0])?.kind;
  const differences: ObjectDifference[] = [];
  for (const [key, { kind, name }] of [...new Map([...olds, ...nexts])].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const [old, next] = [olds.get(key), nexts.get(key)];
    const found = old && next ? await compareObjects(old, next, packageKind) : {};
    if (found) differences.push({ kind, name, change: !old ? 'added' : next ? 'changed' : 'removed', ...found });
  }
  return differences;
}
