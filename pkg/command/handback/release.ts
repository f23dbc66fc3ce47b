// Prepares a cluster for a return to Crossplane.
import { setTimeout as sleep } from 'node:timers/promises';
import { DEPLOYMENTS, SERVICE_ACCOUNTS, SERVICES } from '../../../apis/builtin.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { isHandedOver, OWNER_LABEL } from '../../../apis/metadata.ts';
import { readFence, removeFence } from '../../cluster/fence.ts';
import { DECLARED_STATE, resourceOfObject } from '../../cluster/kinds.ts';
import { applyEdits } from '../../cluster/patch.ts';
import { poll } from '../../cluster/poll.ts';
import { listIfServed, readClusterState, type ClusterClient } from '../../cluster/read.ts';
import { readStops } from '../../cluster/stops.ts';
import { lapseOf, LEASES } from '../../client/kube/lease.ts';
import type { Edit } from '../../model/lifecycle/edits.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { managerOf, signOfXfam, xfamLease } from '../../model/state/managers.ts';
import { UserError } from '../../util/errors.ts';
import { refuse } from '../../util/refusal.ts';
import { obstacles, warnings } from '../../model/sharing/obstacles.ts';
import { releasePatches } from '../../model/sharing/unmark.ts';

export interface HandbackPlan {
  /** Each batch is written once the one before is whole. */
  readonly batches: readonly (readonly Edit[])[];
  readonly warnings: readonly string[];
  /** xfam has Providers of a Crossplane that is installed, or its admission policy is still there. */
  readonly isShared: boolean;
}

const ATTEMPTS = 24;
/** How long an xfam that leaves no sign of itself is given to put a mark back. */
const GRACE_MS = 1500;

/** Rejects while Crossplane would do harm. Only reads. */
export async function planRelease(place: ClusterClient): Promise<HandbackPlan> {
  const state = await readClusterState(place, [...DECLARED_STATE, DEPLOYMENTS, SERVICES, SERVICE_ACCOUNTS]);
  const isShared = state.revisions.some(isHandedOver) || (await readFence(place.kube)) !== undefined;
  const batches = releasePatches(state, await otherObjects(place, state));
  if (batches.flat().length === 0) return { batches, warnings: [], isShared };
  refuse('The cluster cannot be released yet', obstacles(state, await readStops(place.kube, place.namespace)));
  return { batches, warnings: warnings(state), isShared };
}

/** An xfam that was killed has left its lease behind. That is waited out, unless someone renews it. */
export async function requireStopped(
  { kube, namespace }: ClusterClient,
  { isShared }: HandbackPlan,
  report: (line: string) => void,
): Promise<void> {
  const readLease = () => kube.objects(LEASES).get(xfamLease('packages'), { namespace });
  const [first, deployments] = await Promise.all([readLease(), kube.objects(DEPLOYMENTS).list({ namespace })]);
  const presence = { deployments, isLive: () => false };
  // Beside Crossplane, an xfam that has taken nothing stands by.
  if (!isShared && managerOf('packages', presence) === 'crossplane') return;
  let running = signOfXfam('packages', presence);
  if (!running && lapseOf(first) > Date.now()) report("Waiting to see whether xfam's lease is renewed.");
  running ||=
    lapseOf(first) > Date.now() &&
    (await poll(lapseOf(first) - Date.now(), async () => lapseOf(await readLease()) > lapseOf(first)));
  if (!running) return;
  throw new UserError(
    'Nothing was changed: xfam is running, and would put its marks back. Stop it first, as with: ' +
      `kubectl -n ${namespace} scale deployment -l app.kubernetes.io/name=xfam --replicas=0`,
  );
}

/** Plans again before each batch, so that it never writes past an obstacle that has come up since. */
export async function release(place: ClusterClient): Promise<void> {
  let finished = -1;
  let waited = false;
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const { batches, isShared } = await planRelease(place);
    const next = batches.findIndex((batch) => batch.length > 0);
    if (next < 0) {
      if (isShared) await removeFence(place.kube);
      if (waited) return;
      waited = await sleep(GRACE_MS, true);
    } else if (next <= finished) {
      break;
    } else if (await applyEdits(place.kube, batches[next] ?? [])) {
      finished = next;
    }
  }
  throw new UserError('The marks keep coming back, so xfam is still running somewhere. Stop it, and run this again.');
}

/** The installed objects that are no CRDs, such as webhook configurations and XRDs. */
async function otherObjects({ kube }: ClusterClient, { revisions }: ClusterState): Promise<KubeObject[]> {
  const types = new Map(revisions.flatMap(({ status }) => status?.objectRefs ?? []).map((type) => [type.kind, type]));
  types.delete('CustomResourceDefinition');
  const lists = [...types.values()].map((type) =>
    listIfServed(kube.metadata(resourceOfObject(type)), { labelSelector: OWNER_LABEL }),
  );
  return (await Promise.all(lists)).flat();
}
