// Decides which providers share permissions: those with the same provider-family label and the same publisher.
import { ALIASES } from '../../../apis/alias.ts';
import { namesOf } from '../../../apis/kubernetes.ts';
import { annotationOf, FAMILY_LABEL, labelOf, ROLLED_BACK } from '../../../apis/metadata.ts';
import { hasRoles, packageKeyOf } from '../../../apis/package-kinds.ts';
import type { Package } from '../../../apis/package.ts';
import { packageNameOf, type ProviderRevision, type Revision } from '../../../apis/revision.ts';
import { sourceOf } from '../../client/oci/reference.ts';
import { groupBy } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { dependencyGraph, owningFamily, packageOrigin } from '../state/dependents.ts';
import { KEYS } from '../state/object-index.ts';

/** Maps an image to its publisher: its registry and organisation, after PackageAliases are applied. */
export interface Publishers {
  publisherOf(reference: string): string;
}

/** The provider-family label of a provider revision, if it has one. */
export function familyOf(revision: Revision): string | undefined {
  return (hasRoles(revision) && labelOf(revision, FAMILY_LABEL)) || undefined;
}

/** True for the revision of a family's config provider, whose repository has the family's name. */
export function isConfigProvider(revision: Revision): boolean {
  return sourceOf(revision.spec.image).endsWith(`/${familyOf(revision)}`);
}

/**
 * `publishers`, adjusted for a family that is changing publisher. Once every package that still runs the old publisher's
 * image has a newer revision from one other publisher, the two count as one, so that no member loses its permissions
 * while they move one after another. `revisions` are all those of one family, Inactive ones included.
 */
export function duringPublisherChange(revisions: readonly Revision[], publishers: Publishers): Publishers {
  if (haveOnePublisher(revisions, publishers)) return publishers;
  const publisherOf = ({ spec }: Revision) => publishers.publisherOf(spec.image);
  const oldestFirst = revisions.toSorted((a, b) => a.spec.revision - b.spec.revision);
  const requested = new Map(oldestFirst.map((revision) => [packageKeyOf(revision), publisherOf(revision)]));
  const isActiveOrStaged = ({ spec }: Revision) => spec.desiredState !== 'Inactive';
  const [configPublisher] = revisions.filter(isConfigProvider).filter(isActiveOrStaged).map(publisherOf);
  // A member that was rolled back keeps its place while the config provider still runs the new publisher's image.
  for (const revision of revisions.filter(
    (one) => annotationOf(one, ROLLED_BACK) && publisherOf(one) === configPublisher,
  ))
    requested.set(packageKeyOf(revision), publisherOf(revision));

  const successors = new Map<string, string>();
  for (const [from, running] of groupBy(revisions.filter(isActiveOrStaged), publisherOf)) {
    const [to, other] = new Set(running.map((revision) => requested.get(packageKeyOf(revision))));
    if (to !== undefined && other === undefined) successors.set(from, to);
  }
  return { publisherOf: (image) => successors.get(publishers.publisherOf(image)) ?? publishers.publisherOf(image) };
}

/**
 * Finds the revisions that have a family's label but another publisher than the family, and so are left out of its
 * role. Maps each revision's name to the explanation. A PackageAlias is advised only for xfam's packages, as Crossplane
 * ignores aliases.
 */
export function findFamilyExclusions(
  revisions: readonly Revision[],
  publishers: Publishers,
  isManagedByCrossplane: (revision: Revision) => boolean = () => false,
): Map<string, string> {
  const exclusions = new Map<string, string>();
  for (const [family, all] of groupBy(revisions.filter(hasRoles), familyOf)) {
    if (family === undefined) continue;
    const effective = duringPublisherChange(all, publishers);
    const members = all.filter(({ spec }) => spec.desiredState !== 'Inactive');
    const byPublisher = [...groupBy(members, ({ spec }) => effective.publisherOf(spec.image))];
    const [[familyPublisher] = [''], ...others] = byPublisher.sort(
      ([a, ofA], [b, ofB]) =>
        publisherRank(ofB) - publisherRank(ofA) || (ageSortKey(ofA, a) < ageSortKey(ofB, b) ? -1 : 1),
    );
    for (const [publisher, outsiders] of others) {
      const why =
        `It has the label of family ${family}, but is published under ${publisher} and the family under ${familyPublisher}, ` +
        `so neither may use the other's kinds.`;
      for (const revision of outsiders) {
        const remedy = isManagedByCrossplane(revision)
          ? 'Take all members from one publisher.'
          : `If the two are one publisher, ${aliasAdvice(familyPublisher, publisher)}.`;
        exclusions.set(revision.metadata.name, `${why} ${remedy}`);
      }
    }
  }
  return exclusions;
}

export function haveOnePublisher(revisions: readonly Revision[], publishers: Publishers): boolean {
  const sources = new Set(revisions.map(({ spec }) => sourceOf(spec.image)));
  return new Set([...sources].map((source) => publishers.publisherOf(source))).size <= 1;
}

