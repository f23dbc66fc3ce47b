// Makes a pause or an override that was set with kubectl outlast Flux. At each sync Flux takes over kubectl's fields and
// drops those that Git lacks, unless another field manager owns them too. So xfam becomes their second owner.
import { FAMILIES } from '../../../apis/family.ts';
import { apiVersionOf, idOf, type KubeObject, type Resource, type StringMap } from '../../../apis/kubernetes.ts';
import { PAUSED } from '../../../apis/metadata.ts';
import { CONFIGURATIONS, PROVIDERS } from '../../../apis/package.ts';
import { readGitOpsOwners } from '../../cluster/deployers.ts';
import { valueAt } from '../../format/manifests/document.ts';
import type { Context } from '../context.ts';

/**
 * The field manager that owns the kept annotations. It is separate from `xfam`, as an apply removes whatever else its
 * manager owns.
 */
const KEEPER = 'xfam-keep';

/** Watches `kinds`. Packages that Crossplane manages are left alone. */
export async function keepKubectlAnnotations(context: Context, kinds: readonly Resource<KubeObject>[]): Promise<void> {
  const { kube, cluster } = context;
  await cluster.watch(kinds);
  const queue = context.queue('kept-annotations', async (id) => {
    const object = cluster.state.index.get(id);
    const resource = kinds.find(({ kind }) => kind === object?.kind);
    const annotations = object && annotationsToKeep(object);
    if (!object || !annotations || !resource || (resource !== FAMILIES && cluster.state.managerOf(id) !== 'xfam'))
      return;
    const { name, resourceVersion } = object.metadata;
    const metadata = { name, resourceVersion, annotations };
    const body = { apiVersion: apiVersionOf(resource), kind: resource.kind, metadata };
    await kube.metadata(resource).apply(body, { fieldManager: KEEPER });
  });
  const check = (object: KubeObject | undefined) => object && annotationsToKeep(object) && queue.add(idOf(object));
  cluster.subscribe(kinds, check);
  cluster.state.list(...kinds).forEach(check);
}

/** The kinds that each job keeps annotations on. */
export const KEPT_KINDS = { packages: [PROVIDERS, CONFIGURATIONS], rbac: [], families: [FAMILIES] } as const;

/** The annotations that `KEEPER` must own. Undefined when it owns them already, or Flux does not apply `object`. */
export function annotationsToKeep(object: KubeObject): StringMap | undefined {
  if (!readGitOpsOwners(object).some(({ kind }) => kind === 'Kustomization')) return undefined;
  const isOwnedBy = (prefix: string, key: string) =>
    object.metadata.managedFields?.some(
      ({ manager, fieldsV1 }) =>
        manager?.startsWith(prefix) && valueAt(fieldsV1, ['f:metadata', 'f:annotations', `f:${key}`]) !== undefined,
    );
  const kept = Object.entries(object.metadata.annotations ?? {}).filter(
    ([key]) => (key === PAUSED || key.startsWith('xfam.dev/')) && (isOwnedBy('kubectl', key) || isOwnedBy(KEEPER, key)),
  );
  return kept.every(([key]) => isOwnedBy(KEEPER, key)) ? undefined : Object.fromEntries(kept);
}
