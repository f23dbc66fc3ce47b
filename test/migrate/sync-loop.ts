// Does what Argo CD does with self-heal and pruning on: applies a folder again and again, and deletes in the foreground.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Unstructured } from '../../apis/kubernetes.ts';
import { resourceOfObject } from '../../pkg/cluster/kinds.ts';
import type { Kube } from '../../pkg/client/kube/api.ts';
import { readDocuments } from '../../pkg/format/manifests/read.ts';

export const TRACKING_ID = 'argocd.argoproj.io/tracking-id';

/** It ignores every annotation that asks not to be pruned, which is the worse case. */
export function startSyncLoop(kube: Kube, firstFolder: string) {
  const state = { folder: firstFolder, running: true };
  const applied = new Map<string, Unstructured>();
  const clientOf = (object: Unstructured) =>
    kube.metadata({ ...resourceOfObject(object), namespaced: object.metadata.namespace !== undefined });

  async function sync(): Promise<void> {
    const objects = (await readDocuments([state.folder])).documents.map(({ value }) => value as Unstructured);
    const wanted = new Map(objects.map((object) => [`${object.kind}/${object.metadata.name}`, object]));
    for (const [key, object] of wanted) {
      const annotations = { ...object.metadata.annotations, [TRACKING_ID]: `providers:${key}` };
      await clientOf(object).apply(
        { ...object, metadata: { ...object.metadata, annotations } },
        { fieldManager: 'sync' },
      );
      applied.set(key, object);
    }
    for (const [key, object] of [...applied].filter(([name]) => !wanted.has(name))) {
      await clientOf(object).delete(object.metadata.name, {
        namespace: object.metadata.namespace,
        propagation: 'Foreground',
      });
      applied.delete(key);
    }
  }

  const loop = (async () => {
    while (state.running) await sync().then(() => sleep(300));
  })();
  return {
    commit: (folder: string) => void (state.folder = folder),
    /** Rejects if any sync failed. */
    async stop() {
      state.running = false;
      await loop;
    },
  };
}
