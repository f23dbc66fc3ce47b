// Computes xfam's entries in a Lock that Crossplane resolves dependencies from. Crossplane stops resolving at a
// repeated source or a cycle, and installs nothing while the first missing dependency stays missing. So xfam's entries
// never contain one of those.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { type LockDependency, type LockEntry, STAND_IN_PREFIX } from '../../../apis/lock.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { keyOf, PROVIDERS, type Provider } from '../../../apis/package.ts';
import { PROVIDER_REVISIONS, readRecordedMeta, type Revision } from '../../../apis/revision.ts';
import { isDigest, splitReference, versionOf } from '../../client/oci/reference.ts';
import { groupBy } from '../../util/collections.ts';
import { hashOf } from '../../util/hash.ts';
import { findCycles } from '../solver/graph.ts';
import { entryOf, isSameEntry } from '../solver/lock.ts';
import { providerFromRevision } from '../solver/members.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { isReturning } from './marks.ts';

/**
 * The version listed for a Provider that has no revision. It meets no usual constraint, so a Configuration that needs
 * the Provider stays unhealthy and says why.
 */
const NOT_INSTALLED = 'v0.0.0-not-installed';

/**
 * The entries that the Lock should have, given the `present` ones. Crossplane's are kept as they are, and no entry
 * moves. A stand-in entry lists one of xfam's Providers under the source that a dependent spells, so that Crossplane
 * does not install a duplicate.
 */
export function sharedLockEntries(present: readonly LockEntry[], state: ClusterState): LockEntry[] {
  const isXfams = (key: string) => state.isHandedOver(key) && !isReturning(state.packageOf(key));
  const crossplanes = present.filter((entry) => {
    if (packageKind(entry) !== PROVIDERS.kind) return true;
    const revision = state.get(PROVIDER_REVISIONS, entry.name);
    return revision !== undefined && !isXfams(packageKeyOf(revision));
  });
  const pinned = new Set(
    crossplanes.flatMap(({ dependencies }) =>
      dependencies.filter((it) => isDigest(it.constraints)).map((it) => it.package),
    ),
  );
  // A family and xfam.dev/undelete both remove a Provider and create it again while its revision keeps running.
  const beingRecreated = [...new Set(state.list(PROVIDER_REVISIONS).map(packageKeyOf))]
    .filter((key) => !state.packageOf(key))
    .flatMap((key) => providerFromRevision(state.committedRevision(key)) ?? []);
  const providers = [...state.list(PROVIDERS), ...beingRecreated]
    .filter((provider) => isXfams(keyOf(provider)))
    .map((provider) => describeProvider(provider, present, state))
    .sort((a, b) => Number(b.runs) - Number(a.runs) || (a.provider.metadata.name < b.provider.metadata.name ? -1 : 1));
  /**
   * Crossplane matches ranges against this version, so a tag is preferred to a digest unless a dependent asks for the
   * digest.
   */
  const listedVersion = (source: string, revision: Revision | undefined) => {
    const reference = revision && splitReference(revision.spec.image);
    return !reference ? NOT_INSTALLED : (!pinned.has(source) && reference.tag) || versionOf(reference);
  };

  const sources = new Set(crossplanes.map(({ source }) => source));
  const own: LockEntry[] = [];
  const addEntry = (entry: LockEntry, revision: Revision | undefined) => {
    if (!sources.has(entry.source)) own.push({ ...entry, version: listedVersion(entry.source, revision) });
    sources.add(entry.source);
  };
  for (const { entry, revision } of providers)
    if (entry && !revision?.spec.skipDependencyResolution) addEntry(entry, revision);

  const { of: identityOf } = state.identities;
  const byIdentity = groupBy(providers, ({ provider }) => identityOf(provider.spec.package));
  for (const { package: source } of [...crossplanes, ...own].flatMap(({ dependencies }) => dependencies)) {
    const [holder] = sources.has(source) ? [] : (byIdentity.get(identityOf(source)) ?? []);
    if (!holder) continue;
    const { apiVersion, kind } = holder.provider;
    const name = STAND_IN_PREFIX + hashOf(source).slice(0, 12);
    addEntry({ name, apiVersion, kind, source, version: '', dependencies: [] }, holder.entry && holder.revision);
  }

  const running = new Set(providers.flatMap(({ runs, revision }) => (runs ? [revision?.metadata.name] : [])));
  const satisfiable = own.map((entry) =>
    filterDependencies(
      entry,
      (need) => sources.has(need.package) || (packageKind(need) === 'Function' && running.has(entry.name)),
    ),
  );
  return keepPositions(present, crossplanes, withoutCycles(satisfiable, crossplanes));
}

/** The revision that the Lock should list for a Provider, that revision's entry, and whether the revision runs. */
function describeProvider(provider: Provider, present: readonly LockEntry[], state: ClusterState) {
  const key = keyOf(provider);
  const [committed, current] = [state.committedRevision(key), state.currentRevision(key)];
  const revision =
    committed ?? (current?.spec.desiredState === 'Inactive' || (current && isDeleting(current)) ? undefined : current);
  const listed = () =>
    present.find((entry) => entry.name === revision?.metadata.name && packageKind(entry) === provider.kind);
  // For a revision that xfam has not read yet, Crossplane's entry is the only record of its dependencies.
  const entry = revision && (entryOf(revision, state) ?? (readRecordedMeta(revision) ? undefined : listed()));
  return { provider, revision, entry, runs: committed !== undefined };
}

function packageKind({ kind, type }: LockEntry | LockDependency): string | undefined {
  return kind ?? type ?? undefined;
}

function filterDependencies(entry: LockEntry, test: (dependency: LockDependency) => boolean): LockEntry {
  return { ...entry, dependencies: entry.dependencies.filter(test) };
}

/** Drops from xfam's entries each dependency that is part of a cycle. */
function withoutCycles(own: readonly LockEntry[], crossplanes: readonly LockEntry[]): LockEntry[] {
  const needs = new Map(
    [...crossplanes, ...own].map(({ source, dependencies }) => [source, dependencies.map((it) => it.package)]),
  );
  const cycles = findCycles(needs.keys(), (source) => needs.get(source) ?? []);
  return own.map((entry) => {
    const cycle = cycles.find((members) => members.includes(entry.source));
    return filterDependencies(entry, (need) => !cycle?.includes(need.package));
  });
}

/** Merges both sets of entries in the order of `present`, with new ones last. An unchanged entry is kept as stored. */
function keepPositions(
  present: readonly LockEntry[],
  crossplanes: readonly LockEntry[],
  own: readonly LockEntry[],
): LockEntry[] {
  const unplaced = new Map(own.map((entry) => [entry.source, entry]));
  const placed = present.flatMap((entry) => {
    if (crossplanes.includes(entry)) return entry;
    const wanted = unplaced.get(entry.source);
    unplaced.delete(entry.source);
    return wanted && isSameEntry(wanted, entry) ? entry : (wanted ?? []);
  });
  return [...placed, ...unplaced.values()];
}
