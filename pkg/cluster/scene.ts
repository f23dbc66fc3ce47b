// One look at the packages, who holds which CRD, and what runs: what migrate, doctor and release decide from.
import { DEPLOYMENTS, PODS, type Deployment } from '../../apis/builtin.ts';
import { isDeleting, isOwnedBy, type KubeObject, type OwnerReference } from '../../apis/kubernetes.ts';
import { PROTECTION_FINALIZER } from '../../apis/marks.ts';
import { keyOf, packageKey, type Package } from '../../apis/package.ts';
import { isActive, type Revision } from '../../apis/revision.ts';
import type { Kube } from '../kube/api.ts';
import { holdingsIn, type Holdings } from './holdings.ts';
import { readSnapshot, type Snapshot } from './snapshot.ts';

export interface Place {
  readonly kube: Kube;
  /** The package manager's. */
  readonly namespace: string;
}

export interface Observed extends Snapshot {
  readonly deployments: readonly Deployment[];
  readonly pods: readonly KubeObject[];
}

export type Scene = Observed & Holdings;

export function sceneOf(observed: Observed): Scene {
  return { ...observed, ...holdingsIn(observed) };
}

export async function look({ kube, namespace }: Place): Promise<Scene> {
  const [snapshot, deployments, pods] = await Promise.all([
    readSnapshot(kube),
    kube.objects(DEPLOYMENTS).list({ namespace }),
    // An evicted pod lingers, and runs nothing.
    kube.metadata(PODS).list({ namespace, fieldSelector: 'status.phase!=Failed,status.phase!=Succeeded' }),
  ]);
  return sceneOf({ ...snapshot, deployments, pods });
}

export function providerKey(name: string): string {
  return packageKey('Provider', name);
}

/** The revision that runs or, if none does, the one that would. */
export function currentRevision(scene: Scene, pkg: Package): Revision | undefined {
  const revisions = scene.revisionsOf(keyOf(pkg));
  return revisions.find(isActive) ?? revisions.find(({ spec }) => spec.image === pkg.spec.package);
}

export function deploymentOf(scene: Scene, revision: Revision | undefined): Deployment | undefined {
  return revision && scene.deployments.find((deployment) => isOwnedBy(deployment, revision));
}

/** Whether xfam guards its deletion. Crossplane guards nothing. */
export function isProtected(pkg: Package): boolean {
  return pkg.metadata.finalizers?.includes(PROTECTION_FINALIZER) ?? false;
}

/** The CRDs that would go with Provider `name`. */
export function heirless(scene: Scene, name: string): KubeObject[] {
  const key = providerKey(name);
  return scene.crdsOf(key).filter((crd) => !isDeleting(crd) && scene.heirsOf(crd, key).length === 0);
}

export function lockEntryOf(scene: Scene, revision: Revision) {
  return scene.lock?.packages?.find(({ name }) => name === revision.metadata.name);
}

/** Whether `owner` names a package or a revision that does not exist. */
export function isDanglingIn(scene: Scene, { kind, name, uid }: OwnerReference): boolean {
  if (kind === 'ProviderRevision' || kind === 'ConfigurationRevision') return !scene.revisionOf(uid);
  return (
    (kind === 'Provider' || kind === 'Configuration') && scene.packageOf(packageKey(kind, name))?.metadata.uid !== uid
  );
}
