// Read-only checks that gate the steps of a migration and `--verify`. Each returns what is not yet true, in words, so
// an empty list means that the check passes.
import { isControlledBy, isDeleting, namesOf, type KubeObject } from '../../../apis/kubernetes.ts';
import { Migration, type MigrationMember } from '../../../apis/migration.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { keyOf, providerKey, type Package } from '../../../apis/package.ts';
import { isActive, readRecordedMeta, type Revision } from '../../../apis/revision.ts';
import { readCompositions } from '../../cluster/compositions.ts';
import { memberNames, monolithName } from '../../cluster/migration-journal.ts';
import { judgeRemoval } from '../../cluster/objects.ts';
import { describeCounts } from '../../format/crd/counts.ts';
import { crdsDeletedWithPackage } from '../../model/lifecycle/removal.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { dependencyGraph, resolvesDependencies } from '../../model/state/dependents.ts';
import { packageHealthFromStatus } from '../../model/state/health.ts';
import { kindsMentioned, distinctNeeds, describeNeed } from '../../model/usage/needs.ts';
import { count, listOf } from '../../util/text.ts';
import { describeSample, compareWithInventory } from './inventory.ts';
import type { MigrationView } from './session.ts';
import { lookUpKinds } from './survey.ts';

const NO_MEMBER = 'no family member provides this CRD. Add its service with --keep';

/**
 * Checks that every member is staged, and that no package depends on the monolith, which the package manager would
 * install again. Packages that were installed after the plan are included.
 */
export function checkReadyToStopMonolith({ state, migration }: MigrationView): string[] {
  return [
    ...migration.members.flatMap((member) => checkStaged(state, member)),
    ...state.packages.flatMap((pkg) => checkDependencyOnMonolith(state, migration, pkg)),
  ];
}

/** Checks that the monolith has stopped and that every member is running. */
export function checkOnlyFamilyRuns({ state, migration }: MigrationView): string[] {
  const { members } = migration;
  return [...checkStopped(state, monolithName(migration)), ...members.flatMap((member) => checkRunning(state, member))];
}

/** Lists the monolith's kinds that have objects and that no member provides. The user has to resolve these. */
export async function checkKindsWithoutMember({ kube, state, migration }: MigrationView): Promise<string[]> {
  const { nonEmpty } = await judgeRemoval(kube, providerKey(monolithName(migration)), 'Protect', state);
  return describeCounts(nonEmpty).map((kind) => `${kind}: ${NO_MEMBER}, or delete its objects`);
}

/** Lists the CRDs and objects of the inventory that no longer exist with the same UID. */
export async function checkNoObjectLost(view: MigrationView): Promise<string[]> {
  const { migration } = view;
  if (view.accepted.includes('missing-objects')) return [];
  if (!migration.inventory) return ['the record has no inventory'];
  const { missing } = await compareWithInventory(view, monolithName(migration), migration.inventory, 'metadata');
  const lost = `${count(missing.count, 'object was', 'objects were')} deleted or recreated since the backup (${describeSample(missing)}); if that is intended, add --accept missing-objects`;
  return [...checkNoCrdLost(view), ...(missing.count > 0 ? [lost] : [])];
}

/**
 * Lists the Compositions that use a kind which will be deleted with the monolith, and those that cannot be read and
 * that the user has not accepted. Both can have appeared since the plan.
 */
export async function checkCompositions({ kube, accepted, state, migration }: MigrationView): Promise<string[]> {
  const dropped = namesOf(crdsDeletedWithPackage(providerKey(monolithName(migration)), state));
  if (dropped.length === 0) return [];
  const { mentions, unread } = await readCompositions(kube);
  const used = distinctNeeds(kindsMentioned(lookUpKinds(dropped, await kube.discoverAll()), mentions));
  const isAccepted = (what: string) =>
    accepted.includes('unread-compositions') || migration.acceptedUnread?.includes(what);
  const consent = `If that needs none of the ${count(dropped.length, 'dropped kind')}, add --accept unread-compositions`;
  return [
    ...used.filter(({ optional }) => !optional).map((need) => `${describeNeed(need)}: ${NO_MEMBER}`),
    ...unread.filter((what) => !isAccepted(what)).map((what) => `xfam could not read ${what}. ${consent}`),
  ];
}

