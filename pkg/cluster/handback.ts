// Hands every package back to Crossplane while xfam's manager is stopped, for `xfam release` and `xfam uninstall`.
import { setTimeout as sleep } from 'node:timers/promises';
import { DEPLOYMENTS, SERVICE_ACCOUNTS, SERVICES } from '../../apis/builtin.ts';
import type { KubeObject } from '../../apis/kubernetes.ts';
import { leaseExpiryTime, LEASES } from '../../apis/lease.ts';
import { isHandedOver, OWNER_LABEL } from '../../apis/metadata.ts';
import type { Edit } from '../model/lifecycle/edits.ts';
import { obstacles, warnings } from '../model/sharing/obstacles.ts';
import { handbackPatchesForAll } from '../model/sharing/unmark.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import { hasXfamDeployment, managerOf, presenceAt, xfamLease } from '../model/state/managers.ts';
import { UserError, refuse } from '../util/errors.ts';
import { withAccountBindings } from './account-bindings.ts';
import { readFence, removeFence } from './fence.ts';
import { DECLARED_STATE, resourceOfObject } from './kinds.ts';
import { applyEdits } from './patch.ts';
import { poll } from './poll.ts';
import { listIfServed, readClusterState, type ClusterClient } from './read.ts';
import { readStops } from './stops.ts';

export interface HandbackPlan {
  /** The patches to send. A batch starts only after every patch of the previous batch is stored. */
  readonly batches: readonly (readonly Edit[])[];
  readonly warnings: readonly string[];
  /** Whether xfam took Providers from a running Crossplane, or the fence policy still exists. */
  readonly hasHandover: boolean;
}

const MAX_PASSES = 24;
/** The wait before the last pass, in which a manager with no Lease or Deployment would restore its metadata. */
const RECHECK_MS = 1500;

/** Lists the patches of a hand-back, and writes nothing. Rejects if Crossplane would then do something xfam holds back. */
export async function planHandback(cluster: ClusterClient): Promise<HandbackPlan> {
  const state = await readClusterState(cluster, [...DECLARED_STATE, DEPLOYMENTS, SERVICES, SERVICE_ACCOUNTS]);
  const hasHandover = state.revisions.some(isHandedOver) || (await readFence(cluster.kube)) !== undefined;
  const batches = handbackPatchesForAll(state, await listNonCrdObjects(cluster, state));
  if (batches.flat().length === 0) return { batches, warnings: [], hasHandover };
  refuse(
    'The packages cannot be handed back to Crossplane yet',
    obstacles(await withAccountBindings(cluster.kube, state), await readStops(cluster.kube, cluster.namespace)),
  );
  return { batches, warnings: warnings(state), hasHandover };
}

/** Rejects if xfam's manager runs. A killed manager leaves a live Lease, so this waits to see if the Lease is renewed. */
export async function assertManagerStopped(
  { kube, namespace }: ClusterClient,
  { hasHandover }: Pick<HandbackPlan, 'hasHandover'>,
  report: (line: string) => void,
): Promise<void> {
  const readLeaseExpiry = () => kube.objects(LEASES).get(xfamLease('packages'), { namespace }).then(leaseExpiryTime);
  const [expiry, deployments] = await Promise.all([readLeaseExpiry(), kube.objects(DEPLOYMENTS).list({ namespace })]);
  // A manager that stands by for Crossplane writes nothing, so it need not be stopped.
  if (!hasHandover && managerOf('packages', presenceAt(0, deployments, [])) === 'crossplane') return;
  if (!hasXfamDeployment(deployments)) {
    if (expiry <= Date.now()) return;
    report("Waiting to see whether xfam's Lease is renewed.");
    if (!(await poll(expiry - Date.now(), async () => (await readLeaseExpiry()) > expiry))) return;
  }
  throw new UserError(
    'Nothing was changed: xfam is running, and would restore its finalizers. Stop it first, as with: ' +
      `kubectl -n ${namespace} scale deployment -l app.kubernetes.io/name=xfam --replicas=0`,
  );
}

/** Removes xfam's metadata, then the fence policy. Plans again before each batch, to stop at any new obstacle. */
export async function handBackAll(cluster: ClusterClient): Promise<void> {
  let lastBatch = -1;
  let hasRechecked = false;
  for (let pass = 0; pass < MAX_PASSES; pass++) {
    const { batches } = await planHandback(cluster);
    const next = batches.findIndex((batch) => batch.length > 0);
    if (next < 0) {
      await removeFence(cluster.kube);
      if (hasRechecked) return;
      hasRechecked = await sleep(RECHECK_MS, true);
    } else if (next <= lastBatch) {
      break;
    } else if (await applyEdits(cluster.kube, batches[next] ?? [])) {
      lastBatch = next;
    }
  }
  throw new UserError(
    "xfam's finalizers keep coming back, so a manager still runs somewhere. Stop that manager, and run this again.",
  );
}

/** Lists what packages installed besides CRDs, such as webhook configurations and XRDs. */
async function listNonCrdObjects({ kube }: ClusterClient, { revisions }: ClusterState): Promise<KubeObject[]> {
  const types = new Map(revisions.flatMap(({ status }) => status?.objectRefs ?? []).map((type) => [type.kind, type]));
  types.delete('CustomResourceDefinition');
  // Crossplane lists an object that it has just created without its kind and apiVersion.
  types.delete('');
  const lists = [...types.values()].map((type) =>
    listIfServed(kube.metadata(resourceOfObject(type)), { labelSelector: OWNER_LABEL }),
  );
  return (await Promise.all(lists)).flat();
}
