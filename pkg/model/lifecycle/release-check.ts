// Decides whether a release can be installed, regardless of other packages. It is the first half of `decideCutover`.
import {
  STATE_PREFIX,
  stateAnnotations,
  ALLOW_UPGRADE,
  annotationOf,
  MIGRATE_STORAGE,
  ROLLED_BACK,
} from '../../../apis/metadata.ts';
import { LABEL_LENGTH } from '../../../apis/names.ts';
import { hasRuntime } from '../../../apis/package-kinds.ts';
import { keyOf, type Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { splitReference } from '../../client/oci/reference.ts';
import { describeFindings, type Finding } from '../../format/crd/findings.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';
import { describeFamilyAccessLoss } from '../rbac/membership.ts';
import { reservedGroupProblem } from '../rbac/rules.ts';
import { runtimeObstacle } from '../runtime/ownership.ts';
import { parseConstraint, satisfies } from '../solver/constraint.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { type Edit, editOf } from './edits.ts';
import type { Needs } from './facts.ts';
import { newRevision, revisionOfDigest, withPackageSettings } from './revisions.ts';

/** A revision that is to be committed. In a plan, it does not exist in the cluster yet. */
export interface PendingRevision {
  readonly pkg: Package;
  readonly revision: Revision;
  readonly content: PackageContent;
}

export interface ReleaseFacts {
  /** How the release's CRDs would affect the live CRDs and their objects. */
  readonly findings: readonly Finding[];
  /** A sentence for each other object, such as the Deployment, whose dry run was refused. */
  readonly refusals: readonly string[];
}

export interface ReleaseVerdict {
  readonly problem?: Problem;
  /** The findings that cause the problem. */
  readonly blocking?: readonly Finding[];
}

/**
 * Returns why the release cannot be installed, or the name of a fact that it needs. With no problem, the release
 * passes.
 */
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

  // The remaining checks protect a running pod, and Crossplane stops that pod whatever they find.
  if (!state.committedRevision(key) || state.managerOf(key) === 'crossplane') return {};
  const misconfigured = hasRuntime(revision) ? runtimeObstacle(state, revision, pkg) : undefined;
  if (misconfigured !== undefined) return { problem: { reason: 'RuntimeMisconfigured', message: misconfigured } };
  const accessLoss = familyAccessProblem(pending, state);
  if (accessLoss) return { problem: accessLoss };

  if (!facts.refusals) return { needs: 'refusals' };
  return facts.refusals.length > 0 ? { problem: upgradeHeldProblem(pkg, facts.refusals.slice(0, 3).join(' ')) } : {};
}

/** The existing revision of `content`, or the one that would be created, with the package's current settings. */
export function buildPendingRevision(pkg: Package, content: PackageContent, state: ClusterState): PendingRevision {
  const revisions = state.revisionsOf(keyOf(pkg));
  const present = revisionOfDigest(pkg, revisions, content.digest);
  const revision = present ? withPackageSettings(pkg, present) : newRevision(pkg, content, state);
  return { pkg, revision, content };
}

/** Why this content can never be installed as the given package. No revision is created for it. */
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

/** Returns a problem if the revision was rolled back, and must therefore not be tried again. */
export function rolledBackProblem(revision: Revision): Problem | undefined {
  const why = annotationOf(revision, ROLLED_BACK);
  if (why === undefined) return undefined;
  return {
    reason: 'RolledBack',
    message: `${why} Revert the change, or delete revision ${revision.metadata.name} to try it again.`,
  };
}

/** Returns a problem if the package's `crossplane.version` constraint is malformed or is not met. */
export function versionProblem(
  { pkg, content }: Pick<PendingRevision, 'pkg' | 'content'>,
  state: ClusterState,
): Problem | undefined {
  const constraint = content.meta.crossplaneConstraint;
  if (constraint === undefined) return undefined;
  const reason = 'IncompatibleCrossplane';
  if (!parseConstraint(constraint))
    return { reason, message: `its crossplane.version, ${JSON.stringify(constraint)}, is no valid constraint` };
  const version = state.constraintCheckVersion(keyOf(pkg));
  if (pkg.spec.ignoreCrossplaneConstraints || version === undefined || satisfies(version, constraint)) return undefined;
  const actual =
    version === state.environment.crossplane?.version ? `the cluster runs ${version}` : `xfam stands for ${version}`;
  return {
    reason,
    message: `it needs Crossplane version ${constraint}, and ${actual}. Set ignoreCrossplaneConstraints to install it anyway.`,
  };
}

/** Annotation on a package: the value of its allow-upgrade annotation, and the first digest that the value matched. */
const ALLOWED_DIGEST = `${STATE_PREFIX}allowed-digest`;