/** A Provider that takes CRDs over: a member in a migration, or the monolith in a rollback. */
export type ReceivingProvider = Pick<MigrationMember, 'provider' | 'inherits' | 'runs'>;

/**
 * Checks that a Provider co-owns the CRDs that it will take over, and is in the Lock. Without the Lock entry,
 * Crossplane would install it a second time for a package that depends on it.
 */
export function checkStaged(state: ClusterState, receiver: ReceivingProvider): string[] {
  return checkCurrentRevision(state, receiver, (pkg, revision) => {
    const isOwned = (crd: KubeObject) =>
      state.successorsOf(crd, '').some((owner) => packageKeyOf(owner) === keyOf(pkg));
    const unowned = existingCrds(state, receiver.inherits).filter((crd) => !isOwned(crd));
    if (unowned.length > 0) return `does not own ${listNames(unowned)}`;
    const belongsInLock = revision.spec.desiredState !== 'Inactive' && !pkg.spec.skipDependencyResolution;
    return belongsInLock && !state.lockEntryOf(revision) ? 'is not in the Lock' : undefined;
  });
}

/**
 * Checks that a Provider is active, controls its CRDs, has an available Deployment and is healthy. Its conditions alone
 * are not enough, because Crossplane also reports a staged revision as healthy.
 */
export function checkRunning(state: ClusterState, receiver: ReceivingProvider): string[] {
  return checkCurrentRevision(state, receiver, (pkg, revision) => {
    if (!isActive(revision)) return 'is not active';
    const uncontrolled = existingCrds(state, receiver.inherits).filter((crd) => !isControlledBy(crd, revision));
    if (uncontrolled.length > 0) return `does not control ${listNames(uncontrolled)}`;
    const conditions = state.deploymentsOf(revision)[0]?.status?.conditions ?? [];
    const available = conditions.some(({ type, status }) => type === 'Available' && status === 'True');
    if (receiver.runs && !available) return 'has no available Deployment';
    return packageHealthFromStatus(pkg, state).state === 'Available' ? undefined : 'is not healthy';
  });
}

/**
 * Checks that a Provider has no active revision, Deployment or pod, and controls no CRD. With `requireOwnershipDropped:
 * false`, a Provider of xfam's may still control CRDs: xfam lets another package take CRDs from an inactive revision.
 */
export function checkStopped(state: ClusterState, name: string, { requireOwnershipDropped = true } = {}): string[] {
  const key = providerKey(name);
  const revisions = state.revisionsOf(key);
  const controls = (definition: KubeObject) => revisions.some((revision) => isControlledBy(definition, revision));
  const controlled = state.crdsOf(key).filter((crd) => state.withMrd(crd).some(controls));
  const pods = revisions.flatMap((revision) => state.podsOf(revision));
  if (revisions.some(isActive)) return [`${name} is still active`];
  if (controlled.length > 0 && (requireOwnershipDropped || state.managerOf(key) === 'crossplane'))
    return [`${name} still controls ${listNames(controlled)}`];
  if (revisions.some((revision) => state.deploymentsOf(revision)[0])) return [`${name} still has a Deployment`];
  return pods.length > 0 ? [`${name} still has ${count(pods.length, 'pod')}`] : [];
}

/** Checks that a Provider and its revisions are gone, and that none of its CRDs is still terminating. */
export function checkDeleted(state: ClusterState, name: string): string[] {
  const key = providerKey(name);
  const pkg = state.packageOf(key);
  if (pkg) return [`${name} still exists${describeFailingCondition(state, pkg)}`];
  if (state.revisionsOf(key).length > 0) return [`${name} still has revisions`];
  const terminating = state.crdsOf(key).filter(isDeleting);
  return terminating.length > 0 ? [`${listNames(terminating)} must still be deleted`] : [];
}

