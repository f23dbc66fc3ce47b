// Carries out `xfam uninstall`. Each step reads the cluster afresh, so a run that was killed can be repeated.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  CLUSTER_ROLE_BINDINGS,
  CLUSTER_ROLES,
  CRDS,
  DEPLOYMENTS,
  isLivePod,
  PODS,
  VALIDATING_WEBHOOKS,
} from '../../../apis/builtin.ts';
import { crdNameOf } from '../../../apis/crd.ts';
import { FAMILIES } from '../../../apis/family.ts';
import { GUARD_NAME } from '../../../apis/guard.ts';
import { XFAM_GROUP } from '../../../apis/kind.ts';
import { KINDS } from '../../../apis/kinds.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { labelOf } from '../../../apis/metadata.ts';
import { PROVIDER_REVISIONS, isActive } from '../../../apis/revision.ts';
import { CHART_SELECTOR, HELM_RELEASE_NAME, INSTANCE_LABEL } from '../../cluster/chart.ts';
import { removeEmptyCrds } from '../../cluster/crd-removal.ts';
import { assertManagerStopped, handBackAll } from '../../cluster/handback.ts';
import { resourceOfObject } from '../../cluster/kinds.ts';
import { applyEdits } from '../../cluster/patch.ts';
import { poll } from '../../cluster/poll.ts';
import { listIfServed, readPresence, type ClusterClient } from '../../cluster/read.ts';
import { FAMILY_ROLE_LABEL, FAMILY_ROLE_NEEDED } from '../../model/rbac/family.ts';
import { revisionRoleNames } from '../../model/rbac/revision.ts';
import { managerOf } from '../../model/state/managers.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import { readInventory } from './inventory.ts';
import { finalizerEdits, planUninstall, type UninstallPlan, wakeEdits } from './plan.ts';

export interface UninstallOptions {
  /** For each wait: for the pods to end, and for Crossplane's RBAC manager. */
  readonly timeoutMs: number;
  readonly progress: (line: string) => void;
}

/** How long Kubernetes' aggregation controller gets to create a deleted ClusterRole again. */
const AGGREGATION_MS = 1500;

/** Returns a sentence for each object that could not be removed after all. */
export async function uninstall(
  cluster: ClusterClient,
  plan: UninstallPlan,
  options: UninstallOptions,
): Promise<string[]> {
  const { progress } = options;
  progress('Stopping the manager');
  await withManagerStopped(cluster, options, async () => {
    if (plan.handback) {
      progress('Handing the packages back to Crossplane');
      await handBackAll(cluster);
    }
    await leavePackagesUnmanaged(cluster, options);
  });
  // With the manager stopped, the deletion guard's webhook refuses every deletion that it covers.
  await cluster.kube.metadata(VALIDATING_WEBHOOKS).delete(GUARD_NAME);
  const remains = plan.handback ? await deleteFamilyRoles(cluster, options) : [];
  progress("Deleting xfam's own objects");
  remains.push(...(await deleteUnusedCrds(cluster)));
  await deleteOwnObjects(cluster);
  return remains;
}

/** Scales the chart's Deployments to zero for `work`. Scales them up again if that fails, so no package is left unmanaged. */
async function withManagerStopped(cluster: ClusterClient, options: UninstallOptions, work: () => Promise<void>) {
  const { kube, namespace } = cluster;
  const chartObjects = { namespace, labelSelector: CHART_SELECTOR };
  const deployments = await kube.objects(DEPLOYMENTS).list(chartObjects);
  const scale = ({ metadata }: KubeObject, replicas: number | undefined) =>
    kube.metadata(DEPLOYMENTS).patch(metadata.name, { spec: { replicas } }, { namespace });
  try {
    for (const deployment of deployments) await scale(deployment, 0);
    if (!(await poll(options.timeoutMs, async () => !(await kube.objects(PODS).list(chartObjects)).some(isLivePod))))
      throw new UserError(`xfam's pods in ${namespace} did not end. Check their nodes, and run this again.`);
    await assertManagerStopped(cluster, { hasHandover: true }, options.progress);
    await work();
  } catch (error) {
    for (const deployment of deployments) await scale(deployment, deployment.spec?.replicas).catch(() => {});
    throw error;
  }
}