/**
 * True if every revision of the family has the registry and organisation of `revision`, and no alias or mirror applies
 * to only a part of an organisation. The family then has one publisher. Unlike `haveOnePublisher`, it reads no member.
 */
export function sharesOriginWithFamily(revision: Revision, family: string, state: ClusterState): boolean {
  const rewritten = state.imageConfigs.flatMap(({ spec }) =>
    spec.rewriteImage ? [spec.rewriteImage, ...spec.matchImages].map(({ prefix }) => prefix) : [],
  );
  const prefixes = [...state.list(ALIASES).flatMap(({ spec }) => spec.prefixes), ...rewritten];
  const [, organisation] = revision.spec.image.split('/');
  const isBelowOrganisation = ([, second, third]: string[]) => second === organisation && Boolean(third);
  if (prefixes.some((prefix) => isBelowOrganisation(prefix.split('/')))) return false;
  return state.index.count(KEYS.familyOrigin(family, revision.spec.image)) === state.countRevisionsInFamily(family);
}

/** Why this revision is left out of its family's role, if it is. */
export function describeFamilyExclusion(revision: Revision, state: ClusterState): string | undefined {
  const family = familyOf(revision);
  if (family === undefined) return undefined;
  // Both calls count as a read of the family, so the package is woken when another publisher joins it.
  if (sharesOriginWithFamily(revision, family, state)) return undefined;
  return findFamilyExclusions(state.revisionsInFamily(family), state.identities).get(revision.metadata.name);
}

/**
 * A message if activating `revision`, which has another publisher than the running one, would leave some package out of
 * the family's role. There is no loss if every other member has been repointed too, or is a dependency that follows.
 */
export function describeFamilyAccessLoss(revision: Revision, state: ClusterState): string | undefined {
  const [family, running] = [familyOf(revision), state.committedRevision(packageKeyOf(revision))];
  if (family === undefined || !running || familyOf(running) !== family) return undefined;
  const { identities } = state;
  const [from = '', to = ''] = [running, revision].map(({ spec }) => identities.publisherOf(spec.image));
  if (from === to) return undefined;
  const others = state
    .revisionsInFamily(family)
    .filter((one) => packageKeyOf(one) !== packageKeyOf(revision) && one.spec.desiredState !== 'Inactive');
  const graph = dependencyGraph(state);
  const remaining = [
    ...new Set(others.filter(({ spec }) => identities.publisherOf(spec.image) === from).map(packageKeyOf)),
  ]
    .flatMap((key) => state.packageOf(key) ?? [])
    .filter((pkg) => identities.publisherOf((owningFamily(pkg, state) ?? pkg).spec.package) !== to);
  const stillNeeded = new Set(state.dependenciesOf(revision).map((dependency) => identities.of(dependency.package)));
  const staysBehind = (pkg: Package) =>
    stillNeeded.has(identities.of(pkg.spec.package)) || packageOrigin(pkg, state, graph.dependentsOf) !== 'dependency';
  if (others.every((one) => state.packageOf(packageKeyOf(one))) && !remaining.some(staysBehind)) return undefined;

  const excludedWith = (image: string) =>
    findFamilyExclusions([...others, Object.assign({}, running, { spec: { ...running.spec, image } })], identities);
  const [before, after] = [excludedWith(running.spec.image), excludedWith(revision.spec.image)];
  const newlyExcluded = [...others, running].filter(
    ({ metadata }) => after.has(metadata.name) && !before.has(metadata.name),
  );
  return newlyExcluded.length === 0
    ? undefined
    : `It moves from ${from} to ${to}, which would cost ${listOf(newlyExcluded.map(packageNameOf), 3)} the use of the ` +
        `kinds of family ${family}. To move the whole family, repoint ${listOf(namesOf(remaining.filter(staysBehind)), 3) || 'the other members'} too. ` +
        `If the two are one publisher, ${aliasAdvice(from, to)}.`;
}

/** The advice, for a message, to declare the registry prefixes to be one publisher. */
export function aliasAdvice(...prefixes: readonly string[]): string {
  return `create a PackageAlias whose spec.prefixes are ${listOf(prefixes)}`;
}

/**
 * Ranks one publisher's members for the choice of the family's publisher. The publisher of the config provider, whose
 * repository has the family's name, ranks highest. Otherwise the number of packages decides.
 */
function publisherRank(members: readonly ProviderRevision[]): number {
  const hasConfigProvider = members.some(isConfigProvider);
  return new Set(members.map(packageNameOf)).size + (hasConfigProvider ? 2 ** 32 : 0);
}

/** Breaks a tie between publishers: the one with the oldest revision sorts first. */
function ageSortKey(members: readonly ProviderRevision[], publisher: string): string {
  return `${members.map(({ metadata }) => metadata.creationTimestamp ?? '').sort()[0] ?? ''} ${publisher}`;
}
