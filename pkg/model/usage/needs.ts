// The kinds that are in use, from stored objects and from what manifests mention.
import { splitCrdName } from '../../../apis/crd.ts';
import { describeCount, nonEmpty, type ObjectCounts } from '../../format/crd/counts.ts';
import type { KnownKind } from '../lifecycle/activation.ts';
import { groupBy } from '../../util/collections.ts';
import type { Mention } from '../../format/compositions/mentions.ts';

export interface NeededKind {
  /** The name of a CRD, or `Kind.group` where no CRD is at hand. */
  readonly id: string;
  readonly group: string;
  /** Such as `3 objects` or `Composition network`. */
  readonly reason: string;
  /** It may be in use: a package that holds it is taken, and having none is no refusal. */
  readonly optional: boolean;
}

export function kindId({ group, kind }: Pick<KnownKind, 'group' | 'kind'>): string {
  return `${kind}.${group}`;
}

/** A kind whose objects could not be counted is taken to have some. */
export function needsOfObjects(crdNames: readonly string[], counts: ObjectCounts): NeededKind[] {
  return [...nonEmpty(crdNames, counts)].map(([id, amount]) => ({
    id,
    group: splitCrdName(id).group,
    reason: typeof amount === 'number' ? describeCount(amount) : `may hold objects: ${amount.unknown}`,
    optional: false,
  }));
}

export function isKind(known: KnownKind, kind: string): boolean {
  if (known.kind !== '') return known.kind === kind;
  const singular = kind.toLowerCase();
  const plurals = [singular, `${singular}s`, `${singular}es`, singular.replace(/y$/, 'ies')];
  return plurals.includes(splitCrdName(known.name).plural);
}

/** Mentions of anything but `kinds` are some other provider's business. */
export function needsOfMentions(kinds: readonly KnownKind[], mentions: readonly Mention[]): NeededKind[] {
  const byGroup = groupBy(kinds, ({ group }) => group);
  return mentions.flatMap(({ group, kind, by }) =>
    (byGroup.get(group) ?? [])
      .filter((known) => kind === undefined || isKind(known, kind))
      .map(({ name }) => ({ id: name, group, reason: by, optional: kind === undefined })),
  );
}

/** One need for each kind: the first that is certain, or else the first. */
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
