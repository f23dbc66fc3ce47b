// Replaces a package's usual next step where its cause is known, or where following it would undo a migration or a
// family's work, or lose an object.
import { splitCrdName } from '../../../apis/crd.ts';
import { idOf, isDeleting } from '../../../apis/kubernetes.ts';
import { ON_DELETE } from '../../../apis/metadata.ts';
import type { Migration } from '../../../apis/migration.ts';
import { hasRuntime } from '../../../apis/package-kinds.ts';
import { isManual, keyOf, nameInKey, type Package } from '../../../apis/package.ts';
import { type Reason, REASONS } from '../../../apis/reasons.ts';
import { isActive } from '../../../apis/revision.ts';
import type { Mentions } from '../../format/compositions/mentions.ts';
import { listOf } from '../../util/text.ts';
import { lastGoodRevision, trialOutcome } from '../runtime/trial.ts';
import { versionLabel } from '../solver/requirement.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { owningFamily } from '../state/dependents.ts';
import type { Health } from '../state/health.ts';

/** States whose messages tell a user to activate, deactivate or delete something. */
const REASONS_WITH_ADVICE: readonly Reason[] = [
  'Staged',
  'OwnershipConflict',
  'DuplicatePackage',
  'DeletionWaiting',
  'DependencyConflict',
];

/** The migration in which package `key` is the monolith, a member, or a dependent of the monolith. */
export function findMigration(key: string, migrations: readonly Migration[]): Migration | undefined {
  return migrations.find(({ monolith, members, dependents }) =>
    [monolith.provider, ...members.map(({ provider }) => provider), ...dependents.map((one) => one.package)].some(
      (pkg) => idOf(pkg) === key,
    ),
  );
}

/** Tells the user that a migration is under way, and which command continues it. */
export function migrationAdvice({ mode, monolith, rollingBack, healthyAt }: Migration): string {
  const { name } = monolith.provider.metadata;
  const command = `xfam migrate ${name}`;
  const step =
    mode === 'gitops'
      ? `go on with its phases in Git, and check each with ${command} --verify`
      : rollingBack
        ? `finish its rollback with ${command} --rollback`
        : `go on with ${command}${healthyAt ? ' --finalize' : ''}`;
  return `The migration of ${name} is under way. Change none of its packages by hand: ${step}.`;
}

/**
 * Advice to leave a package inactive, if it has no Active revision and other packages control its CRDs, as with a
 * retired monolith.
 */
export function standbyAdvice(key: string, state: ClusterState): string | undefined {
  if (state.revisionsOf(key).some(isActive)) return undefined;
  const others = new Set(state.crdsOf(key).flatMap((crd) => state.foreignControllerOf(crd, key)?.packageKey ?? []));
  if (others.size === 0) return undefined;
  return `Leave it inactive while its CRDs are controlled by ${listOf([...others].map(nameInKey), 3)}. If this is a migration, go on with xfam migrate.`;
}

/** Returns `health` with a next step that fits its cause, and the package's migration or ProviderFamily. */
export function withSafeAdvice(
  health: Health,
  pkg: Package,
  state: ClusterState,
  migrations: readonly Migration[],
): Health {
  const family = owningFamily(pkg, state);
  if (family && isDeleting(family) && health.stage === 'ready') {
    const message = `Its ProviderFamily ${family.metadata.name} is being deleted. It keeps running while its CRDs have objects.`;
    return { state: 'DeletionWaiting', stage: REASONS.DeletionWaiting.stage, message, next: KEEP_MEMBERS };
  }
  if (health.next === undefined) return health;
  const reason = REASONS_WITH_ADVICE.find((one) => one === health.state);
  const instead = (next: string) => ({ ...health, message: reason ? REASONS[reason].meaning : health.message, next });
  const migration = findMigration(keyOf(pkg), migrations);
  if (migration) return instead(migrationAdvice(migration));
  const standby = standbyAdvice(keyOf(pkg), state);
  if (standby && reason === 'Staged') return instead(standby);
  if (standby && reason === 'DeletionWaiting')
    return instead(
      'Other packages control its other CRDs. Install a package that provides the remaining CRDs, and the deletion finishes.',
    );
  const next = adviceForCause(health, pkg, state);
  if (!family) return { ...health, next: next ?? health.next };
  const subject = `ProviderFamily ${family.metadata.name}`;
  return isDeleting(family)
    ? instead(`It is deleted with ${subject}, once its CRDs have no objects. ${KEEP_MEMBERS}`)
    : { ...health, next: next ?? `${health.next} Its version and settings are those of ${subject}.` };
}

