// Predicts what Crossplane does with its packages, where that differs from xfam's decisions.
import { keyOf } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { isDigest, sourceOf, splitReference } from '../../client/oci/reference.ts';
import type { CheckedRelease } from '../../cluster/release-facts.ts';
import { describeFindings, type Finding } from '../../format/crd/findings.ts';
import { decideRelease, type PendingRevision } from '../../model/lifecycle/release-check.ts';
import type { DeletionPolicy } from '../../model/lifecycle/removal.ts';
import { identities, type Identities } from '../../model/solver/identity.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { Notice } from './model.ts';
import type { PackagePlan } from './package-plan.ts';

/**
 * Which references name the same package. Crossplane compares repositories as text, and ignores aliases and rewrites.
 */
export function effectiveIdentities(state: ClusterState): Identities {
  return isCrossplaneAlone(state) ? identities([], []) : state.identities;
}

/** Whether Crossplane manages every package, both now and after the plan. */
export function isCrossplaneAlone(state: ClusterState): boolean {
  const { manageProviders, aboutToBeTaken } = state.environment;
  const isAsked = manageProviders === 'all' || Boolean(aboutToBeTaken?.size);
  return (
    state.manager === 'crossplane' &&
    !isAsked &&
    state.packages.every((pkg) => state.managerOf(keyOf(pkg)) === 'crossplane')
  );
}

/**
 * Judges an upgrade that Crossplane carries out. `problem` is what the API server would refuse. `risk` is what xfam
 * would hold the upgrade for, and Crossplane lets through.
 */
export function checkUpgradeAsCrossplane(pending: PendingRevision, { facts }: CheckedRelease, state: ClusterState) {
  const findings = facts.findings ?? [];
  const refused = { ...facts, findings: findings.filter(({ severity }) => severity !== 'hold') };
  const verdict = decideRelease(pending, state, refused);
  const { problem, blocking } = 'needs' in verdict ? {} : verdict;
  return {
    facts: refused,
    risk: findingsAsProblem(findings.filter(({ severity }) => severity !== 'warning')),
    problem: blocking ? findingsAsProblem(blocking) : problem,
  };
}

/** Words the findings for a package of Crossplane's, without xfam's annotations. Undefined if there are none. */
function findingsAsProblem(findings: readonly Finding[]): Problem | undefined {
  const message = describeFindings(findings, 'crossplane');
  return findings.length > 0 ? { reason: 'UpgradeHeld', message } : undefined;
}

/** Whether Crossplane activates the new revision and stops the old one, even if the new one has a problem. */
export function crossplaneActivatesRegardless(
  { key, pending, withheld, problem }: PackagePlan,
  state: ClusterState,
): boolean {
  return (
    state.managerOf(key) === 'crossplane' &&
    !withheld &&
    pending !== undefined &&
    problem?.reason !== 'PackageUnavailable'
  );
}

/** Under Crossplane, a user's deletion destroys the objects. xfam's own controllers delete only unused packages. */
export function crossplaneDeletionPolicy(byUser: boolean): DeletionPolicy {
  return byUser ? 'Delete' : 'Protect';
}

/**
 * Warns of dependencies that are pinned to a digest. Crossplane's Lock lists the digest, which meets no version range.
 */
export function pinnedDependencyNotices(plans: readonly PackagePlan[], state: ClusterState): Notice[] {
  const pinned = new Map(
    plans
      .filter(({ key, pkg }) => state.managerOf(key) === 'crossplane' && splitReference(pkg.spec.package).digest)
      .map(({ key, pkg }) => [sourceOf(pkg.spec.package), key]),
  );
  return plans.flatMap(({ key: subject, pkg, pending }) =>
    (pkg.spec.skipDependencyResolution || state.managerOf(subject) === 'xfam'
      ? []
      : (pending?.content.meta.dependencies ?? [])
    ).flatMap((dependency): Notice[] => {
      const other = isDigest(dependency.constraint) ? undefined : pinned.get(dependency.package);
      const message = `Crossplane will not see that ${other}, which is pinned to a digest, meets ${dependency.constraint}. Set skipDependencyResolution.`;
      return other ? [Notice.breaks('PinnedDependency', message, subject)] : [];
    }),
  );
}
