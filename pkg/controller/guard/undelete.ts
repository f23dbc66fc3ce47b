// Carries out the annotation xfam.dev/undelete. pkg/model/lifecycle/undelete.ts describes the steps.
import { isPackage, PACKAGE_RESOURCES, packageKeyOf, REVISION_RESOURCES } from '../../../apis/package-kinds.ts';
import { keyOf, type Package } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import { decideUndelete } from '../../model/lifecycle/undelete.ts';
import type { Context } from '../context.ts';

/** The packages and their revisions must be watched already. */
export function startUndelete(context: Context): void {
  const { cluster, events } = context;
  const { state } = cluster;
  // Each write changes the package or its revision, which queues the key again for the next step.
  const queue = context.queue('undelete', async (key) => {
    const step = decideUndelete(key, state);
    if (!step) return;
    if (step.action === 'create') {
      const created = await cluster.cacheOf(step.pkg.kind).create(step.pkg);
      events.normal(created, 'Undeleted', 'The deletion was taken back. The pods and CRDs were not touched.');
      return;
    }
    if (step.action === 'finish' && step.managedFields) {
      const patch = { metadata: { managedFields: step.managedFields } };
      await patchIfUnchanged(cluster.cacheOf(step.pkg.kind), { object: step.pkg, patch });
    }
    if (step.edit) await patchIfUnchanged(cluster.cacheOf(step.edit.object.kind), step.edit);
  });

  const enqueue = (object: Package | Revision | undefined) => {
    const key = object && (isPackage(object) ? keyOf(object) : packageKeyOf(object));
    if (key !== undefined && decideUndelete(key, state)) queue.add(key);
  };
  cluster.subscribe(PACKAGE_RESOURCES, (after, before) => enqueue(after ?? before));
  cluster.subscribe(REVISION_RESOURCES, enqueue);
  for (const revision of state.revisions) enqueue(revision);
}
