// Which kinds would go with a package.
import { MRDS } from '../../../apis/activation-policy.ts';
import { CRDS } from '../../../apis/builtin.ts';
import { ownersOf, type KubeObject } from '../../../apis/kubernetes.ts';
import { labelOf, OWNER_LABEL } from '../../../apis/marks.ts';
import type { Package } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import type { Context } from '../context.ts';

/** The names of the CRDs of a package, whose `revisions` are given. Some may not exist. */
export type Holdings = (pkg: Package, revisions: readonly Revision[]) => string[];

/** Goes by the owners of live CRDs and MRDs as well as by the status, which lacks the kinds that an upgrade dropped. */
export async function watchHoldings({ caches }: Context): Promise<Holdings> {
  const ownerKeys = (object: KubeObject) => [
    ...ownersOf(object).map(({ uid }) => uid),
    labelOf(object, OWNER_LABEL) ?? '',
  ];
  const definitions = await Promise.all([caches.metadata(CRDS), caches.metadata(MRDS)]);
  const indexes = definitions.map((cache) => cache.index((object) => ownerKeys(object).filter((key) => key !== '')));
  return (pkg, revisions) => {
    const keys = [pkg.metadata.name, ...[pkg, ...revisions].flatMap(({ metadata }) => metadata.uid ?? [])];
    const owned = indexes.flatMap((index) => keys.flatMap(index)).map(({ metadata }) => metadata.name);
    const listed = revisions
      .flatMap(({ status }) => status?.objectRefs ?? [])
      .filter(({ kind }) => kind.endsWith('Definition'));
    return [...new Set([...owned, ...listed.map(({ name }) => name)])];
  };
}
