// The changes that a migration and its rollback are both made of. Each does what is left to do, and gives the gaps.
import pLimit from 'p-limit';
import { MRDS } from '../../apis/activation-policy.ts';
import { MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS } from '../../apis/builtin.ts';
import { isDeleting, isOwnedBy, type KubeObject, type Resource } from '../../apis/kubernetes.ts';
import { LOCK_NAME, LOCKS, type LockDependency } from '../../apis/lock.ts';
import { ON_DELETE } from '../../apis/marks.ts';
import type { Dependent, WrittenPackage } from '../../apis/migration.ts';
import { CONFIGURATIONS, PROVIDERS } from '../../apis/package.ts';
import { isActive, PROVIDER_REVISIONS, type Revision } from '../../apis/revision.ts';
import { census, deleteIfEmpty } from '../cluster/objects.ts';
import { currentRevision, heirless, isProtected, lockEntryOf, providerKey, type Scene } from '../cluster/scene.ts';
import type { Kube } from '../kube/api.ts';
import { deletionPolicyOf } from '../lifecycle/deletion.ts';
import { isManual } from '../lifecycle/revisions.ts';
import { UserError } from '../util/errors.ts';
import { dependentGaps, livePackage, servingGaps, stagingGaps, stoppingGaps, type Taker } from './gaps.ts';
import { describeNeed, needsOfObjects } from './needs.ts';

const WRITTEN_PROVIDERS: Resource<WrittenPackage> = { ...PROVIDERS, parse: undefined };
const WEBHOOKS = [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS];

export function withPolicy(provider: WrittenPackage, revisionActivationPolicy: string): WrittenPackage {
  return { ...provider, spec: { ...provider.spec, revisionActivationPolicy } };
}

export async function stage(kube: Kube, scene: Scene, takers: readonly Taker[]): Promise<string[]> {
  const absent = takers.filter(({ provider }) => !scene.packageOf(providerKey(provider.metadata.name)));
  for (const { provider } of absent) await kube.metadata(WRITTEN_PROVIDERS).create(withPolicy(provider, 'Manual'));
  return takers.flatMap((taker) => stagingGaps(scene, taker));
}

/** Staged revisions are made Inactive too: in the Lock, they would have a dependency that stops installed again. */
export async function switchOff(kube: Kube, scene: Scene, name: string): Promise<string[]> {
  const pkg = scene.packageOf(providerKey(name));
  if (pkg && !isManual(pkg)) {
    // The revision follows a turn later, when the manager has heard that it is no longer to be kept Active.
    await kube.metadata(PROVIDERS).patch(name, { spec: { revisionActivationPolicy: 'Manual' } });
    return [`${name} is still Automatic`];
  }
  const awake = scene.revisionsOf(providerKey(name)).filter(({ spec }) => spec.desiredState !== 'Inactive');
  for (const revision of awake) await setState(kube, revision, 'Inactive');
  return stoppingGaps(scene, name);
}

export async function webhooksOf(kube: Kube, scene: Scene, name: string): Promise<KubeObject[]> {
  const found = await Promise.all(
    WEBHOOKS.map((resource) => kube.metadata(resource).get(`crossplane-provider-${name}`)),
  );
  const revisions = scene.revisionsOf(providerKey(name));
  return found.flatMap((object) =>
    object && revisions.some((revision) => isOwnedBy(object, revision)) ? [object] : [],
  );
}

/** A stopped provider's admission webhooks would refuse every write. Activating it makes them again. */
export async function removeWebhooks(kube: Kube, scene: Scene, name: string): Promise<void> {
  for (const { kind, metadata } of await webhooksOf(kube, scene, name)) {
    for (const resource of WEBHOOKS.filter((one) => one.kind === kind))
      await kube.metadata(resource).delete(metadata.name);
  }
}

export async function switchOn(kube: Kube, scene: Scene, taker: Taker, policy: string): Promise<string[]> {
  const { name } = taker.provider.metadata;
  const pkg = scene.packageOf(providerKey(name));
  const revision = pkg && currentRevision(scene, pkg);
  if (pkg && pkg.spec.revisionActivationPolicy !== policy) {
    await kube.metadata(PROVIDERS).patch(name, { spec: { revisionActivationPolicy: policy } });
    return [`${name} is not ${policy} yet`];
  }
  if (revision && isManual(pkg) && !isActive(revision)) await setState(kube, revision, 'Active');
  return servingGaps(scene, taker);
}

