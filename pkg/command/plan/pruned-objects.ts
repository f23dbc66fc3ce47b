// Finds the live objects, other than packages and their settings, that a GitOps tool prunes between two sets of files.
import { NAMESPACES } from '../../../apis/builtin.ts';
import { crdNameOf } from '../../../apis/crd.ts';
import { COMPOSITIONS, CRD, XRDS } from '../../../apis/installed.ts';
import { isDeleting, ownersOf, type Resource, type Unstructured } from '../../../apis/kubernetes.ts';
import type { Kube } from '../../client/kube/api.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { isConfigCrd } from '../../format/crd/selection.ts';
import { valueAt, type Document } from '../../format/manifests/document.ts';
import { typeOf } from '../../format/manifests/objects.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { messageOf } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { gitOpsExemption } from './edits.ts';

/** `definition`: a CRD, an XRD or a Composition. `composite`: a composite resource or a claim. */
export type PrunedRole = 'definition' | 'namespace' | 'composite' | 'managed' | 'providerConfig';

export interface PrunedObject {
  readonly role: PrunedRole;
  readonly resource: Resource;
  readonly live: Unstructured;
}

export interface PrunedObjects {
  readonly objects: readonly PrunedObject[];
  /** The objects that an annotation exempts from pruning, each with that annotation's key. */
  readonly exempt: readonly (PrunedObject & { readonly annotation: string })[];
  /** The kinds that could not be listed, with the names that only the base has. Those objects are taken to exist. */
  readonly unreadable: readonly { readonly resource: Resource; readonly names: string[]; readonly cause: string }[];
}

export const NOTHING_PRUNED: PrunedObjects = { objects: [], exempt: [], unreadable: [] };

/** Past this many names of one kind, listing the whole kind takes fewer requests than asking for each name. */
const MAX_LOOKUPS = 20;

/** Returns a function that finds an object's manifest. A manifest without a namespace matches in every namespace. */
export function manifestFinder(documents: readonly Document[]): (object: unknown) => Document | undefined {
  const byName = groupBy(documents, ({ value }) => groupKindName(value));
  return (object) =>
    byName.get(groupKindName(object))?.find(({ value }) => {
      const [written, actual] = [value, object].map((one) => valueAt(one, ['metadata', 'namespace']));
      return !written || !actual || written === actual;
    });
}

/** The version is left out, because a manifest that moves to another API version still names the same object. */
function groupKindName(object: unknown): string {
  const group = String(valueAt(object, ['apiVersion'])).replace(/\/?[^/]*$/, '');
  return [group, valueAt(object, ['kind']), valueAt(object, ['metadata', 'name'])].join('/');
}

/**
 * Looks up what `base` has and `files` lack. Kinds that are not Crossplane's, a provider's or an XRD's are not read.
 */
export async function findPrunedObjects(
  kube: Kube,
  state: ClusterState,
  base: readonly Document[],
  files: readonly Document[],
): Promise<PrunedObjects> {
  const [findInBase, findInFiles] = [manifestFinder(base), manifestFinder(files)];
  const namespaceOf = (document: Document | undefined) => valueAt(document?.value, ['metadata', 'namespace']);
  // A manifest that gains a namespace may have been applied to another one, which only the live objects show.
  const dropped = base.filter(
    (one) => !findInFiles(one.value) || (!namespaceOf(one) && namespaceOf(findInFiles(one.value))),
  );
  if (dropped.length === 0) return NOTHING_PRUNED;

  const served = groupBy(await kube.discoverAll(), ({ group, kind }) => `${group}/${kind}`);
  const byKind = groupBy(dropped, (document) => {
    const { apiVersion, kind } = typeOf(document);
    return served.get(`${apiVersion.replace(/\/?[^/]*$/, '')}/${kind}`)?.[0];
  });
  const unreadable: PrunedObjects['unreadable'][number][] = [];
  const found = await mapParallel([...byKind], 4, async ([resource, documents]): Promise<PrunedObject[]> => {
    const role = resource && roleOfKind(resource, state);
    if (!role) return [];
    const names = [...new Set(documents.map(({ value }) => String(valueAt(value, ['metadata', 'name']))))];
    try {
      const objects = await listByName(kube, resource, names);
      const isPruned = (live: Unstructured) => findInBase(live) && !findInFiles(live) && !isDeleting(live);
      return objects.filter(isPruned).map((live) => ({ role, resource, live }));
    } catch (error) {
      const missing = documents.filter(({ value }) => !findInFiles(value));
      if (!hasStatus(error, 404) && missing.length > 0) unreadable.push({ resource, names, cause: messageOf(error) });
      return [];
    }
  });
  const judged = found.flat().map((one) => ({ ...one, annotation: gitOpsExemption(one.live) }));
  return {
    objects: judged.filter(({ annotation }) => annotation === undefined),
    exempt: judged.flatMap(({ annotation, ...one }) => (annotation === undefined ? [] : { ...one, annotation })),
    unreadable,
  };
}

/** What a kind is to Crossplane, by who owns its CRD. Undefined for a kind that has nothing to do with Crossplane. */
export function roleOfKind(resource: Resource, state: ClusterState): PrunedRole | undefined {
  const { group, kind } = resource;
  if (kind === NAMESPACES.kind && group === '') return 'namespace';
  if (kind === CRD || (group === XRDS.group && [XRDS.kind, COMPOSITIONS.kind].includes(kind))) return 'definition';
  const crd = state.crd(crdNameOf(resource));
  if (!crd) return undefined;
  if (ownersOf(crd).some((owner) => owner.kind === XRDS.kind)) return 'composite';
  if (!state.packageOwning(crd)?.startsWith('Provider/') || /(Usage|StoreConfig)$/.test(kind)) return undefined;
  return isConfigCrd(crd.metadata.name) ? 'providerConfig' : 'managed';
}

/** The objects with these names, in every namespace. It needs only the verb `list`. */
export async function listByName(kube: Kube, resource: Resource, names: readonly string[]): Promise<Unstructured[]> {
  const wanted = new Set(names);
  const selectors = names.length > MAX_LOOKUPS ? [undefined] : names.map((name) => `metadata.name=${name}`);
  const objects: Unstructured[] = [];
  for (const fieldSelector of selectors) {
    for await (const page of kube.objects(resource).pages({ fieldSelector })) {
      objects.push(...page.filter(({ metadata }) => wanted.has(metadata.name)));
    }
  }
  return objects;
}
