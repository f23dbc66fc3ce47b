// Sends edits, which hold only while their object is as it was read.
import type { KubeObject } from '../../apis/kubernetes.ts';
import type { Kube, Objects, WriteOptions } from '../client/kube/api.ts';
import { hasStatus } from '../client/kube/errors.ts';
import type { Edit } from '../model/lifecycle/edits.ts';
import { mapParallel } from '../util/parallel.ts';
import { resourceOfObject } from './kinds.ts';

/** Fails with 409 if the object has changed. An edit with a status goes to that subresource. */
export function patchIfUnchanged<T extends KubeObject>(
  objects: Pick<Objects<KubeObject, T>, 'patch'>,
  { object, patch }: Edit,
  options?: WriteOptions,
): Promise<T> {
  const { name, namespace, resourceVersion } = object.metadata;
  const body = { ...patch, metadata: { ...patch.metadata, resourceVersion } };
  return objects.patch(name, body, {
    namespace,
    subresource: patch.status === undefined ? undefined : 'status',
    ...options,
  });
}

/** Resolves to whether all were applied: one that has changed or gone is skipped. */
export async function applyEdits(kube: Kube, edits: readonly Edit[]): Promise<boolean> {
  const applied = await mapParallel(edits, 4, async (edit) => {
    try {
      const namespaced = edit.object.metadata.namespace !== undefined;
      await patchIfUnchanged(kube.metadata({ ...resourceOfObject(edit.object), namespaced }), edit);
      return true;
    } catch (error) {
      if (hasStatus(error, 404, 409)) return false;
      throw error;
    }
  });
  return applied.every(Boolean);
}