/**
 * True if the allow-upgrade annotation covers `digest`. A tag covers only the first digest that it matched, so that a
 * forgotten annotation lets no later upgrade through, even if the tag moves.
 */
export function isOverridden(pkg: Package, digest: string): boolean {
  const allowed = annotationOf(pkg, ALLOW_UPGRADE);
  if (allowed === undefined || allowed === digest) return allowed === digest;
  const namesRelease = allowed === pkg.spec.package || allowed === splitReference(pkg.spec.package).tag;
  return namesRelease && (boundDigest(pkg) ?? digest) === digest;
}

/** The edit that binds the allow-upgrade annotation to the digest of spec.package, or unbinds an annotation that is gone. */
export function bindOverride(pkg: Package, digest: string | undefined): Edit<Package> | undefined {
  if (boundDigest(pkg) !== undefined) return undefined;
  const record = digest && isOverridden(pkg, digest) ? `${annotationOf(pkg, ALLOW_UPGRADE)} ${digest}` : undefined;
  const annotations = record ? stateAnnotations({ [ALLOWED_DIGEST]: record }) : { [ALLOWED_DIGEST]: undefined };
  return editOf(pkg, { metadata: { annotations } });
}

/** The digest that the present value of the allow-upgrade annotation is bound to, if it is bound. */
function boundDigest(pkg: Package): string | undefined {
  const [value, digest] = annotationOf(pkg, ALLOWED_DIGEST)?.split(' ') ?? [];
  return value === annotationOf(pkg, ALLOW_UPGRADE) ? digest : undefined;
}

/**
 * The findings that xfam resolves by itself before it commits: refusals that concern an empty CRD, and dropped versions
 * if the package has the migrate-storage annotation. None if Crossplane manages the package.
 */
export function resolvableFindings(pkg: Package, state: ClusterState, findings: readonly Finding[]): Finding[] {
  if (state.managerOf(keyOf(pkg)) === 'crossplane') return [];
  const asked = annotationOf(pkg, MIGRATE_STORAGE) === 'true';
  return findings.filter(({ code, severity, touched }) => {
    const isEmpty = severity === 'refused' && touched?.count === 0;
    return code === 'StoredVersionDropped' ? isEmpty || (asked && severity !== 'warning') : isEmpty;
  });
}

/** The findings that hold the upgrade, less those that the package's annotations override or that xfam can resolve. */
export function blockingFindings(
  { pkg, content }: Pick<PendingRevision, 'pkg' | 'content'>,
  state: ClusterState,
  findings: readonly Finding[],
): Finding[] {
  const [allowed, cleared] = [isOverridden(pkg, content.digest), resolvableFindings(pkg, state, findings)];
  const blocks = ({ severity }: Finding) => severity === 'refused' || (severity === 'hold' && !allowed);
  return findings.filter((finding) => blocks(finding) && !cleared.includes(finding));
}

/** True if the allow-upgrade annotation would lift the hold, because the API server refuses none of the changes. */
export function canOverride(blocking: readonly Finding[] = []): boolean {
  return blocking.length > 0 && blocking.every(({ severity }) => severity === 'hold');
}

/** The UpgradeHeld problem for these findings, or undefined if there are none. */
export function holdProblem(pkg: Package, digest: string, blocking: readonly Finding[]): Problem | undefined {
  if (blocking.length === 0) return undefined;
  return upgradeHeldProblem(
    pkg,
    describeFindings(blocking) + (canOverride(blocking) ? overrideAdvice(pkg, digest) : ''),
  );
}

/** An UpgradeHeld problem with the explanation `why`. */
export function upgradeHeldProblem({ spec }: Package, why: string): Problem {
  return { reason: 'UpgradeHeld', message: `${spec.package} is held back. ${why}` };
}

/** The sentence that says how to override a hold. It names the digest if the tag has already been used for another. */
export function overrideAdvice(pkg: Package, digest: string): string {
  const { tag } = splitReference(pkg.spec.package);
  const hasMoved = [tag, pkg.spec.package].includes(annotationOf(pkg, ALLOW_UPGRADE) ?? '');
  return ` To go on regardless, set the annotation ${ALLOW_UPGRADE}=${hasMoved ? digest : (tag ?? digest)}.`;
}

/** Holds a move to another publisher that would leave some member out of its family's role, unless it is overridden. */
export function familyAccessProblem(
  { pkg, revision, content }: PendingRevision,
  state: ClusterState,
): Problem | undefined {
  const lost = isOverridden(pkg, content.digest) ? undefined : describeFamilyAccessLoss(revision, state);
  return lost === undefined ? undefined : upgradeHeldProblem(pkg, lost + overrideAdvice(pkg, content.digest));
}
