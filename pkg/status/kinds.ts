// Which package each CRD belongs to, and which of them hold objects.
import { controllerOf, ownersOf, type KubeObject } from '../../apis/kubernetes.ts';
import { labelOf, OWNER_LABEL } from '../../apis/marks.ts';
import { packageKey } from '../../apis/package.ts';
import { packageKeyOf } from '../../apis/revision.ts';
import type { Population } from '../cluster/objects.ts';
import { groupBy } from '../util/collections.ts';
import type { ClusterState } from './state.ts';

/** By CRD name. Any number above 0 means "in use". */
export type Usage = ReadonlyMap<string, Population>;

export interface Kinds {
  readonly installed: number;
  /** The CRDs that hold objects. Absent when they were not looked at. */
  readonly inUse?: readonly string[];
  /** The CRDs whose objects could not be listed. */
  readonly unknown?: readonly string[];
}

/** CRD names by package key. That package may be gone. A CRD that several own counts for the one in control. */
export function crdsByPackage({ crds, mrds, revisions }: ClusterState): Map<string, string[]> {
  const keys = new Map(revisions.map((revision) => [revision.metadata.uid, packageKeyOf(revision)]));
  const definitions = new Map(mrds.map((mrd) => [mrd.metadata.name, mrd]));
  const keyOf = (object: KubeObject | undefined) => {
    if (!object) return undefined;
    const label = labelOf(object, OWNER_LABEL);
    const owner = ownersOf(object).find(({ uid }) => keys.has(uid));
    return (
      keys.get(controllerOf(object)?.uid ?? '') ?? (label ? packageKey('Provider', label) : keys.get(owner?.uid ?? ''))
    );
  };
  const names = crds.map((crd) => ({
    name: crd.metadata.name,
    key: keyOf(definitions.get(crd.metadata.name)) ?? keyOf(crd),
  }));
  const owned = [...groupBy(names, ({ key }) => key)];
  return new Map(owned.flatMap(([key, group]) => (key ? [[key, group.map(({ name }) => name).sort()]] : [])));
}

export function kindsOf(names: readonly string[], usage: Usage | undefined): Kinds {
  if (!usage || !names.every((name) => usage.has(name))) return { installed: names.length };
  const unknown = names.filter((name) => typeof usage.get(name) !== 'number');
  const inUse = names.filter((name) => typeof usage.get(name) === 'number' && usage.get(name) !== 0);
  return { installed: names.length, inUse, ...(unknown.length > 0 && { unknown }) };
}
