// Which package each CRD belongs to, and which of them hold objects.
import { namesOf } from '../../../apis/kubernetes.ts';
import type { ObjectCounts } from '../../format/crd/counts.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';

export interface Kinds {
  readonly installed: number;
  /** The CRDs that hold objects. Absent when they were not looked at. */
  readonly inUse?: readonly string[];
  /** The CRDs whose objects could not be listed. */
  readonly unknown?: readonly string[];
}

/** CRD names by package key. That package may be gone. */
export function crdsByPackage(state: ClusterState): Map<string, string[]> {
  const owned = [...groupBy(state.crds, (crd) => state.packageOwning(crd))];
  return new Map(owned.flatMap(([key, crds]) => (key ? [[key, namesOf(crds).sort()]] : [])));
}

export function kindsOf(names: readonly string[], usage: ObjectCounts | undefined): Kinds {
  if (!usage || !names.every((name) => usage.has(name))) return { installed: names.length };
  const unknown = names.filter((name) => typeof usage.get(name) !== 'number');
  const inUse = names.filter((name) => typeof usage.get(name) === 'number' && usage.get(name) !== 0);
  return { installed: names.length, inUse, ...(unknown.length > 0 && { unknown }) };
}
