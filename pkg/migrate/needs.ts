// The kinds that a family must hold, from stored objects and from what manifests mention.
import { splitCrdName } from '../../apis/crd.ts';
import type { Census } from '../lifecycle/deletion.ts';
import { groupBy } from '../util/collections.ts';
import { count } from '../util/text.ts';
import type { Mention } from './mentions.ts';

export interface KnownKind {
  /** The name of its CRD. */
  readonly name: string;
  readonly group: string;
  readonly kind: string;
}

export interface Need {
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
export function needsOfObjects(crdNames: readonly string[], census: Census): Need[] {
  return crdNames.flatMap((name) => {
    const found = census.get(name) ?? { unknown: 'it was not counted' };
    if (found === 0) return [];
    const reason = typeof found === 'number' ? count(found, 'object') : `may hold objects: ${found.unknown}`;
    return [{ id: name, group: splitCrdName(name).group, reason, optional: false }];
  });
}

/** Mentions of anything but `kinds` are some other provider's business. */
export function needsOfMentions(kinds: readonly KnownKind[], mentions: readonly Mention[]): Need[] {
  const byGroup = groupBy(kinds, ({ group }) => group);
  return mentions.flatMap(({ group, kind, by }) =>
    (byGroup.get(group) ?? [])
      .filter((known) => kind === undefined || known.kind === kind)
      .map(({ name }) => ({ id: name, group, reason: by, optional: kind === undefined })),
  );
}

/** One need for each kind: the first that is certain, or else the first. */
export function distinctNeeds(needs: readonly Need[]): Need[] {
  const byId = new Map<string, Need>();
  for (const need of needs) {
    const first = byId.get(need.id);
    if (!first || (first.optional && !need.optional)) byId.set(need.id, need);
  }
  return [...byId.values()];
}

export function describeNeed({ id, reason }: Need): string {
  return `${id} (${reason})`;
}
