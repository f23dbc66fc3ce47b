// Whether a release could be installed, whatever its neighbours do: the first half of the cutover's decision.
import { ALLOW_UPGRADE, annotationOf, MIGRATE_STORAGE, ROLLED_BACK } from '../../../apis/metadata.ts';
import { LABEL_LENGTH } from '../../../apis/names.ts';
import { hasRuntime } from '../../../apis/package-kinds.ts';
import { keyOf, type Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { describeFindings, type Finding } from '../../format/crd/findings.ts';
import { splitReference } from '../../client/oci/reference.ts';
import { reservedGroupProblem } from '../rbac/groups.ts';
import { describeFamilyAccessLoss } from '../rbac/membership.ts';
import { runtimeObstacle } from '../runtime/ownership.ts';
import { parseConstraint, satisfies } from '../solver/constraint.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';
import type { Needs } from './facts.ts';
import { newRevision, revisionOfDigest, withSettingsOf } from './revisions.ts';

/** A revision that is to take over. It need not be stored yet. */
export interface PendingRevision {
  readonly pkg: Package;
  readonly revision: Revision;
  readonly content: PackageContent;
}

export interface ReleaseFacts {
  /** What its CRDs do to the live ones and to the objects stored under them. */
  readonly findings: readonly Finding[];
  /** What the API server refuses of the rest that it would write, a sentence each. */
  readonly refusals: readonly string[];
}

export interface ReleaseVerdict {
  readonly problem?: Problem;
  /** The findings behind the problem. */
  readonly blocking?: readonly Finding[];
}

export function decideRelease(
  pending: PendingRevision,
  state: ClusterState,
  facts: Partial<ReleaseFacts>,
): ReleaseVerdict | Needs<ReleaseFacts> {
  const { pkg, revision, content } = pending;
  const key = keyOf(pkg);
  const problem = contentProblem(pkg, content) ?? rolledBackProblem(revision) ?? versionProblem(pending, state);
  if (problem) return { problem };

  if (!facts.findings) return { needs: 'findings' };
  const blocking = blockingFindings(pending, state, facts.findings);
  if (blocking.length > 0) return { problem: holdProblem(pkg, content.digest, blocking), blocking };

  // The rest protects a running pod, which Crossplane stops regardless.
  if (!state.committedRevision(key) || state.isCrossplanes(key)) return {};
  const misconfigured = hasRuntime(revision) ? runtimeObstacle(state, revision, pkg) : undefined;
  if (misconfigured !== undefined) return { problem: { reason: 'RuntimeMisconfigured', message: misconfigured } };
  const lost = isAllowed(pkg, content.digest) ? undefined : describeFamilyAccessLoss(revision, state);
  if (lost !== undefined) return { problem: heldBack(pkg, lost + overrideOf(pkg, content.digest)) };

  if (!facts.refusals) return { needs: 'refusals' };
  return facts.refusals.length > 0 ? { problem: heldBack(pkg, facts.refusals.slice(0, 3).join(' ')) } : {};
}

/** The revision that `content` has, or would get, with the package's settings. */
export function pendingRevisionOf(pkg: Package, content: PackageContent, state: ClusterState): PendingRevision {
  const revisions = state.revisionsOf(keyOf(pkg));
  const present = revisionOfDigest(pkg, revisions, content.digest);
  const revision = present ? withSettingsOf(pkg, present) : newRevision(pkg, content, state);
  return { pkg, revision, content };
}

/** Why this content cannot be installed as `pkg` at all. Such a package gets no revision. */
export function contentProblem(
  { kind, metadata, spec }: Package,
  { meta, objects }: PackageContent,
): Problem | undefined {
  const refused = (flaw: string): Problem => ({
    reason: 'PackageUnavailable',
    message: `${spec.package} cannot be installed: ${flaw}`,
  });
  if (metadata.name.length > LABEL_LENGTH)
    return refused(
      `the ${kind}'s name goes into labels, which hold ${LABEL_LENGTH} characters. Give it a shorter one.`,
    );
  if (meta.kind !== kind)
    return refused(`it is a ${meta.kind} package, so it must be installed as a ${meta.kind}, not a ${kind}`);
  for (const { crd } of objects) {
    const problem = crd && reservedGroupProblem(crd.group);
    if (problem) return refused(`its CRD ${crd.name} is refused: ${problem}`);
  }
  return undefined;
}

export function rolledBackProblem(revision: Revision): Problem | undefined {
  const why = annotationOf(revision, ROLLED_BACK);
  if (why === undefined) return undefined;
  return {
    reason: 'RolledBack',
    message: `${why} Choose another version, or delete revision ${revision.metadata.name} to try it again.`,
  };
}

/** Whether the package's `crossplane.version` rules it out. A malformed one always does. */
export function versionProblem(
  { pkg, content }: Pick<PendingRevision, 'pkg' | 'content'>,
  state: ClusterState,
): Problem | undefined {
  const constraint = content.meta.crossplaneConstraint;
  if (constraint === undefined) return undefined;
  const reason = 'IncompatibleCrossplane';
  if (!parseConstraint(constraint))
    return { reason, message: `its crossplane.version, ${JSON.stringify(constraint)}, is no valid constraint` };
  const version = state.crossplaneVersionFor(keyOf(pkg));
  if (pkg.spec.ignoreCrossplaneConstraints || version === undefined || satisfies(version, constraint)) return undefined;
  const actual =
    version === state.environment.crossplane?.version ? `the cluster runs ${version}` : `xfam stands for ${version}`;
  return {
    reason,
    message: `it needs Crossplane version ${constraint}, and ${actual}. Set ignoreCrossplaneConstraints to install it anyway.`,
  };
}

/** The override names one version, so that it cannot linger and wave a later upgrade through. */
export function isAllowed(pkg: Package, digest: string): boolean {
  const allowed = annotationOf(pkg, ALLOW_UPGRADE);
  return allowed !== undefined && [pkg.spec.package, splitReference(pkg.spec.package).tag, digest].includes(allowed);
}

/**
 * The findings that xfam clears before it commits: those of an empty kind and, if the user has asked for a storage
 * migration, those of a dropped version. Crossplane clears none.
 */
export function clearable(pkg: Package, state: ClusterState, findings: readonly Finding[]): Finding[] {
  if (state.isCrossplanes(keyOf(pkg))) return [];
  const asked = annotationOf(pkg, MIGRATE_STORAGE) === 'true';
  return findings.filter(({ code, severity, touched }) => {
    const isEmpty = severity === 'refused' && touched?.count === 0;
    return code === 'StoredVersionDropped' ? isEmpty || (asked && severity !== 'warning') : isEmpty;
  });
}

/** The findings that hold a package back, given its annotations. */
export function blockingFindings(
  { pkg, content }: Pick<PendingRevision, 'pkg' | 'content'>,
  state: ClusterState,
  findings: readonly Finding[],
): Finding[] {
  const [allowed, cleared] = [isAllowed(pkg, content.digest), clearable(pkg, state, findings)];
  const blocks = ({ severity }: Finding) => severity === 'refused' || (severity === 'hold' && !allowed);
  return findings.filter((finding) => blocks(finding) && !cleared.includes(finding));
}

export function canOverride(blocking: readonly Finding[] = []): boolean {
  return blocking.length > 0 && blocking.every(({ severity }) => severity === 'hold');
}

export function holdProblem(pkg: Package, digest: string, blocking: readonly Finding[]): Problem | undefined {
  if (blocking.length === 0) return undefined;
  return heldBack(pkg, describeFindings(blocking) + (canOverride(blocking) ? overrideOf(pkg, digest) : ''));
}

export function heldBack({ spec }: Package, why: string): Problem {
  return { reason: 'UpgradeHeld', message: `${spec.package} is held back. ${why}` };
}

export function overrideOf({ spec }: Package, digest: string): string {
  return ` To go on regardless, set the annotation ${ALLOW_UPGRADE}=${splitReference(spec.package).tag ?? digest}.`;
}
