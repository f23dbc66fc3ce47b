// Decides whether the manager's memory limit has room for another package. It goes by an estimate from the cluster's
// revisions and not by the memory in use, so that every start of the manager, and `plan`, give the same answer.
import { annotationOf, RECORDED_META, STATE_PREFIX } from '../../../apis/metadata.ts';
import { packageKeyOf, REVISION_RESOURCES } from '../../../apis/package-kinds.ts';
import { keyOf, type Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';
import { MIB } from '../../util/limits.ts';
import { count } from '../../util/text.ts';
import type { ClusterState } from '../state/cluster-state.ts';

/** Annotation on a revision: how many kinds its package counts as, in the estimate of the manager's memory. */
export const PACKAGE_SIZE = `${STATE_PREFIX}size`;

const KIB = 1024;
/**
 * The manager's peak memory while all packages are upgraded at once, as `tools/bench/limits.ts` measures it. Every kind
 * counts as active, because an activation policy may activate it at any time.
 */
export const MEMORY_ESTIMATE = { manager: 150 * MIB, package: 224 * KIB, kind: 8 * KIB } as const;
/**
 * What is kept free for the download of a package at the size limits. It is taken only from the part of a limit that
 * exceeds `above`, so that a manager with a smaller limit still accepts ordinary packages.
 */
const DOWNLOAD_ROOM = { bytes: 128 * MIB, above: 256 * MIB } as const;
/** The share of the limit that only dependencies and upgrades may take, as installed packages wait for those. */
const RESERVED_SHARE = 0.04;
/** An upgrade that takes at most this multiple of the installed release's memory is never refused. */
const FREE_GROWTH = 1.25;
const ADVICE_STEP = 64 * MIB;

/** The number of a package's objects or, if that is more, the KiB of names, labels and annotations that stay in memory. */
export function packageSize({ objects, summaryBytes = 0 }: Pick<PackageContent, 'objects' | 'summaryBytes'>): number {
  return Math.max(objects.length, Math.floor(summaryBytes / KIB));
}

/**
 * Returns a problem if a new revision of `pkg`, of `size` kinds, does not fit in the manager's memory limit. Existing
 * revisions are never judged. `admitted` has, by package key, the sizes of new revisions that `state` does not show yet.
 */
export function decideCapacity(
  pkg: Package,
  size: number,
  state: ClusterState,
  admitted: ReadonlyMap<string, number>,
): Problem | undefined {
  const limit = state.environment.xfam?.memoryLimit;
  if (limit === undefined) return undefined;
  const key = keyOf(pkg);
  const own = state.revisionsOf(key);
  // CRDs outlive a revision that someone has deleted, and their package must be able to make that revision again.
  const isInstalled = own.length > 0 || state.ownedObjects(key).length > 0;
  const installedSize = Math.max(state.ownedObjects(key).length, ...own.map(recordedSize));
  if (isInstalled && bytesOf(size) <= FREE_GROWTH * bytesOf(installedSize)) return undefined;

  const revisions = state.list(...REVISION_RESOURCES);
  const sizes = new Map(admitted);
  for (const revision of revisions) {
    const owner = packageKeyOf(revision);
    sizes.set(owner, Math.max(sizes.get(owner) ?? 0, recordedSize(revision)));
  }
  sizes.set(key, size);
  const needed = [...sizes.values()].reduce((sum, one) => sum + bytesOf(one), MEMORY_ESTIMATE.manager);
  const usable = Math.max(Math.min(limit, DOWNLOAD_ROOM.above), limit - DOWNLOAD_ROOM.bytes);
  if (needed <= usable * (1 - RESERVED_SHARE)) return undefined;
  if (needed <= usable && (isInstalled || isNeededBy(revisions, pkg, state))) return undefined;

  const advised = DOWNLOAD_ROOM.bytes + Math.ceil(needed / (1 - RESERVED_SHARE) / ADVICE_STEP) * ADVICE_STEP;
  const subject = size > 0 ? `${pkg.spec.package}, which counts as ${count(size, 'kind')}` : 'another package';
  const { manager, package: perPackage, kind } = MEMORY_ESTIMATE;
  return {
    reason: 'MemoryLimitReached',
    message:
      `xfam's memory limit of ${Math.floor(limit / MIB)}Mi has no room for ${subject}. xfam allows ${manager / MIB}Mi ` +
      `for itself, up to ${DOWNLOAD_ROOM.bytes / MIB}Mi for downloads, ${perPackage / KIB}Ki for each package and ` +
      `${kind / KIB}Ki for each kind, active or not. What is ` +
      `installed keeps running. Raise resources.limits.memory in xfam's Helm values to ${advised / MIB}Mi or more, ` +
      'or remove packages.',
  };
}

/** Admits the revisions among `releases` that do not exist yet, in order. Returns the problems by package key. */
export function refusedReleases(
  releases: readonly { readonly pkg: Package; readonly revision: Revision; readonly content: PackageContent }[],
  state: ClusterState,
): Map<string, Problem> {
  const [admitted, refused] = [new Map<string, number>(), new Map<string, Problem>()];
  for (const { pkg, revision, content } of releases) {
    if (revision.metadata.uid !== undefined || state.managerOf(keyOf(pkg)) !== 'xfam') continue;
    const problem = decideCapacity(pkg, packageSize(content), state, admitted);
    if (problem) refused.set(keyOf(pkg), problem);
    else admitted.set(keyOf(pkg), packageSize(content));
  }
  return refused;
}

function bytesOf(size: number): number {
  return MEMORY_ESTIMATE.package + size * MEMORY_ESTIMATE.kind;
}

/** A revision of Crossplane's, or of an earlier xfam, has no such annotation. */
function recordedSize(revision: Revision): number {
  return Number(annotationOf(revision, PACKAGE_SIZE)) || (revision.status?.objectRefs?.length ?? 0);
}

/** Whether one of `revisions` depends on `pkg`. The members of a family have equal dependencies, which are read once. */
function isNeededBy(revisions: readonly Revision[], pkg: Package, state: ClusterState): boolean {
  const { of: identityOf } = state.identities;
  const identity = identityOf(pkg.spec.package);
  const distinct = new Map(revisions.map((revision) => [annotationOf(revision, RECORDED_META), revision]));
  return [...distinct.values()].some((revision) =>
    state.dependenciesOf(revision).some((dependency) => identityOf(dependency.package) === identity),
  );
}
