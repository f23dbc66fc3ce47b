// Makes a pause, an override or the label `xfam.dev/managed` outlast Flux when it was set with kubectl. At each sync
// Flux takes over kubectl's fields and drops those that Git lacks, unless another field manager owns them too. So xfam
// becomes their second owner.
import { FAMILIES } from '../../../apis/family.ts';
import { apiVersionOf, idOf, type KubeObject, type Resource, type StringMap } from '../../../apis/kubernetes.ts';
import { MANAGED_LABEL, PAUSED } from '../../../apis/metadata.ts';
import { readGitOpsOwners } from '../../cluster/deployers.ts';
import { valueAt } from '../../format/manifests/document.ts';
import type { Context } from '../context.ts';

/**
 * The field manager that owns the kept metadata. It is separate from `xfam`, as an apply removes whatever else its
 * manager owns.
 */
const KEEPER = 'xfam-keep';

type Field = 'labels' | 'annotations';

/** Watches `kinds`. On a package that Crossplane manages, only the label that asks for xfam is kept. */
export async function keepKubectlMetadata(context: Context, kinds: readonly Resource<KubeObject>[]): Promise<void> {
  const { kube, cluster } = context;
  await cluster.watch(kinds);
  const toKeep = (object: KubeObject) =>
    metadataToKeep(object, object.kind === FAMILIES.kind || cluster.state.managerOf(idOf(object)) === 'xfam');
  const queue = context.queue('kept-metadata', async (id) => {
    const object = cluster.state.index.get(id);
    const resource = kinds.find(({ kind }) => kind === object?.kind);
    const kept = object && toKeep(object);
    if (!object || !kept || !resource) return;
    const { name, resourceVersion } = object.metadata;
    const metadata = { name, resourceVersion, ...kept };
    const body = { apiVersion: apiVersionOf(resource), kind: resource.kind, metadata };
    await kube.metadata(resource).apply(body, { fieldManager: KEEPER });
  });
  const check = (object: KubeObject | undefined) => object && toKeep(object) && queue.add(idOf(object));
  cluster.subscribe(kinds, check);
  cluster.state.list(...kinds).forEach(check);
}

/** The labels and annotations that `KEEPER` must own. Undefined if it owns them already, or Flux does not apply `object`. */
function metadataToKeep(object: KubeObject, isXfams: boolean): Record<Field, StringMap> | undefined {
  if (!readGitOpsOwners(object).some(({ kind }) => kind === 'Kustomization')) return undefined;
  const isOwnedBy = (prefix: string, field: Field, key: string) =>
    object.metadata.managedFields?.some(
      ({ manager, fieldsV1 }) =>
        manager?.startsWith(prefix) && valueAt(fieldsV1, ['f:metadata', `f:${field}`, `f:${key}`]) !== undefined,
    );
  const select = (field: Field, isSetting: (key: string) => boolean) =>
    Object.entries(object.metadata[field] ?? {}).filter(
      ([key]) => isOwnedBy(KEEPER, field, key) || (isSetting(key) && isOwnedBy('kubectl', field, key)),
    );
  const labels = select('labels', (key) => key === MANAGED_LABEL);
  const annotations = select('annotations', (key) => isXfams && (key === PAUSED || key.startsWith('xfam.dev/')));
  const isKept =
    labels.every(([key]) => isOwnedBy(KEEPER, 'labels', key)) &&
    annotations.every(([key]) => isOwnedBy(KEEPER, 'annotations', key));
  return isKept ? undefined : { labels: Object.fromEntries(labels), annotations: Object.fromEntries(annotations) };
}
