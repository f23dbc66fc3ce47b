// The kinds that are in use, from stored objects and from what manifests mention.
import { splitCrdName } from '../../../apis/crd.ts';
import type { Mention } from '../../format/compositions/mentions.ts';
import { describeCount, nonEmpty, type ObjectCounts } from '../../format/crd/counts.ts';
import { groupBy } from '../../util/collections.ts';
import type { KnownKind } from '../lifecycle/activation.ts';

export interface NeededKind {
  /** The name of a CRD, or `Kind.group` where no CRD is at hand. */
  readonly id: string;
  readonly group: string;
  /** Such as `3 objects` or `Composition network`. */
  readonly reason: string;
  /** The kind is only possibly in use. A package that provides it is chosen, but it is no error if none does. */
  readonly optional: boolean;
}

export function kindId({ group, kind }: Pick<KnownKind, 'group' | 'kind'>): string {
  return `${kind}.${group}`;
}

/** Lists the CRDs that have objects. A CRD whose objects could not be counted is assumed to have some. */
export function kindsWithObjects(crdNames: readonly string[], counts: ObjectCounts): NeededKind[] {
  return [...nonEmpty(crdNames, counts)].map(([id, amount]) => ({
    id,
    group: splitCrdName(id).group,
    reason: typeof amount === 'number' ? describeCount(amount) : `may hold objects: ${amount.unknown}`,
    optional: false,
  }));
}

/** True if `known` is the kind called `kind`. If only its CRD name is known, compares the likely plurals. */
export function isKind(known: KnownKind, kind: string): boolean {
  if (known.kind !== '') return known.kind === kind;
  const singular = kind.toLowerCase();
  const plurals = [singular, `${singular}s`, `${singular}es`, singular.replace(/y$/, 'ies')];
  return plurals.includes(splitCrdName(known.name).plural);
}

/** Lists those of `kinds` that manifests mention. A mention of only an API group makes each of its kinds optional. */
export function kindsMentioned(kinds: readonly KnownKind[], mentions: readonly Mention[]): NeededKind[] {
  const byGroup = groupBy(kinds, ({ group }) => group);
  return mentions.flatMap(({ group, kind, by }) =>
    (byGroup.get(group) ?? [])
      .filter((known) => kind === undefined || isKind(known, kind))
      .map(({ name }) => ({ id: name, group, reason: by, optional: kind === undefined })),
  );
}

/** Keeps one entry for each kind: the first that is not optional, or else the first. */
export function distinctNeeds(needs: readonly NeededKind[]): NeededKind[] {
  const byId = new Map<string, NeededKind>();
  for (const need of needs) {
    const first = byId.get(need.id);
    if (!first || (first.optional && !need.optional)) byId.set(need.id, need);
  }
  return [...byId.values()];
}

export function describeNeed({ id, reason }: NeededKind): string {
  return `${id} (${reason})`;
}
