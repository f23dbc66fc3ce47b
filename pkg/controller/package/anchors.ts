// Gives CRDs and XRDs that were restored from a backup this cluster's anchor, even if no package adopts them.
import { CRDS } from '../../../apis/builtin.ts';
import { XRDS } from '../../../apis/installed.ts';
import { idOf, type KubeObject } from '../../../apis/kubernetes.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import { reanchor } from '../../model/lifecycle/restore.ts';
import type { Context } from '../context.ts';

export function startReanchoring(context: Context): void {
  const { cluster } = context;
  const { state } = cluster;
  const queue = context.queue(
    'anchors',
    async (id) => {
      const live = state.index.get(id);
      const edit = live && reanchor(live, state);
      if (edit) await patchIfUnchanged(cluster.cacheOf(live.kind), edit);
    },
    { concurrency: 10 },
  );
  const check = (live: KubeObject | undefined) => {
    if (live && reanchor(live, state)) queue.add(idOf(live));
  };
  cluster.subscribe<KubeObject>([CRDS, XRDS], check);
  state.list<KubeObject>(CRDS, XRDS).forEach(check);
}
