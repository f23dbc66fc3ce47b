// Where the usual next step would undo somebody's work or lose an object, gives the one that does not. Pure.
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
const WITH_ADVICE: readonly Reason[] = [
  'Staged',
  'OwnershipConflict',
  'DuplicatePackage',
  'DeletionWaiting',
  'DependencyConflict',
];

/** The migration that moves package `key`, or keeps it from installing the monolith again. */
export function migrationOf(key: string, migrations: readonly Migration[]): Migration | undefined {
  return migrations.find(({ monolith, members, dependents }) =>
    [monolith.provider, ...members.map(({ provider }) => provider), ...dependents.map((one) => one.package)].some(
      (pkg) => idOf(pkg) === key,
    ),
  );
}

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

/** For a package that runs nothing while others control its CRDs, such as a retired monolith. */
export function standbyAdvice(key: string, state: ClusterState): string | undefined {
  if (state.revisionsOf(key).some(isActive)) return undefined;
  const others = new Set(state.crdsOf(key).flatMap((crd) => state.otherControllerOf(crd, key)?.packageKey ?? []));
  if (others.size === 0) return undefined;
  return `Leave it inactive while its CRDs are controlled by ${listOf([...others].map(nameInKey), 3)}. If this is a migration, go on with xfam migrate.`;
}

export function withSafeAdvice(
  health: Health,
  pkg: Package,
  state: ClusterState,
  migrations: readonly Migration[],
): Health {
  if (health.next === undefined) return health;
  const reason = WITH_ADVICE.find((one) => one === health.state);
  const instead = (next: string) => ({ ...health, message: reason ? REASONS[reason].meaning : health.message, next });
  const migration = migrationOf(keyOf(pkg), migrations);
  if (migration) return instead(migrationAdvice(migration));
  const standby = standbyAdvice(keyOf(pkg), state);
  if (standby && reason === 'Staged') return instead(standby);
  if (standby && reason === 'DeletionWaiting')
    return instead('Other packages control its other CRDs. Install one that holds these too, and it goes.');
  const family = owningFamily(pkg, state);
  if (!family) return health;
  const subject = `ProviderFamily ${family.metadata.name}`;
  return isDeleting(family)
    ? instead(`It goes with ${subject}, once its kinds hold no objects. ${KEEP_MEMBERS}`)
    : { ...health, next: `${health.next} Its version and settings are those of ${subject}.` };
}

export const KEEP_MEMBERS = `To keep the Providers and their objects, annotate the family ${ON_DELETE}=Orphan.`;

/** What names a kind in a group of these CRDs. A kind that is not installed yet counts too. */
export function composersOf(crds: readonly string[], { mentions }: Mentions): string[] {
  const groups = new Set(crds.map((name) => splitCrdName(name).group));
  return [...new Set(mentions.filter(({ group }) => groups.has(group)).map(({ by }) => by))];
}

/** What to check before a package that seems unused is removed. */
export function unreadAdvice({ unread }: Mentions): string | undefined {
  return unread.length > 0 ? `Check first what could not be read: ${listOf(unread, 2)}.` : undefined;
}