/** Wakes the sleepers, removes xfam's finalizers, and clears each ProviderFamily's status, which would say Ready for good. */
async function leavePackagesUnmanaged(cluster: ClusterClient, { timeoutMs }: UninstallOptions): Promise<void> {
  const { kube } = cluster;
  const applyAll = async () => {
    const plan = await planUninstall(cluster);
    return applyEdits(kube, [...wakeEdits(plan), ...finalizerEdits(plan)]);
  };
  if (!(await poll(timeoutMs, applyAll)))
    throw new UserError("xfam's finalizers cannot be removed, as the packages keep changing. Run this again.");
  for (const { metadata } of await listIfServed(kube.metadata(FAMILIES)))
    await kube.metadata(FAMILIES).patch(metadata.name, { status: null }, { subresource: 'status' });
}

/** Deletes the families' roles, but only once Crossplane's RBAC manager has put their rules into the members' own roles. */
async function deleteFamilyRoles(cluster: ClusterClient, { timeoutMs, progress }: UninstallOptions): Promise<string[]> {
  const { kube } = cluster;
  const selected = { labelSelector: FAMILY_ROLE_LABEL };
  const lists = [CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES].map((resource) =>
    kube.metadata<KubeObject>(resource).list(selected),
  );
  const familyRoles = (await Promise.all(lists)).flat();
  if (familyRoles.length === 0) return [];

  const areMemberRolesWhole = async () => {
    const revisions = await kube.objects(PROVIDER_REVISIONS).list();
    const inUse = new Set(revisions.filter(isActive).map(({ metadata }) => revisionRoleNames(metadata.name).system));
    const partial = await kube.metadata(CLUSTER_ROLES).list({ labelSelector: FAMILY_ROLE_NEEDED });
    return !partial.some(({ metadata }) => inUse.has(metadata.name));
  };
  if (managerOf('rbac', await readPresence(cluster)) === 'crossplane') {
    progress("Waiting for Crossplane's RBAC manager to write the providers' roles");
    if (await poll(timeoutMs, areMemberRolesWhole)) {
      await deleteInOrder(cluster, familyRoles);
      return [];
    }
  }
  const families = listOf([...new Set(familyRoles.flatMap((role) => labelOf(role, FAMILY_ROLE_LABEL) ?? []))]);
  return [
    `The ClusterRoles of ${families} stay, as those providers need them. Once Crossplane's RBAC manager has written its own: kubectl delete clusterrole,clusterrolebinding -l ${FAMILY_ROLE_LABEL}`,
  ];
}

/** Deletes the CRDs of the group xfam.dev that have no objects. */
async function deleteUnusedCrds(cluster: ClusterClient): Promise<readonly string[]> {
  const names = KINDS.filter(({ group }) => group === XFAM_GROUP).map(crdNameOf);
  const crds = await Promise.all(names.map((name) => cluster.kube.metadata(CRDS).get(name)));
  const candidates = crds.filter((crd) => crd !== undefined);
  return removeEmptyCrds(cluster, candidates, { confirm: (empty) => Promise.resolve(empty) }).then(
    ({ failures }) => failures,
    (error: unknown) => [`xfam's CRDs stay: ${messageOf(error)}`],
  );
}

async function deleteOwnObjects(cluster: ClusterClient): Promise<void> {
  const { toDelete, userRoles } = await readInventory(cluster);
  // Helm refuses to install Crossplane's chart over roles that another release owns.
  const labels = { 'app.kubernetes.io/name': null, 'app.kubernetes.io/version': null, [INSTANCE_LABEL]: null };
  const metadata = { labels, annotations: { [HELM_RELEASE_NAME]: 'crossplane' } };
  for (const role of userRoles)
    await cluster.kube.metadata(resourceOfObject(role)).patch(role.metadata.name, { metadata });
  await deleteInOrder(cluster, toDelete);
  await sleep(AGGREGATION_MS);
  await deleteInOrder(cluster, (await readInventory(cluster)).toDelete);
}

async function deleteInOrder({ kube }: ClusterClient, objects: readonly KubeObject[]): Promise<void> {
  for (const object of objects) {
    const { name, namespace, uid } = object.metadata;
    const resource = { ...resourceOfObject(object), namespaced: namespace !== undefined };
    await kube.metadata(resource).delete(name, { namespace, preconditions: { uid } });
  }
}
