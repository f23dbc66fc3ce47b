// Replaces a package's usual next step where following it would undo a migration or a family's work, or lose an object.
import { splitCrdName } from '../../../apis/crd.ts';
import { idOf, isDeleting } from '../../../apis/kubernetes.ts';
import { ON_DELETE } from '../../../apis/metadata.ts';
import type { Migration } from '../../../apis/migration.ts';
import { keyOf, nameInKey, type Package } from '../../../apis/package.ts';
import { type Reason, REASONS } from '../../../apis/reasons.ts';
import { isActive } from '../../../apis/revision.ts';
import type { Mentions } from '../../format/compositions/mentions.ts';
import { listOf } from '../../util/text.ts';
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

/** Returns `health` with a next step that takes the package's migration or ProviderFamily into account. */
export function withSafeAdvice(
  health: Health,
  pkg: Package,
  state: ClusterState,
  migrations: readonly Migration[],
): Health {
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
  const family = owningFamily(pkg, state);
  if (!family) return health;
  const subject = `ProviderFamily ${family.metadata.name}`;
  return isDeleting(family)
    ? instead(`It is deleted with ${subject}, once its CRDs have no objects. ${KEEP_MEMBERS}`)
    : { ...health, next: `${health.next} Its version and settings are those of ${subject}.` };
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
