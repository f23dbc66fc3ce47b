// The changes that a migration and its rollback are both made of. Each does what is left to do, and gives what is still unmet.
// A write that stops or deletes something holds only while its object is as the state shows it.
import { MRDS } from '../../../apis/activation-policy.ts';
import { MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS } from '../../../apis/builtin.ts';
import { isDeleting, isOwnedBy, type KubeObject, type Resource } from '../../../apis/kubernetes.ts';
import { LOCKS, type LockDependency } from '../../../apis/lock.ts';
import { isProtected, ON_DELETE, STATE_PREFIX } from '../../../apis/metadata.ts';
import { type Dependent, Migration, type WrittenPackage } from '../../../apis/migration.ts';
import { isManual, keyOf, providerKey, PROVIDERS, type Package } from '../../../apis/package.ts';
import { isActive, type Revision } from '../../../apis/revision.ts';
import { resourceOfObject } from '../../cluster/kinds.ts';
import { deleteIfEmpty, judgeRemoval } from '../../cluster/objects.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import { describeCounts } from '../../format/crd/counts.ts';
import type { Kube } from '../../client/kube/api.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { crdsGoingWith, deletionPolicyOf } from '../../model/lifecycle/removal.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { UserError } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import {
  livePackage,
  type Successor,
  unmetForDependent,
  unmetForDependents,
  unmetForRunning,
  unmetForStaging,
  unmetForStopping,
} from './conditions.ts';

const WRITTEN_PROVIDERS: Resource<WrittenPackage> = { ...PROVIDERS, parse: undefined };
const WEBHOOKS = [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS];

const TAKEN_OVER = `${STATE_PREFIX}migration`;

/** Changes the version of each package and revision, so that no write which a suspended command has prepared holds. */
export async function fenceOff(kube: Kube, state: ClusterState, names: readonly string[]): Promise<void> {
  const objects = names.map(providerKey).flatMap((key) => [state.packageOf(key) ?? [], state.revisionsOf(key)].flat());
  await mapParallel(objects, 4, async (object) => {
    try {
      for (const value of ['resumed', null]) {
        const patch = { metadata: { annotations: { [TAKEN_OVER]: value } } };
        await kube.metadata(resourceOfObject(object)).patch(object.metadata.name, patch);
      }
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
    }
  });
}

export function withPolicy(provider: WrittenPackage, revisionActivationPolicy: string): WrittenPackage {
  return { ...provider, spec: { ...provider.spec, revisionActivationPolicy } };
}

export async function stage(kube: Kube, state: ClusterState, successors: readonly Successor[]): Promise<string[]> {
  const absent = successors.filter(({ provider }) => !state.packageOf(providerKey(provider.metadata.name)));
  for (const { provider } of absent) await kube.metadata(WRITTEN_PROVIDERS).create(withPolicy(provider, 'Manual'));
  return successors.flatMap((successor) => unmetForStaging(state, successor));
}

/** Staged revisions are made Inactive too. Otherwise they stay in the Lock, and their stopped dependencies are installed again. */
export async function switchOff(kube: Kube, state: ClusterState, name: string): Promise<string[]> {
  const pkg = state.packageOf(providerKey(name));
  if (pkg && !isManual(pkg)) {
    // The revision follows one poll later, when the manager has heard that it is no longer to be kept Active.
    await setSpec(kube, pkg, { revisionActivationPolicy: 'Manual' });
    return [`${name} is still Automatic`];
  }
  const awake = state.revisionsOf(providerKey(name)).filter(({ spec }) => spec.desiredState !== 'Inactive');
  for (const revision of awake) await setSpec(kube, revision, { desiredState: 'Inactive' });
  return unmetForStopping(state, name, { released: false });
}

export async function webhooksOf(kube: Kube, state: ClusterState, name: string): Promise<KubeObject[]> {
  const found = await Promise.all(
    WEBHOOKS.map((resource) => kube.metadata(resource).get(`crossplane-provider-${name}`)),
  );
  const revisions = state.revisionsOf(providerKey(name));
  return found.flatMap((object) =>
    object && revisions.some((revision) => isOwnedBy(object, revision)) ? [object] : [],
  );
}

/** A stopped provider's admission webhooks would refuse every write. Activating it makes them again. */
export async function removeWebhooks(kube: Kube, state: ClusterState, name: string): Promise<void> {
  for (const { kind, metadata } of await webhooksOf(kube, state, name)) {
    for (const resource of WEBHOOKS.filter((one) => one.kind === kind))
      await kube.metadata(resource).delete(metadata.name);
  }
}

