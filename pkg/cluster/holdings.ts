// Which package holds which CRD, whether it owns the CRD itself or, as under Crossplane 2, the MRD that owns it.
import { isDeleting, isOwnedBy, ownersOf, type KubeObject } from '../../apis/kubernetes.ts';
import { labelOf, OWNER_LABEL } from '../../apis/marks.ts';
import { packageKey } from '../../apis/package.ts';
import { packageKeyOf, type Revision } from '../../apis/revision.ts';
import { heirsOf, ownersIn, type Owners } from '../crd/ownership.ts';
import type { Snapshot } from './snapshot.ts';

export interface Holdings extends Owners {
  crd(name: string): KubeObject | undefined;
  /** `crd` and its MRD: the objects whose owners keep the garbage collector off it. */
  keepersOf(crd: KubeObject): KubeObject[];
  /** The CRDs in which a package has any part. */
  crdsOf(key: string): KubeObject[];
  /** Newest first. */
  revisionsOf(key: string): Revision[];
  /** The revisions of other packages that would keep `crd` if package `key` went. */
  heirsOf(crd: KubeObject, key: string): Revision[];
}

export function holdingsIn(snapshot: Pick<Snapshot, 'packages' | 'revisions' | 'crds' | 'mrds'>): Holdings {
  const owners = ownersIn(snapshot.packages, snapshot.revisions);
  const crds = new Map(snapshot.crds.map((crd) => [crd.metadata.name, crd]));
  const mrds = new Map(snapshot.mrds.map((mrd) => [mrd.metadata.name, mrd]));
  const keepersOf = (crd: KubeObject) => {
    const mrd = mrds.get(crd.metadata.name);
    return mrd && isOwnedBy(crd, mrd) && !isDeleting(mrd) ? [crd, mrd] : [crd];
  };
  const newestFirst = snapshot.revisions.toSorted((a, b) => b.spec.revision - a.spec.revision);
  const revisions = indexBy(newestFirst, (revision) => [packageKeyOf(revision)]);
  const held = indexBy(snapshot.crds, (crd) => keepersOf(crd).flatMap((keeper) => packagesIn(keeper, owners)));
  return {
    ...owners,
    keepersOf,
    crd: (name) => crds.get(name),
    crdsOf: (key) => held.get(key) ?? [],
    revisionsOf: (key) => revisions.get(key) ?? [],
    heirsOf: (crd, key) => keepersOf(crd).flatMap((keeper) => heirsOf(keeper, key, owners)),
  };
}

function packagesIn(object: KubeObject, owners: Owners): string[] {
  const label = labelOf(object, OWNER_LABEL);
  const keys = ownersOf(object).flatMap(({ kind, name, uid }) => {
    const revision = owners.revisionOf(uid);
    return revision ? [packageKeyOf(revision)] : kind === 'Provider' ? [packageKey(kind, name)] : [];
  });
  return label === undefined ? keys : [...keys, packageKey('Provider', label)];
}

function indexBy<T>(items: Iterable<T>, keysOf: (item: T) => readonly string[]): Map<string, T[]> {
  const index = new Map<string, T[]>();
  for (const item of items) {
    for (const key of new Set(keysOf(item))) {
      if (!index.get(key)?.push(item)) index.set(key, [item]);
    }
  }
  return index;
}