/** By state that a change of version can cause: what to do instead of going back. */
const ALTERNATIVES: Readonly<Partial<Record<string, string>>> = {
  UpgradeHeld: 'To go on, fix what the message names.',
  RolledBack: 'Or move on to a release that mends the cause.',
  RolloutHalted: 'The Provider that the message names has the cause.',
  RuntimeUnavailable: "For the cause, read the pod's events and log.",
  PackageUnavailable: REASONS.PackageUnavailable.next,
  VerificationFailed: REASONS.VerificationFailed.next,
  IncompatibleCrossplane: REASONS.IncompatibleCrossplane.next,
  DependencyConflict: 'To go on, change one of the packages that the message names.',
  Unhealthy: 'For the cause, run xfam doctor.',
};

/** The next step with the value to go back to or, if the version has not changed, without any word of going back. */
function adviceForCause({ state: reason }: Health, pkg: Package, state: ClusterState): string | undefined {
  const alternative = ALTERNATIVES[reason];
  if (alternative === undefined) return undefined;
  const isXfams = state.managerOf(keyOf(pkg)) === 'xfam';
  // Crossplane keeps no record of what has worked, so its previous revision is only a guess.
  const earlier = isXfams
    ? lastGoodRevision(keyOf(pkg), state)
    : state.revisionsOf(keyOf(pkg)).find(({ spec }) => spec.image !== pkg.spec.package);
  if (earlier && earlier.spec.image !== pkg.spec.package) {
    const family = owningFamily(pkg, state)?.metadata.name;
    const step = family
      ? `set spec.version of ProviderFamily ${family} to ${versionLabel(earlier.spec.image)}`
      : `set spec.package to ${earlier.spec.image}`;
    const advice = `${isXfams ? 'To go back' : 'If this began with the last upgrade'}, ${step}. ${alternative}`;
    return reason === 'RuntimeUnavailable' && isXfams && mayRollBack(pkg, state)
      ? `The release is on trial, and xfam goes back by itself if the pod keeps failing. ${advice}`
      : advice;
  }
  if (!earlier || !hasRuntime(earlier)) return undefined;
  const config = `DeploymentRuntimeConfig ${earlier.spec.runtimeConfigRef.name}`;
  if (reason === 'UpgradeHeld') return `Its version has not changed. Correct ${config}, or undo its last change.`;
  return reason === 'RuntimeUnavailable'
    ? `This version has run before. ${alternative} If ${config} was changed, undo that.`
    : undefined;
}

/** Whether the package's trial is undecided, and a manager runs that would roll the package back. */
function mayRollBack(pkg: Package, state: ClusterState): boolean {
  const committed = state.committedRevision(keyOf(pkg));
  if (!committed || isManual(pkg) || !state.environment.xfam?.gates['AutomaticRollback']) return false;
  return trialOutcome(committed) === 'undecided';
}

export const KEEP_MEMBERS = `If this was a mistake, or to keep the Providers and their objects, annotate the family ${ON_DELETE}=Orphan.`;

/** The Compositions that name any API group of these CRDs, even with a kind that is not installed. */
export function compositionsUsing(crds: readonly string[], { mentions }: Mentions): string[] {
  const groups = new Set(crds.map((name) => splitCrdName(name).group));
  return [...new Set(mentions.filter(({ group }) => groups.has(group)).map(({ by }) => by))];
}

/** Advice to check the Compositions that could not be read, before a package that seems unused is removed. */
export function unreadAdvice({ unread }: Mentions): string | undefined {
  return unread.length > 0 ? `Check first what could not be read: ${listOf(unread, 2)}.` : undefined;
}