/** Reports whether `pkg` still depends on the monolith, through its metadata or its Lock entry. */
export function checkDependencyOnMonolith(
  state: ClusterState,
  { monolith, dependents }: Migration,
  pkg: Package,
): string[] {
  const revision = state.currentRevision(keyOf(pkg));
  if (!revision) return [];
  const { of: identityOf } = state.identities;
  const namesMonolith = (dependencies: readonly { package: string }[] = []) =>
    dependencies.some((needed) => identityOf(needed.package) === identityOf(monolith.provider.spec.package));
  const isListed = namesMonolith(state.lockEntryOf(revision)?.dependencies);
  // Crossplane keeps a package's dependencies only in the Lock. Once that entry is cleared, use the migration record.
  const recorded = dependents.find(({ package: { spec } }) => spec.package === revision.spec.image);
  const isDeclared = namesMonolith(readRecordedMeta(revision)?.dependencies ?? recorded?.dependencies);
  if (resolvesDependencies(revision) && (isListed || isDeclared)) {
    return [
      `${keyOf(pkg)} still depends on ${monolith.provider.metadata.name}: upgrade it to a version that depends on the family, or set its skipDependencyResolution`,
    ];
  }
  return isListed ? [`the Lock still lists the dependencies of ${keyOf(pkg)}; xfam doctor --fix clears them`] : [];
}

/**
 * Lists the packages outside the family that depend on a member. If a rollback deleted that member, the package manager
 * would install it again beside the monolith.
 */
export function checkNothingDependsOnFamily(state: ClusterState, migration: Migration): string[] {
  const keys = memberNames(migration).map(providerKey);
  const { dependentsOf } = dependencyGraph(state);
  return keys
    .flatMap((key) => state.packageOf(key) ?? [])
    .flatMap((pkg) =>
      dependentsOf(pkg)
        .filter(({ dependentKey }) => !keys.includes(dependentKey))
        .map(
          ({ dependentKey }) =>
            `${dependentKey} depends on ${pkg.metadata.name}. Set it back to its earlier version, or delete it.`,
        ),
    );
}

/** Lists the CRDs with objects that were replaced or deleted, or are being deleted, since the inventory was taken. */
export function checkNoCrdLost({ state, migration: { inventory, backup } }: MigrationView): string[] {
  return (inventory?.occupied ?? []).flatMap((name) => {
    const crd = state.crd(name);
    const isIntact = crd && !isDeleting(crd) && crd.metadata.uid === inventory?.crds[name];
    return isIntact ? [] : `the CRD ${name} was deleted or recreated; the backup is ${backup}`;
  });
}

/** Runs `check` on a Provider's current revision, or reports that the Provider or its revision is missing. */
function checkCurrentRevision(
  state: ClusterState,
  { provider }: ReceivingProvider,
  check: (pkg: Package, revision: Revision) => string | undefined,
): string[] {
  const { name } = provider.metadata;
  const pkg = state.packageOf(providerKey(name));
  if (!pkg) return [`${name} does not exist`];
  if (isDeleting(pkg)) return [`${name} is being deleted`];
  const revision = state.currentRevision(keyOf(pkg));
  const unmet = revision ? check(pkg, revision) : 'has no revision';
  return unmet === undefined ? [] : [`${name} ${unmet}${describeFailingCondition(state, pkg)}`];
}

/** Returns the message of the first False condition of a package or its revision, in parentheses, or ''. */
function describeFailingCondition(state: ClusterState, pkg: Package): string {
  const conditions = [state.currentRevision(keyOf(pkg)), pkg].flatMap((object) => object?.status?.conditions ?? []);
  const failing = conditions.find(
    ({ status, reason, message }) => status === 'False' && message && reason !== 'InactivePackageRevision',
  );
  return failing ? ` (${failing.message})` : '';
}

function existingCrds(state: ClusterState, names: readonly string[]): KubeObject[] {
  return names.flatMap((name) => state.crd(name) ?? []);
}

function listNames(objects: readonly KubeObject[]): string {
  return listOf(namesOf(objects), 3);
}
