// What is still missing before a migration may go on, judged from live objects. An empty list means nothing is.
import { holds } from '../../apis/conditions.ts';
import { controllerOf, isDeleting, type KubeObject } from '../../apis/kubernetes.ts';
import { labelOf } from '../../apis/marks.ts';
import type { Dependent, Inventory, Member } from '../../apis/migration.ts';
import { keyOf, packageKey, type Package } from '../../apis/package.ts';
import { isActive, packageKeyOf, type Revision } from '../../apis/revision.ts';
import { currentRevision, deploymentOf, lockEntryOf, providerKey, type Scene } from '../cluster/scene.ts';
import { isControlledBy } from '../lifecycle/objects.ts';
import { REVISION_LABEL } from '../runtime/deployment.ts';
import { count, listOf } from '../util/text.ts';

/** A Provider, and the CRDs that it is to take. */
export type Taker = Pick<Member, 'provider' | 'inherits' | 'runs'>;

/** It co-owns its CRDs, and the Lock lists it, so that no dependent makes Crossplane install it a second time. */
export function stagingGaps(scene: Scene, taker: Taker): string[] {
  return gapsOf(scene, taker, (pkg, revision) => {
    const isOwned = (crd: KubeObject) => scene.heirsOf(crd, '').some((heir) => packageKeyOf(heir) === keyOf(pkg));
    const unowned = existing(scene, taker.inherits).filter((crd) => !isOwned(crd));
    if (unowned.length > 0) return `does not own ${namesOf(unowned)}`;
    const belongsInLock = revision.spec.desiredState !== 'Inactive' && !pkg.spec.skipDependencyResolution;
    return belongsInLock && !lockEntryOf(scene, revision) ? 'is not in the Lock' : undefined;
  });
}

/** Crossplane calls a staged revision healthy, so its conditions alone say nothing. */
export function servingGaps(scene: Scene, taker: Taker): string[] {
  return gapsOf(scene, taker, (pkg, revision) => {
    if (!isActive(revision)) return 'is not active';
    const loose = existing(scene, taker.inherits).filter((crd) => !isControlledBy(crd, revision));
    if (loose.length > 0) return `does not control ${namesOf(loose)}`;
    const conditions = deploymentOf(scene, revision)?.status?.conditions ?? [];
    const available = conditions.some(({ type, status }) => type === 'Available' && status === 'True');
    if (taker.runs && !available) return 'has no available Deployment';
    return holds(pkg, 'Installed') && holds(pkg, 'Healthy') ? undefined : 'is not healthy';
  });
}

/** No pod of it is left, and its CRDs are free to be taken. */
export function stoppingGaps(scene: Scene, name: string): string[] {
  const revisions = scene.revisionsOf(providerKey(name));
  const controls = (keeper: KubeObject) => revisions.some(({ metadata }) => metadata.uid === controllerOf(keeper)?.uid);
  const controlled = scene.crdsOf(providerKey(name)).filter((crd) => scene.keepersOf(crd).some(controls));
  const pods = scene.pods.filter((pod) =>
    revisions.some(({ metadata }) => metadata.name === labelOf(pod, REVISION_LABEL)),
  );
  if (revisions.some(isActive)) return [`${name} is still active`];
  if (controlled.length > 0) return [`${name} still controls ${namesOf(controlled)}`];
  if (revisions.some((revision) => deploymentOf(scene, revision))) return [`${name} still has a Deployment`];
  return pods.length > 0 ? [`${name} still has ${count(pods.length, 'pod')}`] : [];
}

export function removalGaps(scene: Scene, name: string): string[] {
  const key = providerKey(name);
  const pkg = scene.packageOf(key);
  if (pkg) return [`${name} still exists${complaintOf(scene, pkg)}`];
  if (scene.revisionsOf(key).length > 0) return [`${name} still has revisions`];
  const going = scene.crdsOf(key).filter(isDeleting);
  return going.length > 0 ? [`${namesOf(going)} must still go`] : [];
}

/** While the Lock says that a package needs the monolith, a missing monolith is installed again. */
export function dependentGaps(scene: Scene, dependent: Dependent): string[] {
  const pkg = livePackage(scene, dependent);
  const revision = pkg && currentRevision(scene, pkg);
  if (!pkg || !revision) return [];
  if (!revision.spec.skipDependencyResolution) return [`${keyOf(pkg)} still resolves its dependencies`];
  const listed = lockEntryOf(scene, revision)?.dependencies.length ?? 0;
  return listed > 0 ? [`the Lock still lists the dependencies of ${keyOf(pkg)}; xfam doctor --fix clears them`] : [];
}

/** The CRDs that were replaced or deleted, or are being deleted, since the inventory was taken. */
export function lostCrds(scene: Scene, inventory: Inventory): string[] {
  return inventory.occupied.filter((name) => {
    const crd = scene.crd(name);
    return !crd || isDeleting(crd) || crd.metadata.uid !== inventory.crds[name];
  });
}

export function livePackage(scene: Scene, { package: { kind, metadata } }: Dependent): Package | undefined {
  return scene.packageOf(packageKey(kind === 'Provider' ? 'Provider' : 'Configuration', metadata.name));
}

function gapsOf(
  scene: Scene,
  { provider }: Taker,
  lack: (pkg: Package, revision: Revision) => string | undefined,
): string[] {
  const { name } = provider.metadata;
  const pkg = scene.packageOf(providerKey(name));
  if (!pkg) return [`${name} does not exist`];
  if (isDeleting(pkg)) return [`${name} is being deleted`];
  const revision = currentRevision(scene, pkg);
  const gap = revision ? lack(pkg, revision) : 'has no revision';
  return gap === undefined ? [] : [`${name} ${gap}${complaintOf(scene, pkg)}`];
}

function complaintOf(scene: Scene, pkg: Package): string {
  const conditions = [currentRevision(scene, pkg), pkg].flatMap((object) => object?.status?.conditions ?? []);
  const complaint = conditions.find(
    ({ status, reason, message }) => status === 'False' && message && reason !== 'InactivePackageRevision',
  );
  return complaint ? ` (${complaint.message})` : '';
}

function existing(scene: Scene, names: readonly string[]): KubeObject[] {
  return names.flatMap((name) => scene.crd(name) ?? []);
}

function namesOf(objects: readonly KubeObject[]): string {
  return listOf(
    objects.map(({ metadata }) => metadata.name),
    3,
  );
}
