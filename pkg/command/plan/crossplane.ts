// What Crossplane does where xfam's decisions would do otherwise.
import { dependencyName } from '../../../apis/names.ts';
import type { Dependency } from '../../../apis/package-meta.ts';
import { keyOf } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { isDigest, sourceOf, splitReference, tryParseReference, withVersion } from '../../client/oci/reference.ts';
import type { CheckedRelease } from '../../cluster/release-facts.ts';
import { describeFindings, type Finding } from '../../format/crd/findings.ts';
import { decideRelease, type PendingRevision } from '../../model/lifecycle/release-check.ts';
import type { DeletionPolicy } from '../../model/lifecycle/removal.ts';
import { highestFirst, parseConstraint } from '../../model/solver/constraint.ts';
import { identities, type Identities } from '../../model/solver/identity.ts';
import type { Catalog, Change, Installation, Resolution } from '../../model/solver/resolution.ts';
import { resolveCluster } from '../../model/solver/resolve.ts';
import { dependenciesToResolve } from '../../model/solver/slot.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import type { Notice } from './model.ts';
import type { PackagePlan } from './package-plan.ts';

/** To Crossplane, a package is the text of its repository: it knows no aliases, and a rewrite implies none. */
export function identitiesIn(state: ClusterState): Identities {
  return isCrossplaneAlone(state) ? identities([], []) : state.identities;
}

/** Whether xfam has no package, and is to get none. */
export function isCrossplaneAlone(state: ClusterState): boolean {
  const { manageProviders, aboutToBeTaken } = state.environment;
  const isAsked = manageProviders === 'all' || Boolean(aboutToBeTaken?.size);
  return state.manager === 'crossplane' && !isAsked && state.packages.every((pkg) => state.isCrossplanes(keyOf(pkg)));
}

/** It stops only at what the API server refuses, and knows none of the annotations that lift a hold. */
export function crossplaneCheck(pending: PendingRevision, { facts }: CheckedRelease, state: ClusterState) {
  const findings = facts.findings ?? [];
  const refused = { ...facts, findings: findings.filter(({ severity }) => severity !== 'hold') };
  const verdict = decideRelease(pending, state, refused);
  const { problem, blocking } = 'needs' in verdict ? {} : verdict;
  return {
    facts: refused,
    risk: harmOf(findings.filter(({ severity }) => severity !== 'warning')),
    problem: blocking ? harmOf(blocking) : problem,
  };
}

/** Findings in words that speak neither of a hold nor of xfam's annotations. */
function harmOf(findings: readonly Finding[]): Problem | undefined {
  const message = describeFindings(findings, 'crossplane');
  return findings.length > 0 ? { reason: 'UpgradeHeld', message } : undefined;
}

/** Whether Crossplane switches to it, and stops the old revision, whatever comes of that. */
export function isTriedAnyway({ key, pending, withheld, problem }: PackagePlan, state: ClusterState): boolean {
  return state.isCrossplanes(key) && !withheld && pending !== undefined && problem?.reason !== 'PackageUnavailable';
}

/** A user's deletion takes everything. xfam's own controllers delete only what is empty, even beside Crossplane. */
export function crossplaneDeletionPolicy(byUser: boolean): DeletionPolicy {
  return byUser ? 'Delete' : 'Protect';
}

export async function resolveAsCrossplane(
  given: readonly Installation[],
  catalog: Catalog,
  includeFunctions: boolean,
): Promise<Resolution> {
  const { installations, changes } = await installMissing(given, catalog, includeFunctions);
  const input = { installations, identities: identities([], []), moveDependencies: false, includeFunctions };
  return { ...(await resolveCluster(input, catalog)), changes, unneeded: [] };
}

/** xfam's part in a cluster that Crossplane runs. It installs its own dependencies, and lists its aliases in the Lock. */
interface Share {
  readonly isOwn: (it: Installation | Change) => boolean;
  readonly identities: Identities;
}

/** It gives a missing dependency the highest tag that its first dependent takes, and never goes back on it. */
export async function installMissing(
  given: readonly Installation[],
  catalog: Catalog,
  includeFunctions = false,
  share?: Share,
) {
  const [installations, changes]: [Installation[], Change[]] = [[...given], []];
  const sources = new Set(given.map(({ reference }) => sourceOf(reference)));
  const aliased = new Set(share && given.filter(share.isOwn).map(({ reference }) => share.identities.of(reference)));
  for (const dependent of installations) {
    for (const dependency of dependenciesToResolve(dependent, dependent.wanted, includeFunctions)) {
      if (share?.isOwn(dependent) && dependency.kind !== 'Function') continue;
      if (sources.has(dependency.package) || (share && aliased.has(share.identities.of(dependency.package)))) continue;
      sources.add(dependency.package);
      // The solver meets the same failure, and explains it.
      const found = await installAsCrossplane(dependency, dependent.name, catalog).catch(() => undefined);
      if (!found) continue;
      const { change, wanted } = found;
      const automatic = share?.isOwn(change) ?? false;
      installations.push({ ...change, createdAt: '9999', automatic, skipDependencyResolution: false, wanted });
      changes.unshift(change);
    }
  }
  return { installations, changes };
}

/** Undefined when no release meets the constraint. */
async function installAsCrossplane(dependency: Dependency, dependent: string, catalog: Catalog) {
  const { kind, package: source, constraint } = dependency;
  const wanted = await highestRelease(dependency, catalog);
  if (!wanted) return undefined;
  const name = dependencyName(tryParseReference(source)?.repository ?? source);
  const reason = `${dependent} needs ${constraint}`;
  const change: Change = { action: 'install', kind, name, reference: wanted.reference, pullSecrets: [], reason };
  return { change, wanted };
}

async function highestRelease({ package: source, constraint }: Dependency, catalog: Catalog) {
  if (isDigest(constraint)) return catalog.release(withVersion(source, constraint), []);
  const parsed = parseConstraint(constraint);
  const [highest] = parsed ? highestFirst(await catalog.tags(source, []), parsed) : [];
  return highest === undefined ? undefined : catalog.release(withVersion(source, highest), []);
}

/** It records a pinned package under its digest, which meets no version constraint. */
export function pinNotices(plans: readonly PackagePlan[], state: ClusterState): Notice[] {
  const pinned = new Map(
    plans
      .filter(({ key, pkg }) => state.isCrossplanes(key) && splitReference(pkg.spec.package).digest)
      .map(({ key, pkg }) => [sourceOf(pkg.spec.package), key]),
  );
  return plans.flatMap(({ key: subject, pkg, pending }) =>
    (pkg.spec.skipDependencyResolution || !state.isCrossplanes(subject)
      ? []
      : (pending?.content.meta.dependencies ?? [])
    ).flatMap((dependency): Notice[] => {
      const other = isDigest(dependency.constraint) ? undefined : pinned.get(dependency.package);
      const message = `Crossplane will not see that ${other}, which is pinned to a digest, meets ${dependency.constraint}. Set skipDependencyResolution.`;
      return other ? [{ severity: 'warning', code: 'PinnedDependency', subject, message, harm: true }] : [];
    }),
  );
}