export async function switchOn(
  kube: Kube,
  state: ClusterState,
  successor: Successor,
  policy: string,
): Promise<string[]> {
  const { name } = successor.provider.metadata;
  const pkg = state.packageOf(providerKey(name));
  const revision = pkg && state.currentRevision(keyOf(pkg));
  if (pkg && pkg.spec.revisionActivationPolicy !== policy) {
    await setSpec(kube, pkg, { revisionActivationPolicy: policy });
    return [`${name} is not ${policy} yet`];
  }
  if (revision && isManual(pkg) && !isActive(revision)) await setSpec(kube, revision, { desiredState: 'Active' });
  return unmetForRunning(state, successor);
}

/**
 * Stops a package from asking for the monolith. Crossplane leaves its Lock entry as it was. That entry is emptied and
 * not removed, as other packages may depend on this one.
 */
export async function detach(kube: Kube, state: ClusterState, migration: Migration): Promise<string[]> {
  for (const dependent of migration.dependents) {
    const pkg = livePackage(state, dependent);
    const revision = pkg && state.currentRevision(keyOf(pkg));
    if (!pkg || !revision || unmetForDependent(state, migration, pkg).length === 0) continue;
    if (!pkg.spec.skipDependencyResolution) await setSpec(kube, pkg, { skipDependencyResolution: true });
    else if (revision.spec.skipDependencyResolution) await listInLock(kube, state, revision, []);
  }
  return unmetForDependents(state, migration);
}

export async function reattach(kube: Kube, state: ClusterState, dependent: Dependent): Promise<void> {
  const pkg = livePackage(state, dependent);
  const revision = pkg && state.currentRevision(keyOf(pkg));
  // One that has been upgraded since has other dependencies, and is its owner's to set.
  if (!pkg || pkg.spec.package !== dependent.package.spec.package) return;
  if (revision && state.lockEntryOf(revision)?.dependencies.length === 0) {
    await listInLock(kube, state, revision, dependent.dependencies);
  }
  await setSpec(kube, pkg, { skipDependencyResolution: dependent.package.spec['skipDependencyResolution'] === true });
}

/** The kinds that would go with Provider `name` and that hold objects now, in words. */
export async function strandedKinds(kube: Kube, state: ClusterState, name: string): Promise<string[]> {
  return describeCounts((await judgeRemoval(kube, providerKey(name), 'Protect', state)).nonEmpty);
}

/**
 * Deletes a stopped Provider. Under xfam, that is safe by itself. Under Crossplane the garbage collector would take
 * its CRDs some time later, whatever they hold by then. So each goes first, straight after a list that shows it empty,
 * and the Provider only in a poll that finds a successor for every CRD that is left.
 */
export async function deleteProvider(kube: Kube, state: ClusterState, name: string): Promise<string[]> {
  const pkg = state.packageOf(providerKey(name));
  if (!pkg || isDeleting(pkg)) return [];
  const unwanted = isProtected(pkg) ? [] : crdsGoingWith(providerKey(name), state);
  if (unwanted.length > 0) {
    await mapParallel(unwanted, 4, (crd) => drop(kube, state, crd));
    return [`${name} still has CRDs without an heir`];
  }
  // Delete would take a late object along, and Orphan would leave the CRDs that the plan said would go.
  const patch = { metadata: { annotations: { [ON_DELETE]: null } } };
  const { metadata } =
    deletionPolicyOf(pkg) === 'Protect'
      ? pkg
      : await patchIfUnchanged(kube.metadata(PROVIDERS), { object: pkg, patch });
  const { uid, resourceVersion } = metadata;
  await kube.metadata(PROVIDERS).delete(name, { preconditions: { uid, resourceVersion } });
  return [];
}

async function drop(kube: Kube, state: ClusterState, crd: KubeObject): Promise<void> {
  const { name } = crd.metadata;
  if (!(await deleteIfEmpty(kube, crd))) {
    throw new UserError(`${name} has no heir and has just gained an object, so its Provider was not deleted.`);
  }
  const [, mrd] = state.withMrd(crd);
  if (mrd) await kube.metadata(MRDS).delete(name, { preconditions: { uid: mrd.metadata.uid } });
}

async function setSpec(kube: Kube, object: Package | Revision, spec: Record<string, unknown>): Promise<void> {
  await patchIfUnchanged(kube.metadata(resourceOfObject(object)), { object, patch: { spec } });
}

async function listInLock(
  kube: Kube,
  { lock }: ClusterState,
  revision: Revision,
  dependencies: readonly LockDependency[],
) {
  const packages = lock?.packages?.map((entry) =>
    entry.name === revision.metadata.name ? { ...entry, dependencies } : entry,
  );
  if (lock) await patchIfUnchanged(kube.metadata(LOCKS), { object: lock, patch: { packages } });
}
