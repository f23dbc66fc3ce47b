// Looks up the newer versions of each package and family. The JSON output of `xfam outdated` is a list of these rows.
import { annotationOf, ROLLED_BACK } from '../../../apis/metadata.ts';
import { keyOf, type Package, pullSecretNames } from '../../../apis/package.ts';
import type { Kube } from '../../client/kube/api.ts';
import { splitReference, withVersion } from '../../client/oci/reference.ts';
import { judgeRelease } from '../../cluster/release-facts.ts';
import { describeFindings } from '../../format/crd/findings.ts';
import type { PackageSource } from '../../format/xpkg/content.ts';
import { buildPendingRevision } from '../../model/lifecycle/release-check.ts';
import { highestFirst, parseReleaseTag, satisfies } from '../../model/solver/constraint.ts';
import { chooseVersion, expandFamily, VersionSearch } from '../../model/solver/family.ts';
import { versionLabel } from '../../model/solver/requirement.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { UserError } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { findUpgradeGroups, LOOKUPS_AT_ONCE, type UpgradeGroup } from './groups.ts';

export interface OutdatedRow {
  readonly name: string;
  readonly kind: UpgradeGroup['kind'];
  /** The tag or digest that runs or, for files, that a new cluster would get. For a family, that of its oldest member. */
  readonly current: string;
  /** The newest version that meets `range` and at which every member exists. Null if it is not known. */
  readonly wanted: string | null;
  /** The newest version at which every member exists. Null if it is not known. */
  readonly latest: string | null;
  /** True if `latest` is a higher version than `current`. */
  readonly outdated: boolean;
  /** The constraints that `wanted` meets. */
  readonly range: readonly string[];
  /** For a family, the names of its Providers. */
  readonly members?: readonly string[];
  /** The upgrade check's verdict on `latest`, if it was asked for. */
  readonly check?: UpgradeVerdict;
  readonly warnings: readonly string[];
  /** Why the row is incomplete, such as an unreachable registry. */
  readonly error?: string;
}

export interface UpgradeVerdict {
  readonly verdict: 'passes' | 'warns' | 'held';
  /** A sentence for each member that is held or has warnings. */
  readonly findings: readonly string[];
}

export interface OutdatedOptions {
  readonly source: PackageSource;
  /** The cluster against which to run the upgrade check. */
  readonly checkAgainst?: { readonly kube: Kube; readonly state: ClusterState };
}

/** One row for each family and each other package in `state`. A registry that fails affects only its own rows. */
export async function findOutdated(state: ClusterState, options: OutdatedOptions): Promise<OutdatedRow[]> {
  return mapParallel(await findUpgradeGroups(state, options.source), LOOKUPS_AT_ONCE, async (group) => {
    const { name, kind, packages, constraints: range } = group;
    const images = packages.map((pkg) => state.committedRevision(keyOf(pkg))?.spec.image ?? pkg.spec.package);
    const tags = images.map(versionLabel);
    const isFamily = kind === 'Family' || kind === 'ProviderFamily';
    let row: OutdatedRow = {
      name,
      kind,
      current: highestFirst(tags).at(-1) ?? tags[0] ?? group.family?.spec.version ?? '',
      wanted: null,
      latest: null,
      outdated: false,
      range,
      members: isFamily ? packages.map(({ metadata }) => metadata.name).sort() : undefined,
      warnings: [],
    };
    if (isSideLoaded(group)) return { ...row, warnings: ['It has packagePullPolicy Never, so no registry was asked.'] };
    try {
      const { source, checkAgainst } = options;
      if (group.family && packages.length === 0)
        row = { ...row, current: (await chooseVersion(group.family, source, state.identities)).version };
      row = { ...row, warnings: await findMissingTags(images, group, source) };
      row = { ...row, ...(await findNewest(group, row.current, state, source)) };
      row = { ...row, warnings: [...row.warnings, ...rollbackWarnings(group, [row.wanted, row.latest], state)] };
      if (checkAgainst && row.outdated && row.latest)
        row = { ...row, check: await checkUpgrade(group, row.latest, source, checkAgainst) };
      return row;
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      return { ...row, error: error.message };
    }
  });
}

