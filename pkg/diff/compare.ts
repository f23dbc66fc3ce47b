// Compares two releases of a package, with no cluster.
import { FAMILY_LABEL } from '../../apis/marks.ts';
import type { PackageMeta } from '../../apis/package-meta.ts';
import { packageReferenceProblem } from '../../apis/package.ts';
import { readCrd } from '../cluster/preflight.ts';
import { compareCrds } from '../crd/changes.ts';
import { judged, type JudgedChange } from '../crd/judgement.ts';
import { sameSpec } from '../crd/spec.ts';
import { isDigest, isTag, withVersion } from '../oci/reference.ts';
import { UsageError } from '../util/errors.ts';
import type { PackageContent, PackagedObject } from '../xpkg/content.ts';

export interface Side {
  readonly reference: string;
  readonly content: PackageContent;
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
  /** For a changed CRD. Empty when only descriptions, columns, defaults or the like differ, or bounds widen. */
  readonly changes?: readonly JudgedChange[];
}

export interface PackageDiff {
  readonly from: { readonly reference: string; readonly digest: string; readonly crds: number };
  readonly to: PackageDiff['from'];
  /** Whether they install and need the same things. Their runtimes may still differ. */
  readonly same: boolean;
  /** Whether the API server would take the first one's CRDs back after the second one's. */
  readonly reversible: boolean;
  readonly meta: readonly MetaDifference[];
  readonly objects: readonly ObjectDifference[];
}

/** The two packages of a command line, where the second may be only a tag or a digest. */
export function referencesOf(from: string, to: string): [string, string] {
  const references: [string, string] = [from, isTag(to) || isDigest(to) ? withVersion(from, to) : to];
  for (const reference of references) {
    const problem = packageReferenceProblem(reference);
    if (problem) throw new UsageError(`${reference} ${problem}.`);
  }
  return references;
}

export async function diffPackages(from: Side, to: Side): Promise<PackageDiff> {
  const meta = metaDifferences(from.content.meta, to.content.meta);
  const objects = await objectDifferences(from.content, to.content);
  const side = ({ reference, content }: Side) => {
    return { reference, digest: content.digest, crds: content.objects.filter(({ crd }) => crd).length };
  };
  return {
    from: side(from),
    to: side(to),
    same: meta.length + objects.length === 0,
    reversible: !objects.some(({ changes }) => changes?.some(({ code }) => code === 'Irreversible')),
    meta,
    objects,
  };
}

function metaDifferences(before: PackageMeta, after: PackageMeta): MetaDifference[] {
  const facts = (meta: PackageMeta) =>
    new Map<string, string | undefined>([
      ['kind', meta.kind],
      ['family', meta.labels[FAMILY_LABEL]],
      ['Crossplane version', meta.crossplaneConstraint],
      ['capabilities', meta.capabilities.toSorted().join(', ') || undefined],
      ...meta.dependencies.map((dependency) => [`dependency ${dependency.package}`, dependency.constraint] as const),
    ]);
  const [old, next] = [facts(before), facts(after)];
  return [...new Set([...old.keys(), ...next.keys()])]
    .map((what) => ({ what, from: old.get(what), to: next.get(what) }))
    .filter(({ from, to }) => from !== to);
}

/** Holds one pair of CRDs in memory at a time. */
async function objectDifferences(before: PackageContent, after: PackageContent): Promise<ObjectDifference[]> {
  const byKey = ({ objects }: PackageContent) =>
    new Map<string, PackagedObject>(objects.map((object) => [`${object.kind}/${object.name}`, object]));
  const [olds, nexts] = [byKey(before), byKey(after)];
  const differences: ObjectDifference[] = [];
  for (const [key, { kind, name }] of [...new Map([...olds, ...nexts])].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const [old, next] = [olds.get(key), nexts.get(key)];
    if (old?.hash === next?.hash) continue;
    if (!old || !next || !next.crd) {
      differences.push({ kind, name, change: !old ? 'added' : next ? 'changed' : 'removed' });
      continue;
    }
    const [a, b] = await Promise.all([readCrd(before, old), readCrd(after, next)]);
    if (!sameSpec(a, b)) differences.push({ kind, name, change: 'changed', changes: judged(compareCrds(a, b)) });
  }
  return differences;
}
