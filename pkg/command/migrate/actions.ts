// The writes that a migration and its rollback share. Each function is idempotent and is called in a polling loop: it
// makes the writes that are still needed and returns what is not yet true, in words. Writes that stop or delete
// something carry the resourceVersion from `state`, so they fail if the object has changed since it was read.
import { MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS } from '../../../apis/builtin.ts';
import { idOf, isDeleting, isOwnedBy, type KubeObject, type Resource } from '../../../apis/kubernetes.ts';
import { LOCKS, type LockDependency } from '../../../apis/lock.ts';
import { hasProtectionFinalizer, ON_DELETE, STATE_PREFIX } from '../../../apis/metadata.ts';
import type { Dependent, WrittenPackage } from '../../../apis/migration.ts';
import { isManual, keyOf, providerKey, PROVIDERS, type Package } from '../../../apis/package.ts';
import { isActive, type Revision } from '../../../apis/revision.ts';
import type { Kube } from '../../client/kube/api.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { deleteCrdsIfEmpty } from '../../cluster/crd-removal.ts';
import { resourceOfObject } from '../../cluster/kinds.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import type { ClusterClient } from '../../cluster/read.ts';
import { crdsDeletedWithPackage, readDeletionPolicy } from '../../model/lifecycle/removal.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { UserError } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import {
  type ReceivingProvider,
  checkDependencyOnMonolith,
  checkRunning,
  checkStaged,
  checkStopped,
} from './checks.ts';
import type { MigrationView } from './session.ts';

type Cluster = Pick<MigrationView, 'kube' | 'state'>;

const WRITTEN_PROVIDERS: Resource<WrittenPackage> = { ...PROVIDERS, parse: undefined };
const WEBHOOKS = [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS];

/**
 * Annotation on a Provider or revision: set and removed at once by a resumed `migrate`, to change the resourceVersion.
 */
const BUMP_ANNOTATION = `${STATE_PREFIX}migration`;

/**
 * Changes the resourceVersion of each named Provider and its revisions, by adding and removing an annotation. A
 * conditional write that an earlier, suspended `xfam migrate` has prepared then fails with a conflict.
 */
export async function bumpResourceVersions(kube: Kube, state: ClusterState, names: readonly string[]): Promise<void> {
  const objects = names.map(providerKey).flatMap((key) => [state.packageOf(key) ?? [], state.revisionsOf(key)].flat());
  await mapParallel(objects, 4, async (object) => {
    try {
      for (const value of ['resumed', null]) {
        const patch = { metadata: { annotations: { [BUMP_ANNOTATION]: value } } };
        await kube.metadata(resourceOfObject(object)).patch(object.metadata.name, patch);
      }
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
    }
  });
}

/** Returns the Provider manifest with `spec.revisionActivationPolicy` set. */
export function withActivationPolicy(provider: WrittenPackage, revisionActivationPolicy: string): WrittenPackage {
  return { ...provider, spec: { ...provider.spec, revisionActivationPolicy } };
}

/** Creates the missing Providers with the Manual policy, so that they co-own their CRDs but start no pod. */
export async function stageProviders(
  { kube, state }: Cluster,
  receivers: readonly ReceivingProvider[],
): Promise<string[]> {
  const absent = receivers.filter(({ provider }) => !state.packageOf(providerKey(provider.metadata.name)));
  for (const { provider } of absent)
    await kube.metadata(WRITTEN_PROVIDERS).create(withActivationPolicy(provider, 'Manual'));
  return receivers.flatMap((receiver) => checkStaged(state, receiver));
}

/**
 * Sets a Provider to Manual and all its revisions to Inactive, which stops its pod. Staged revisions are included: they
 * would stay in the Lock, and the package manager would install their dependencies again. Once the pod is gone, deletes
 * the Provider's admission webhook configurations, which would reject every write to its kinds; activating the Provider
 * creates them again.
 */
export async function deactivateProvider({ kube, state }: Cluster, name: string): Promise<string[]> {
  const pkg = state.packageOf(providerKey(name));
  if (pkg && !isManual(pkg)) {
    // Deactivate the revision in the next poll: a manager that still sees Automatic would activate it again.
    await patchSpec(kube, pkg, { revisionActivationPolicy: 'Manual' });
    return [`${name} is still Automatic`];
  }
  const notInactive = state.revisionsOf(providerKey(name)).filter(({ spec }) => spec.desiredState !== 'Inactive');
  for (const revision of notInactive) await patchSpec(kube, revision, { desiredState: 'Inactive' });
  const unmet = checkStopped(state, name, { requireOwnershipDropped: false });
  for (const { kind, metadata } of unmet.length > 0 ? [] : await readWebhookConfigurations({ kube, state }, name)) {
    await kube
      .metadata(kind === VALIDATING_WEBHOOKS.kind ? VALIDATING_WEBHOOKS : MUTATING_WEBHOOKS)
      .delete(metadata.name);
  }
  return unmet;
}

/** Reads the admission webhook configurations that a revision of Provider `name` owns. */
export async function readWebhookConfigurations({ kube, state }: Cluster, name: string): Promise<KubeObject[]> {
  const found = await Promise.all(
    WEBHOOKS.map((resource) => kube.metadata(resource).get(`crossplane-provider-${name}`)),
  );
  const revisions = state.revisionsOf(providerKey(name));
  return found.flatMap((object) =>
    object && revisions.some((revision) => isOwnedBy(object, revision)) ? [object] : [],
  );
}

