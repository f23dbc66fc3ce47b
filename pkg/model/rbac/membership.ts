// Who shares permissions with whom: the same family label, and the same publisher.
import { FAMILY_LABEL, labelOf } from '../../../apis/metadata.ts';
import { hasRoles, packageKeyOf } from '../../../apis/package-kinds.ts';
import { packageNameOf, type ProviderRevision, type Revision } from '../../../apis/revision.ts';
import { sourceOf } from '../../client/oci/reference.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';

/** Gives an image's registry and organisation, after aliases. */
export interface Publishers {
  publisherOf(reference: string): string;
}

export function familyOf(revision: Revision): string | undefined {
  return (hasRoles(revision) && labelOf(revision, FAMILY_LABEL)) || undefined;
}

/** By revision name: why each revision that has a family's label is left out of that family. */
export function exclusionsOf(revisions: readonly Revision[], publishers: Publishers): Map<string, string> {
  const current = revisions.filter(hasRoles).filter(({ spec }) => spec.desiredState !== 'Inactive');
  const exclusions = new Map<string, string>();
  for (const [family, members] of groupBy(current, familyOf)) {
    if (family === undefined) continue;
    const circles = [...groupBy(members, ({ spec }) => publishers.publisherOf(spec.image))];
    const [[home] = [''], ...others] = circles.sort(
      ([a, ofA], [b, ofB]) =>
        weightOf(family, ofB) - weightOf(family, ofA) || (seniority(ofA, a) < seniority(ofB, b) ? -1 : 1),
    );
    for (const [publisher, outsiders] of others) {
      const why =
        `It has the label of family ${family}, but is published under ${publisher} and the family under ${home}, ` +
        `so neither may use the other's kinds. If the two are one publisher, ${aliasAdvice(home, publisher)}.`;
      for (const { metadata } of outsiders) exclusions.set(metadata.name, why);
    }
  }
  return exclusions;
}

export function haveOnePublisher(revisions: readonly Revision[], publishers: Publishers): boolean {
  const sources = new Set(revisions.map(({ spec }) => sourceOf(spec.image)));
  return new Set([...sources].map((source) => publishers.publisherOf(source))).size <= 1;
}

export function exclusionOf(revision: Revision, state: ClusterState): string | undefined {
  const family = familyOf(revision);
  return family && exclusionsOf(state.revisionsInFamily(family), state.identities).get(revision.metadata.name);
}

/** Says who would be left out of the family, and is not now, if `revision` took over from the one that runs. */
export function accessLostBy(revision: Revision, state: ClusterState): string | undefined {
  const [family, running] = [familyOf(revision), state.committedRevision(packageKeyOf(revision))];
  if (family === undefined || !running || familyOf(running) !== family) return undefined;
  const { identities } = state;
  const [from = '', to = ''] = [running, revision].map(({ spec }) => identities.publisherOf(spec.image));
  if (from === to) return undefined;
  const others = state.revisionsInFamily(family).filter((one) => packageKeyOf(one) !== packageKeyOf(revision));
  const excludedWith = (image: string) =>
    exclusionsOf([...others, Object.assign({}, running, { spec: { ...running.spec, image } })], identities);
  const [before, after] = [excludedWith(running.spec.image), excludedWith(revision.spec.image)];
  const losers = [...others, running].filter(({ metadata }) => after.has(metadata.name) && !before.has(metadata.name));
  return losers.length === 0
    ? undefined
    : `It moves from ${from} to ${to}, which would cost ${listOf(losers.map(packageNameOf), 3)} the use of the ` +
        `kinds of family ${family}. If the two are one publisher, ${aliasAdvice(from, to)}.`;
}

export function aliasAdvice(...prefixes: readonly string[]): string {
  return `create a PackageAlias whose spec.prefixes are ${listOf(prefixes)}`;
}

/** The family is where its config provider is, whose repository bears the family's name. Else it is the majority. */
function weightOf(family: string, members: readonly ProviderRevision[]): number {
  const hasConfigProvider = members.some(({ spec }) => sourceOf(spec.image).endsWith(`/${family}`));
  return new Set(members.map(packageNameOf)).size + (hasConfigProvider ? 2 ** 32 : 0);
}

function seniority(members: readonly ProviderRevision[], publisher: string): string {
  return `${members.map(({ metadata }) => metadata.creationTimestamp ?? '').sort()[0] ?? ''} ${publisher}`;
}
