// Prepares a cluster for a return to Crossplane.
import { setTimeout as sleep } from 'node:timers/promises';
import { DEPLOYMENTS } from '../../apis/builtin.ts';
import type { KubeObject } from '../../apis/kubernetes.ts';
import { OWNER_LABEL } from '../../apis/marks.ts';
import { managerOf, xfamLease } from '../cluster/manager.ts';
import { applyPatches, resourceOfObject, type Patch } from '../cluster/patches.ts';
import { look, type Place, type Scene } from '../cluster/scene.ts';
import { listIfServed } from '../cluster/snapshot.ts';
import { readStops } from '../cluster/stops.ts';
import { lapseOf, LEASES } from '../kube/lease.ts';
import { UserError } from '../util/errors.ts';
import { refuse } from '../util/refusal.ts';
import { obstacles, warnings } from './obstacles.ts';
import { releasePatches } from './unmark.ts';

export interface Release {
  /** Each batch is written once the one before is whole. */
  readonly batches: readonly (readonly Patch[])[];
  readonly warnings: readonly string[];
}

const ATTEMPTS = 16;
/** How long an xfam that leaves no sign of itself is given to put a mark back. */
const GRACE_MS = 1500;

/** Rejects while Crossplane would do harm. Only reads. */
export async function planRelease(place: Place): Promise<Release> {
  const scene = await look(place);
  const batches = releasePatches(scene, await otherObjects(place, scene));
  if (batches.flat().length === 0) return { batches, warnings: [] };
  refuse('The cluster cannot be released yet', obstacles(scene, await readStops(place.kube, place.namespace)));
  return { batches, warnings: warnings(scene) };
}

/** An xfam that was killed has left its lease behind. That is waited out, unless someone renews it. */
export async function requireStopped({ kube, namespace }: Place, report: (line: string) => void): Promise<void> {
  const readLease = () => kube.objects(LEASES).get(xfamLease('packages'), { namespace });
  const [first, deployments] = await Promise.all([readLease(), kube.objects(DEPLOYMENTS).list({ namespace })]);
  const manager = managerOf('packages', { deployments, isLive: () => false });
  // Beside Crossplane, xfam stands by.
  if (manager === 'crossplane') return;
  let running = manager === 'xfam';
  if (!running && lapseOf(first) > Date.now()) report("Waiting to see whether xfam's lease is renewed.");
  for (let lease = first; !running && lapseOf(lease) > Date.now();) {
    await sleep(250);
    lease = await readLease();
    running = lapseOf(lease) > lapseOf(first);
  }
  if (!running) return;
  throw new UserError(
    'Nothing was changed: xfam is running, and would put its marks back. Stop it first, as with: ' +
      `kubectl -n ${namespace} scale deployment -l app.kubernetes.io/name=xfam --replicas=0`,
  );
}

/** Plans again before each batch, so that it never writes past an obstacle that has come up since. */
export async function release(place: Place): Promise<void> {
  let finished = -1;
  let waited = false;
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const { batches } = await planRelease(place);
    const next = batches.findIndex((batch) => batch.length > 0);
    if (next < 0) {
      if (waited) return;
      waited = await sleep(GRACE_MS, true);
    } else if (next <= finished) {
      break;
    } else if (await applyPatches(place.kube, batches[next] ?? [])) {
      finished = next;
    }
  }
  throw new UserError('The marks keep coming back, so xfam is still running somewhere. Stop it, and run this again.');
}

/** The installed objects that are no CRDs, such as webhook configurations and XRDs. */
async function otherObjects({ kube }: Place, { revisions }: Scene): Promise<KubeObject[]> {
  const types = new Map(revisions.flatMap(({ status }) => status?.objectRefs ?? []).map((type) => [type.kind, type]));
  types.delete('CustomResourceDefinition');
  const lists = [...types.values()].map((type) =>
    listIfServed({ list: () => kube.metadata(resourceOfObject(type)).list({ labelSelector: OWNER_LABEL }) }),
  );
  return (await Promise.all(lists)).flat();
}