/** A warning for each of the offered `versions` that xfam has rolled back in this cluster. */
function rollbackWarnings({ packages }: UpgradeGroup, versions: readonly (string | null)[], state: ClusterState) {
  const failed = packages
    .flatMap((pkg) => state.revisionsOf(keyOf(pkg)))
    .filter((revision) => annotationOf(revision, ROLLED_BACK) !== undefined)
    .map(({ spec }) => versionLabel(spec.image));
  return [...new Set(failed)]
    .filter((version) => versions.includes(version))
    .map((version) => `${version} was tried in this cluster, and was rolled back.`);
}

function isSideLoaded({ family, packages }: UpgradeGroup): boolean {
  return (family ? [family] : packages).every(({ spec }) => spec.packagePullPolicy === 'Never');
}

/** A warning for each of the images whose tag or digest its registry no longer has. */
async function findMissingTags(images: readonly string[], { pullSecrets }: UpgradeGroup, source: PackageSource) {
  const warnings = await mapParallel(images, LOOKUPS_AT_ONCE, async (image) => {
    const { tag } = splitReference(image);
    const reference = tag === undefined ? image : withVersion(image, tag);
    const digest = await source.resolve(reference, { pullSecrets });
    return digest ? [] : [`${reference} is not in its registry, so a new node or cluster may be unable to pull it.`];
  });
  return warnings.flat();
}

/** The newest complete versions of the group, within its constraints and overall. Neither is lower than `current`. */
async function findNewest(group: UpgradeGroup, current: string, state: ClusterState, source: PackageSource) {
  const search = new VersionSearch(group.repositories, source, state.identities, { pullSecrets: group.pullSecrets });
  const currentVersion = parseReleaseTag(current);
  const isNewer = (tag: string) => !currentVersion || (parseReleaseTag(tag)?.compare(currentVersion) ?? 0) > 0;
  const newer = (await search.versions({ allows: () => true })).filter(isNewer);
  const firstComplete = async (tags: readonly string[]) => {
    for (const tag of tags) if ('shared' in (await search.release(tag))) return tag;
    return currentVersion ? current : null;
  };

  const isInRange = (tag: string) => group.constraints.every((constraint) => satisfies(tag, constraint));
  // A prerelease counts only where a constraint names one.
  const released = newer.filter((tag) => satisfies(tag, '*') || (group.constraints.length > 0 && isInRange(tag)));
  const latest = await firstComplete(released);
  const wanted = latest && isInRange(latest) ? latest : await firstComplete(released.filter(isInRange));
  return { wanted, latest, outdated: currentVersion !== undefined && latest !== current };
}

/** Runs the upgrade check of `version` for each member of the group. It only reads the cluster. */
async function checkUpgrade(
  { family, packages }: UpgradeGroup,
  version: string,
  source: PackageSource,
  { kube, state }: NonNullable<OutdatedOptions['checkAgainst']>,
): Promise<UpgradeVerdict> {
  const expansion = family && (await expandFamily({ ...family, spec: { ...family.spec, version } }, state, source));
  const upgraded: Package[] =
    expansion?.members.map(({ provider }) => provider) ??
    packages.map((pkg) =>
      Object.assign({}, pkg, { spec: { ...pkg.spec, package: withVersion(pkg.spec.package, version) } }),
    );
  const results = await mapParallel(upgraded, LOOKUPS_AT_ONCE, async (pkg) => {
    const content = await source.load(pkg.spec.package, { pullSecrets: pullSecretNames(pkg) });
    const { problem, blocking, facts } = await judgeRelease(kube, buildPendingRevision(pkg, content, state), state, {
      dryRun: false,
    });
    const text = problem && !blocking ? problem.message : describeFindings(blocking ?? facts.findings ?? []);
    return { isHeld: problem !== undefined, findings: text ? [`${pkg.metadata.name}: ${text}`] : [] };
  });
  const findings = results.flatMap((result) => result.findings);
  return {
    verdict: results.some(({ isHeld }) => isHeld) ? 'held' : findings.length > 0 ? 'warns' : 'passes',
    findings,
  };
}
