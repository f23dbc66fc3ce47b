// What stands between a revision and taking over. Each function names one obstacle, or none.
import { isDeleting, type KubeObject } from '../../apis/kubernetes.ts';
import { ALLOW_UPGRADE, annotationOf, MIGRATE_STORAGE } from '../../apis/marks.ts';
import type { Package, PackageKind } from '../../apis/package.ts';
import type { Problem } from '../../apis/reasons.ts';
import { CROSSPLANE_VERSION } from '../../apis/version.ts';
import { describeFindings, type Finding } from '../crd/findings.ts';
import { rivalOf, type Owners, type Rival } from '../crd/ownership.ts';
import { splitReference } from '../oci/reference.ts';
import { reservedGroupProblem } from '../rbac/groups.ts';
import { parseConstraint, satisfies } from '../solver/constraint.ts';
import { listOf } from '../util/text.ts';
import type { PackageContent } from '../xpkg/content.ts';

/** Why this content cannot be installed as a `kind` at all. Such a package gets no revision. */
export function packageProblem(kind: PackageKind, { meta, objects }: PackageContent): string | undefined {
  if (meta.kind !== kind)
    return `it is a ${meta.kind} package, so it must be installed as a ${meta.kind}, not a ${kind}`;
  for (const { crd } of objects) {
    const problem = crd && reservedGroupProblem(crd.group);
    if (problem) return `its CRD ${crd.name} is refused: ${problem}`;
  }
  return undefined;
}

/** Whether the package's `crossplane.version` rules it out. A malformed one always does. */
export function versionProblem(constraint: string | undefined, ignore: boolean): Problem | undefined {
  if (constraint === undefined) return undefined;
  const reason = 'IncompatibleCrossplane';
  if (!parseConstraint(constraint))
    return { reason, message: `its crossplane.version, ${JSON.stringify(constraint)}, is no valid constraint` };
  if (ignore || satisfies(CROSSPLANE_VERSION, constraint)) return undefined;
  const message = `it needs Crossplane version ${constraint}, and xfam stands for ${CROSSPLANE_VERSION}. Set ignoreCrossplaneConstraints to install it anyway.`;
  return { reason, message };
}

/** The override names one version, so that it cannot linger and wave a later upgrade through. */
function isAllowed(pkg: Package, digest: string): boolean {
  const allowed = annotationOf(pkg, ALLOW_UPGRADE);
  return allowed !== undefined && [pkg.spec.package, splitReference(pkg.spec.package).tag, digest].includes(allowed);
}

/** The findings that a storage migration will clear, if the user has asked for one. */
export function migratable(pkg: Package, findings: readonly Finding[]): Finding[] {
  const asked = annotationOf(pkg, MIGRATE_STORAGE) === 'true';
  return findings.filter(({ code, severity }) => asked && code === 'StoredVersionDropped' && severity !== 'warning');
}

/** The findings that hold `pkg` back, given its annotations. */
export function blockingFindings(pkg: Package, digest: string, findings: readonly Finding[]): Finding[] {
  const [allowed, cleared] = [isAllowed(pkg, digest), migratable(pkg, findings)];
  const blocks = ({ severity }: Finding) => severity === 'refused' || (severity === 'hold' && !allowed);
  return findings.filter((finding) => blocks(finding) && !cleared.includes(finding));
}

export function holdProblem(pkg: Package, digest: string, blocking: readonly Finding[]): Problem | undefined {
  if (blocking.length === 0) return undefined;
  const version = splitReference(pkg.spec.package).tag ?? digest;
  const override = blocking.every(({ severity }) => severity === 'hold')
    ? ` To go on regardless, set the annotation ${ALLOW_UPGRADE}=${version}.`
    : '';
  return {
    reason: 'UpgradeHeld',
    message: `${pkg.spec.package} is held back. ${describeFindings(blocking)}${override}`,
  };
}

export interface Contest extends Rival {
  readonly live: KubeObject;
}

/** The objects among `lives` that something else controls. */
export function contestsOver(lives: readonly (KubeObject | undefined)[], key: string, owners: Owners): Contest[] {
  return lives.flatMap((live) => {
    const rival = live && rivalOf(live, key, owners);
    return live && rival ? [{ ...rival, live }] : [];
  });
}

export function ownershipProblem(contests: readonly Contest[], owners: Owners): Problem | undefined {
  const [first] = contests;
  if (!first) return undefined;
  const { kind, name, uid } = first.controller;
  const names = contests.filter(({ controller }) => controller.uid === uid).map(({ live }) => live.metadata.name);
  const rival = first.packageKey === undefined ? undefined : owners.packageOf(first.packageKey);
  const next =
    rival && isDeleting(rival)
      ? `Control passes once the deletion of ${rival.metadata.name} has finished.`
      : 'Delete or deactivate it first or, to move off a monolith, run xfam migrate.';
  return { reason: 'OwnershipConflict', message: `${kind} ${name} controls ${listOf(names, 3)}. ${next}` };
}