/** Sets a Provider's activation policy to `policy`. Under Manual, also sets its current revision to Active. */
export async function activateProvider(
  { kube, state }: Cluster,
  receiver: ReceivingProvider,
  policy: string,
): Promise<string[]> {
  const { name } = receiver.provider.metadata;
  const pkg = state.packageOf(providerKey(name));
  const revision = pkg && state.currentRevision(keyOf(pkg));
  if (pkg && pkg.spec.revisionActivationPolicy !== policy) {
    await patchSpec(kube, pkg, { revisionActivationPolicy: policy });
    return [`${name} is not ${policy} yet`];
  }
  if (revision && isManual(pkg) && !isActive(revision)) await patchSpec(kube, revision, { desiredState: 'Active' });
  // Crossplane 2.4 answers the change of policy with a new revision, and leaves the staged one in the Lock. With one
  // source in the Lock twice, it resolves no dependency.
  const superseded = state
    .revisionsOf(providerKey(name))
    .slice(1)
    .filter(({ spec }) => spec.desiredState === '');
  for (const staged of superseded) if (staged !== revision) await patchSpec(kube, staged, { desiredState: 'Inactive' });
  return checkRunning(state, receiver);
}

/**
 * Sets `skipDependencyResolution` on each package that depends on the monolith, so that the monolith is not installed
 * again after its deletion. Crossplane does not update the package's Lock entry, so this clears the entry's
 * dependencies. The entry itself stays, because other packages may depend on that package.
 */
export async function skipDependencyOnMonolith({ kube, state, migration }: MigrationView): Promise<string[]> {
  for (const dependent of migration.dependents) {
    const pkg = state.packageOf(idOf(dependent.package));
    const revision = pkg && state.currentRevision(keyOf(pkg));
    if (!pkg || !revision || checkDependencyOnMonolith(state, migration, pkg).length === 0) continue;
    if (!pkg.spec.skipDependencyResolution) await patchSpec(kube, pkg, { skipDependencyResolution: true });
    else if (revision.spec.skipDependencyResolution) await setLockDependencies({ kube, state }, revision, []);
  }
  return state.packages.flatMap((pkg) => checkDependencyOnMonolith(state, migration, pkg));
}

/** Undoes `skipDependencyOnMonolith` for one package: restores its Lock entry and `skipDependencyResolution`. */
export async function restoreDependencyResolution({ kube, state }: Cluster, dependent: Dependent): Promise<void> {
  const pkg = state.packageOf(idOf(dependent.package));
  const revision = pkg && state.currentRevision(keyOf(pkg));
  // A package that was upgraded since the migration began has other dependencies, so its settings are left alone.
  if (!pkg || pkg.spec.package !== dependent.package.spec.package) return;
  if (revision && state.lockEntryOf(revision)?.dependencies.length === 0) {
    await setLockDependencies({ kube, state }, revision, dependent.dependencies);
  }
  await patchSpec(kube, pkg, { skipDependencyResolution: dependent.package.spec['skipDependencyResolution'] === true });
}

/**
 * Deletes a stopped Provider without losing an object. Under xfam, the finalizer ensures that. Under Crossplane, the
 * garbage collector would delete the Provider's CRDs later, whatever they contain by then. So the CRDs that no other
 * package owns are deleted first, if empty, and the Provider in a later poll.
 */
export async function deleteInactiveProvider(
  client: ClusterClient,
  state: ClusterState,
  name: string,
): Promise<string[]> {
  const { kube } = client;
  const pkg = state.packageOf(providerKey(name));
  if (!pkg || isDeleting(pkg)) return [];
  const unwanted = hasProtectionFinalizer(pkg) ? [] : crdsDeletedWithPackage(providerKey(name), state);
  if (unwanted.length > 0) {
    if (!(await deleteCrdsIfEmpty(client, unwanted, { isRuntimeStopped: true })))
      throw new UserError(
        `A CRD that no family member provides has just gained an object, so ${name} was not deleted.`,
      );
    return [`${name} still has CRDs that no other package provides`];
  }
  // Remove the on-delete annotation first. `Delete` would delete an object that was created just now, and `Orphan`
  // would keep the CRDs that the plan listed as dropped.
  const patch = { metadata: { annotations: { [ON_DELETE]: null } } };
  const { metadata } =
    readDeletionPolicy(pkg) === 'Protect'
      ? pkg
      : await patchIfUnchanged(kube.metadata(PROVIDERS), { object: pkg, patch });
  const { uid, resourceVersion } = metadata;
  await kube.metadata(PROVIDERS).delete(name, { preconditions: { uid, resourceVersion } });
  return [];
}

/** Merges `spec` into a package or revision. Fails with 409 if the object has changed since it was read. */
async function patchSpec(kube: Kube, object: Package | Revision, spec: Record<string, unknown>): Promise<void> {
  await patchIfUnchanged(kube.metadata(resourceOfObject(object)), { object, patch: { spec } });
}

/** Replaces the dependencies in the Lock entry of `revision`. */
async function setLockDependencies(
  { kube, state: { lock } }: Cluster,
  revision: Revision,
  dependencies: readonly LockDependency[],
) {
  const packages = lock?.packages?.map((entry) =>
    entry.name === revision.metadata.name ? { ...entry, dependencies } : entry,
  );
  if (lock) await patchIfUnchanged(kube.metadata(LOCKS), { object: lock, patch: { packages } });
}
