// Patches that were decided from a look at the cluster, and hold only while what was seen still stands.
import pLimit from 'p-limit';
import type { KubeObject, Resource } from '../../apis/kubernetes.ts';
import type { Kube, MergePatch } from '../kube/api.ts';
import { hasStatus } from '../kube/errors.ts';
import { isMapping } from '../manifests/document.ts';

export interface Patch {
  /** Cluster-scoped, and of a kind whose plural is its name in lower case with an s, or ies for a y. */
  readonly object: KubeObject;
  readonly patch: MergePatch;
  readonly subresource?: 'status';
}

/** Resolves to whether all were applied. One whose object has changed or gone is skipped: look again. */
export async function applyPatches(kube: Kube, patches: readonly Patch[]): Promise<boolean> {
  const limit = pLimit(4);
  const send = async ({ object, patch, subresource }: Patch) => {
    const { name, resourceVersion } = object.metadata;
    const metadata = { ...(isMapping(patch['metadata']) && patch['metadata']), resourceVersion };
    try {
      await kube.metadata(resourceOfObject(object)).patch(name, { ...patch, metadata }, { subresource });
      return true;
    } catch (error) {
      if (hasStatus(error, 404, 409)) return false;
      throw error;
    }
  };
  return (await Promise.all(patches.map((patch) => limit(send, patch))).finally(() => limit.clearQueue())).every(
    Boolean,
  );
}

export function resourceOfObject({ apiVersion, kind }: Pick<KubeObject, 'apiVersion' | 'kind'>): Resource {
  const [version = '', group = ''] = apiVersion.split('/').reverse();
  return { group, version, kind, plural: `${kind.toLowerCase().replace(/y$/, 'ie')}s`, namespaced: false };
}
