// Who shares permissions with whom: the same family label, and the same publisher.
import { FAMILY_LABEL, labelOf } from '../../apis/marks.ts';
import { packageNameOf, type ProviderRevision, type Revision } from '../../apis/revision.ts';
import { sourceOf } from '../oci/reference.ts';
import { groupBy } from '../util/collections.ts';

/** Gives an image's registry and organisation, after aliases. */
export interface Publishers {
  publisherOf(reference: string): string;
}

export function familyOf(revision: Revision): string | undefined {
  return (revision.kind === 'ProviderRevision' && labelOf(revision, FAMILY_LABEL)) || undefined;
}

/** By revision name: why each revision that has a family's label is left out of that family. */
export function exclusionsOf(revisions: readonly Revision[], publishers: Publishers): Map<string, string> {
  const current = revisions
    .filter((revision) => revision.kind === 'ProviderRevision')
    .filter(({ spec }) => spec.desiredState !== 'Inactive');
  const exclusions = new Map<string, string>();
  for (const [family, members] of groupBy(current, familyOf)) {
    if (family === undefined) continue;
    const circles = [...groupBy(members, ({ spec }) => publishers.publisherOf(spec.image))];
    const [[home] = [''], ...others] = circles.sort(
      ([a, ofA], [b, ofB]) =>
        standing(family, ofB) - standing(family, ofA) || (seniority(ofA, a) < seniority(ofB, b) ? -1 : 1),
    );
    for (const [publisher, outsiders] of others) {
      const why =
        `It has the label of family ${family}, but is published under ${publisher} and the family under ${home}, ` +
        `so neither may use the other's kinds. If the two are one publisher, list both prefixes in a PackageAlias.`;
      for (const { metadata } of outsiders) exclusions.set(metadata.name, why);
    }
  }
  return exclusions;
}

/** The family is where its config provider is, whose repository bears the family's name. Else it is the majority. */
function standing(family: string, members: readonly ProviderRevision[]): number {
  const hasConfigProvider = members.some(({ spec }) => sourceOf(spec.image).endsWith(`/${family}`));
  return new Set(members.map(packageNameOf)).size + (hasConfigProvider ? 2 ** 32 : 0);
}

function seniority(members: readonly ProviderRevision[], publisher: string): string {
  return `${members.map(({ metadata }) => metadata.creationTimestamp ?? '').sort()[0] ?? ''} ${publisher}`;
}
