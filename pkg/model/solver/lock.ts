// Derives the entries and the condition of Crossplane's Lock from the revisions. xfam writes the Lock for other tools,
// and decides from the revisions themselves.
import type { ConditionUpdate } from '../../../apis/conditions.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { lockEntryDependencies, type LockDependency, type LockEntry } from '../../../apis/lock.ts';
import { packageKeyOf, packageKindOf } from '../../../apis/package-kinds.ts';
import type { Dependency } from '../../../apis/package-meta.ts';
import { readRecordedMeta, type Revision } from '../../../apis/revision.ts';
import { CROSSPLANE_VERSION } from '../../../apis/version.ts';
import { splitReference, versionOf, withVersion } from '../../client/oci/reference.ts';
import { groupBy } from '../../util/collections.ts';
import { sameJson } from '../../util/hash.ts';
import { listOf } from '../../util/text.ts';
import { ClusterState } from '../state/cluster-state.ts';
import { resolvesDependencies } from '../state/dependents.ts';
import { parseConstraint, satisfies } from './constraint.ts';
import { findCycles } from './graph.ts';
import type { Identities } from './identity.ts';
import { meets, versionLabel } from './requirement.ts';

/**
 * The entries that the Lock should have, with the `present` ones in their order. Entries of Functions, and of
 * Crossplane's revisions that xfam has not fetched, stay unchanged.
 */
export function lockEntries(present: readonly LockEntry[], state: ClusterState): LockEntry[] {
  const live = state.revisions.filter(resolvesDependencies);
  const unread = new Set(live.filter((revision) => !readRecordedMeta(revision)).map(({ metadata }) => metadata.name));
  const derived = new Map(
    live.flatMap((revision) => entryOf(revision, state) ?? []).map((entry) => [entry.name, entry]),
  );
  const kept = present.flatMap((entry) =>
    (entry.kind ?? entry.type) === 'Function' || unread.has(entry.name) ? entry : (derived.get(entry.name) ?? []),
  );
  const names = new Set(kept.map(({ name }) => name));
  return [...kept, ...[...derived.values()].filter(({ name }) => !names.has(name))];
}

function isActiveOrStaged(revision: Revision): boolean {
  return revision.spec.desiredState !== 'Inactive' && !isDeleting(revision);
}

/** Compares two Lock entries, ignoring that Crossplane writes `type: null` where xfam omits the field. */
export function isSameEntry(one: LockEntry, other: LockEntry): boolean {
  const plain = <T extends LockEntry | LockDependency>(it: T) => ({ ...it, type: it.type ?? undefined });
  const whole = (entry: LockEntry) => ({ ...plain(entry), dependencies: entry.dependencies.map(plain) });
  return sameJson(whole(one), whole(other));
}

/**
 * Builds a revision's Lock entry. Returns undefined if xfam has not fetched the revision's package, or if that package
 * needs another version of Crossplane.
 */
export function entryOf(revision: Revision, state: ClusterState): LockEntry | undefined {
  const { apiVersion, kind, metadata, spec } = revision;
  const meta = readRecordedMeta(revision);
  const constraint = meta?.crossplaneConstraint ?? '*';
  const fits = spec.ignoreCrossplaneConstraints
    ? parseConstraint(constraint)
    : satisfies(state.constraintCheckVersion(packageKeyOf(revision)) ?? CROSSPLANE_VERSION, constraint);
  if (!meta || !fits) return undefined;
  const { source, ...version } = splitReference(spec.image);
  return {
    name: metadata.name,
    apiVersion,
    kind: packageKindOf(kind),
    source,
    version: versionOf(version),
    dependencies: meta.dependencies.map(toLockDependency),
  };
}

function toLockDependency({ package: repository, constraint, apiVersion, kind }: Dependency): LockDependency {
  return {
    package: repository,
    constraints: constraint,
    ...(apiVersion === undefined ? { type: kind } : { apiVersion, kind }),
  };
}

/**
 * The Lock's `Resolved` condition, which lists unmet dependencies and cycles. `revisions` supply the tag of a
 * `tag@digest` image, which a Lock entry omits.
 */
export function lockCondition(
  entries: readonly LockEntry[],
  revisions: readonly Revision[],
  identities: Identities,
): ConditionUpdate {
  const images = [
    ...entries.map(({ source, version }) => withVersion(source, version)),
    ...revisions.filter(isActiveOrStaged).map(({ spec }) => spec.image),
  ];
  const imagesByIdentity = groupBy(new Set(images), identities.of);
  const entriesByIdentity = groupBy(entries, ({ source }) => identities.of(source));
  const packageDependencies = (entry: LockEntry) =>
    lockEntryDependencies(entry).filter(({ kind }) => kind !== 'Function');

  const unmet = entries.flatMap((entry) =>
    packageDependencies(entry).flatMap(({ package: repository, constraint }) => {
      const found = imagesByIdentity.get(identities.of(repository)) ?? [];
      if (found.some((image) => meets(image, constraint))) return [];
      const state = found.length === 0 ? 'is missing' : `is at ${listOf([...new Set(found.map(versionLabel))])}`;
      return `${entry.name} needs ${repository} ${constraint}, which ${state}`;
    }),
  );
  const dependencyEntries = (entry: LockEntry) =>
    packageDependencies(entry).flatMap((need) => entriesByIdentity.get(identities.of(need.package)) ?? []);
  const cycles = findCycles(entries, dependencyEntries).map(
    (members) => `a cycle joins ${listOf(members.map(({ name }) => name))}`,
  );

  const problems = [...cycles, ...unmet];
  if (problems.length === 0) return { type: 'Resolved', status: 'True', reason: 'DependencyResolutionSucceeded' };
  const more = problems.length > 3 ? `; and ${problems.length - 3} more` : '';
  const message = `${problems.slice(0, 3).join('; ')}${more}. The packages' own conditions say more.`;
  return { type: 'Resolved', status: 'False', reason: 'DependencyResolutionFailed', message };
}