/**
 * Stops a package from asking for the monolith. Crossplane leaves its Lock entry as it was. That entry is emptied and
 * not removed, as other packages may depend on this one.
 */
export async function detach(kube: Kube, scene: Scene, dependent: Dependent): Promise<string[]> {
  const pkg = livePackage(scene, dependent);
  const revision = pkg && currentRevision(scene, pkg);
  if (pkg && !pkg.spec.skipDependencyResolution) await skipResolution(kube, pkg, true);
  if (revision?.spec.skipDependencyResolution && lockEntryOf(scene, revision)?.dependencies.length) {
    await listInLock(kube, scene, revision, []);
  }
  return dependentGaps(scene, dependent);
}

export async function reattach(kube: Kube, scene: Scene, dependent: Dependent): Promise<void> {
  const pkg = livePackage(scene, dependent);
  const revision = pkg && currentRevision(scene, pkg);
  // One that has been upgraded since has other dependencies, and is its owner's to set.
  if (!pkg || pkg.spec.package !== dependent.package.spec.package) return;
  if (revision && lockEntryOf(scene, revision)?.dependencies.length === 0) {
    await listInLock(kube, scene, revision, dependent.dependencies);
  }
  await skipResolution(kube, pkg, dependent.package.spec['skipDependencyResolution'] === true);
}

/** The kinds that would go with Provider `name` and that hold objects now, in words. */
export async function strandedKinds(kube: Kube, scene: Scene, name: string): Promise<string[]> {
  const names = heirless(scene, name).map(({ metadata }) => metadata.name);
  return needsOfObjects(names, await census(kube, names)).map(describeNeed);
}

/**
 * Deletes a stopped Provider. Under xfam, that is safe by itself. Under Crossplane the garbage collector would take
 * its CRDs some time later, whatever they hold by then. So each goes first, straight after a list that shows it empty,
 * and the Provider only in a turn that finds an heir for every CRD that is left.
 */
export async function retire(kube: Kube, scene: Scene, name: string): Promise<string[]> {
  const pkg = scene.packageOf(providerKey(name));
  if (!pkg || isDeleting(pkg)) return [];
  const unwanted = isProtected(pkg) ? [] : heirless(scene, name);
  if (unwanted.length > 0) {
    const limit = pLimit(4);
    await Promise.all(unwanted.map((crd) => limit(drop, kube, scene, crd))).finally(() => limit.clearQueue());
    return [`${name} still has CRDs without an heir`];
  }
  // Delete would take a late object along, and Orphan would leave the CRDs that the plan said would go.
  if (deletionPolicyOf(pkg) !== 'Protect') {
    await kube.metadata(PROVIDERS).patch(name, { metadata: { annotations: { [ON_DELETE]: null } } });
  }
  await kube.metadata(PROVIDERS).delete(name, { preconditions: { uid: pkg.metadata.uid } });
  return [];
}

async function drop(kube: Kube, scene: Scene, crd: KubeObject): Promise<void> {
  const { name } = crd.metadata;
  if (!(await deleteIfEmpty(kube, crd))) {
    throw new UserError(`${name} has no heir and has just gained an object, so its Provider was not deleted.`);
  }
  const [, mrd] = scene.keepersOf(crd);
  if (mrd) await kube.metadata(MRDS).delete(name, { preconditions: { uid: mrd.metadata.uid } });
}

async function setState(kube: Kube, revision: Revision, desiredState: string): Promise<void> {
  await kube.metadata(PROVIDER_REVISIONS).patch(revision.metadata.name, { spec: { desiredState } });
}

async function skipResolution(kube: Kube, pkg: KubeObject, skipDependencyResolution: boolean): Promise<void> {
  const packages = pkg.kind === 'Provider' ? kube.metadata(PROVIDERS) : kube.metadata(CONFIGURATIONS);
  await packages.patch(pkg.metadata.name, { spec: { skipDependencyResolution } });
}

async function listInLock(kube: Kube, { lock }: Scene, revision: Revision, dependencies: readonly LockDependency[]) {
  const packages = lock?.packages?.map((entry) =>
    entry.name === revision.metadata.name ? { ...entry, dependencies } : entry,
  );
  await kube
    .metadata(LOCKS)
    .patch(LOCK_NAME, { metadata: { resourceVersion: lock?.metadata.resourceVersion }, packages });
}
