// xfam's part of a Lock that Crossplane resolves by. Crossplane stops at a repeated source or a cycle, and installs
// nothing while the first missing dependency stays missing. So no entry of xfam's ever gives it one of those.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { type LockDependency, type LockEntry, STAND_IN_PREFIX } from '../../../apis/lock.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { keyOf, PROVIDERS, type Provider } from '../../../apis/package.ts';
import { PROVIDER_REVISIONS, recordedMetaOf, type Revision } from '../../../apis/revision.ts';
import { isDigest, splitReference, versionOf } from '../../client/oci/reference.ts';
import { groupBy } from '../../util/collections.ts';
import { hashOf } from '../../util/hash.ts';
import { packagesBeingRecreated } from '../lifecycle/undelete.ts';
import { cyclesOf } from '../solver/graph.ts';
import { entryOf, isSameEntry } from '../solver/lock.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { isReturning } from './marks.ts';

/** Meets no usual constraint, so a Configuration that needs the Provider stays unhealthy, and says why. */
const NOT_INSTALLED = 'v0.0.0-not-installed';

/** Crossplane's entries stay as they are, and all keep their place. */
export function sharedLockEntries(present: readonly LockEntry[], state: ClusterState): LockEntry[] {
  const isOwn = (key: string) => state.isHandedOver(key) && !isReturning(state.packageOf(key));
  const theirs = present.filter((entry) => {
    if (kindOf(entry) !== PROVIDERS.kind) return true;
    const revision = state.get(PROVIDER_REVISIONS, entry.name);
    return revision !== undefined && !isOwn(packageKeyOf(revision));
  });
  const pinned = new Set(
    theirs.flatMap(({ dependencies }) => dependencies.filter((it) => isDigest(it.constraints)).map((it) => it.package)),
  );
  const providers = [
    ...state.list(PROVIDERS),
    ...packagesBeingRecreated(state).filter((pkg) => pkg.kind === 'Provider'),
  ]
    .filter((provider) => isOwn(keyOf(provider)))
    .map((provider) => listingOf(provider, present, state))
    .sort((a, b) => Number(b.runs) - Number(a.runs) || (a.provider.metadata.name < b.provider.metadata.name ? -1 : 1));
  /** Crossplane compares a range with the version, so a tag beside a digest serves better than the digest. */
  const versionFor = (source: string, revision: Revision | undefined) => {
    const reference = revision && splitReference(revision.spec.image);
    return !reference ? NOT_INSTALLED : (!pinned.has(source) && reference.tag) || versionOf(reference);
  };

  const sources = new Set(theirs.map(({ source }) => source));
  const own: LockEntry[] = [];
  const list = (entry: LockEntry, revision: Revision | undefined) => {
    if (!sources.has(entry.source)) own.push({ ...entry, version: versionFor(entry.source, revision) });
    sources.add(entry.source);
  };
  for (const { entry, revision } of providers)
    if (entry && !revision?.spec.skipDependencyResolution) list(entry, revision);

  const { of: identityOf } = state.identities;
  const byIdentity = groupBy(providers, ({ provider }) => identityOf(provider.spec.package));
  for (const { package: source } of [...theirs, ...own].flatMap(({ dependencies }) => dependencies)) {
    const [holder] = sources.has(source) ? [] : (byIdentity.get(identityOf(source)) ?? []);
    if (!holder) continue;
    const { apiVersion, kind } = holder.provider;
    const name = STAND_IN_PREFIX + hashOf(source).slice(0, 12);
    list({ name, apiVersion, kind, source, version: '', dependencies: [] }, holder.entry && holder.revision);
  }

  const running = new Set(providers.flatMap(({ runs, revision }) => (runs ? [revision?.metadata.name] : [])));
  const met = own.map((entry) =>
    keeping(entry, (need) => sources.has(need.package) || (kindOf(need) === 'Function' && running.has(entry.name))),
  );
  return inPlace(present, theirs, withoutCycles(met, theirs));
}

function listingOf(provider: Provider, present: readonly LockEntry[], state: ClusterState) {
  const key = keyOf(provider);
  const [committed, current] = [state.committedRevision(key), state.currentRevision(key)];
  const revision =
    committed ?? (current?.spec.desiredState === 'Inactive' || (current && isDeleting(current)) ? undefined : current);
  const listed = () =>
    present.find((entry) => entry.name === revision?.metadata.name && kindOf(entry) === provider.kind);
  // Of a revision that xfam has yet to read, Crossplane's entry is all that is known.
  const entry = revision && (entryOf(revision, state) ?? (recordedMetaOf(revision) ? undefined : listed()));
  return { provider, revision, entry, runs: committed !== undefined };
}

function kindOf({ kind, type }: LockEntry | LockDependency): string | undefined {
  return kind ?? type ?? undefined;
}

function keeping(entry: LockEntry, test: (dependency: LockDependency) => boolean): LockEntry {
  return { ...entry, dependencies: entry.dependencies.filter(test) };
}

function withoutCycles(own: readonly LockEntry[], theirs: readonly LockEntry[]): LockEntry[] {
  const needs = new Map(
    [...theirs, ...own].map(({ source, dependencies }) => [source, dependencies.map((it) => it.package)]),
  );
  const cycles = cyclesOf(needs.keys(), (source) => needs.get(source) ?? []);
  return own.map((entry) => {
    const cycle = cycles.find((members) => members.includes(entry.source));
    return keeping(entry, (need) => !cycle?.includes(need.package));
  });
}

function inPlace(present: readonly LockEntry[], theirs: readonly LockEntry[], own: readonly LockEntry[]): LockEntry[] {
  const unplaced = new Map(own.map((entry) => [entry.source, entry]));
  const placed = present.flatMap((entry) => {
    if (theirs.includes(entry)) return entry;
    const wanted = unplaced.get(entry.source);
    unplaced.delete(entry.source);
    return wanted && isSameEntry(wanted, entry) ? entry : (wanted ?? []);
  });
  return [...placed, ...unplaced.values()];
}
