// Which package each CRD belongs to, and which of them hold objects.
import { namesOf } from '../../../apis/kubernetes.ts';
import type { ObjectCounts } from '../../format/crd/counts.ts';
import { groupBy } from '../../util/collections.ts';
import type { ClusterState } from '../state/cluster-state.ts';

export interface Kinds {
  readonly installed: number;
  /** The CRDs that hold objects. Absent when they were not looked at. */
  readonly inUse?: readonly string[];
  /** The CRDs whose objects could not be listed. */
  readonly unknown?: readonly string[];
}

/** The sorted names of each package's CRDs, by package key. The package itself may have been deleted. */
export function crdsByPackage(state: ClusterState): Map<string, string[]> {
  const owned = [...groupBy(state.crds, (crd) => state.packageOwning(crd))];
  return new Map(owned.flatMap(([key, crds]) => (key ? [[key, namesOf(crds).sort()]] : [])));
}

/**
 * Counts the CRDs and, if `usage` covers them all, lists those that have objects and those that could not be counted.
 */
export function summarizeKinds(names: readonly string[], usage: ObjectCounts | undefined): Kinds {
  if (!usage || !names.every((name) => usage.has(name))) return { installed: names.length };
  const unknown = names.filter((name) => typeof usage.get(name) !== 'number');
  const inUse = names.filter((name) => typeof usage.get(name) === 'number' && usage.get(name) !== 0);
  return { installed: names.length, inUse, ...(unknown.length > 0 && { unknown }) };
}
