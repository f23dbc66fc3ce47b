// Deletes packages that were installed as dependencies, once nothing depends on them and their CRDs have no objects.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { judgeRemoval } from '../../cluster/objects.ts';
import { restoreLeftMs } from '../../model/state/restore.ts';
import type { Context } from '../context.ts';

/** How often the objects of an unneeded package are counted again, as they are not watched. */
const RECHECK_MS = 30_000;

export interface DependencyPruner {
  /** Replaces the set of package keys that may be deleted, and queues each key. An empty list stops the pruning. */
  allow(keys: readonly string[]): void;
}

/**
 * Starts the work queue that deletes unneeded packages. The queue deletes only packages passed to `allow` of the
 * result: the caller decides that a package is a dependency without dependents. A package stays, and is checked again
 * later, while its CRDs have objects or a restore from a backup may be under way.
 */
export function startPruning(context: Context): DependencyPruner {
  const { kube, cluster, signal } = context;
  let allowed = new Set<string>();

  const queue = context.queue('dependency-pruning', async (key) => {
    const pkg = cluster.state.packageOf(key);
    if (!pkg || isDeleting(pkg) || !allowed.has(key)) return {};
    const retryAfterMs = restoreLeftMs(cluster.state.committedRevision(key), context.now());
    // During a restore, the dependents or the objects of the package may not have been created yet.
    if (retryAfterMs > 0) return { retryAfterMs };
    if ((await judgeRemoval(kube, key, 'Protect', cluster.state, { atMost: 1, signal })).outcome !== 'proceeds')
      return { retryAfterMs: RECHECK_MS };
    if (!allowed.has(key)) return {};

    const { name, uid, resourceVersion } = pkg.metadata;
    await cluster.cacheOf(pkg.kind).delete(name, { preconditions: { uid, resourceVersion } });
    context.events.normal(pkg, 'DependencyPruned', 'Deleted, because nothing needs it and it holds no objects.');
    context.log.info('Pruned a dependency', { kind: pkg.kind, name });
    return {};
  });

  return {
    allow(keys) {
      allowed = new Set(keys);
      for (const key of keys) queue.add(key);
    },
  };
}
