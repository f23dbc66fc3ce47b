// Finds out which CRDs are in use, when that is cheap or asked for.
import type { Kube } from '../../client/kube/api.ts';
import { countObjects } from '../../cluster/objects.ts';
import type { ObjectCounts } from '../../format/crd/counts.ts';

/** Each CRD costs one list of one object, so beyond this many a status would no longer be quick. */
const MOST_CRDS_UNASKED = 250;
const TIMEOUT_MS = 5000;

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
