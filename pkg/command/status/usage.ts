// Finds out which CRDs are in use and how their resources are doing, when that is cheap or asked for.
import type { Kube } from '../../client/kube/api.ts';
import { countObjects } from '../../cluster/objects.ts';
import { readResourcesByProvider } from '../../cluster/resource-health.ts';
import type { ObjectCounts } from '../../format/crd/counts.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';

/** Each CRD costs one list of one object, so beyond this many a status would no longer be quick. */
const MOST_CRDS_UNASKED = 250;
const TIMEOUT_MS = 5000;
const RESOURCES_TIMEOUT_MS = 15_000;

/**
 * Finds out which of the CRDs have objects. Unless the user `asked` for that, returns undefined on a large or slow
 * cluster.
 */
export async function readUsage(
  kube: Kube,
  crds: readonly string[],
  asked: boolean,
): Promise<ObjectCounts | undefined> {
  if (asked) return countObjects(kube, crds, { atMost: 1 });
  if (crds.length > MOST_CRDS_UNASKED) return undefined;
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  return countObjects(kube, crds, { atMost: 1, signal }).catch(() => undefined);
}

/** Reads the Synced condition of the Providers' resources. Unless the user `asked`, gives up on those that take long. */
export function readResources(kube: Kube, state: ClusterState, usage: ObjectCounts, asked: boolean) {
  return readResourcesByProvider(kube, state, usage, asked ? undefined : AbortSignal.timeout(RESOURCES_TIMEOUT_MS));
}
