// Finds out which CRDs are in use, when that is cheap or asked for.
import { countObjects } from '../../cluster/objects.ts';
import type { ObjectCounts } from '../../format/crd/counts.ts';
import type { Kube } from '../../client/kube/api.ts';

/** Each CRD costs one list of one object, so beyond this many a status would no longer be quick. */
const MOST_CRDS_UNASKED = 250;
const PATIENCE_MS = 5000;

/** Unless it was `asked` for, gives up on a large or slow cluster. */
export async function readUsage(
  kube: Kube,
  crds: readonly string[],
  asked: boolean,
): Promise<ObjectCounts | undefined> {
  if (asked) return countObjects(kube, crds, { atMost: 1 });
  if (crds.length > MOST_CRDS_UNASKED) return undefined;
  const signal = AbortSignal.timeout(PATIENCE_MS);
  return countObjects(kube, crds, { atMost: 1, signal }).catch(() => undefined);
}
