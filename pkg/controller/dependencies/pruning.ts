// Removes automatic packages that nothing needs and that hold no objects.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { keyOf, type Package, type PackageKind } from '../../../apis/package.ts';
import { packageKeyOf } from '../../../apis/revision.ts';
import { census } from '../../cluster/objects.ts';
import type { Cache } from '../../kube/api.ts';
import type { Context } from '../context.ts';
import { watchHoldings } from './holdings.ts';
import type { PackageState } from './watches.ts';

/** Stored objects are not watched. */
const RECHECK_MS = 30_000;

export interface Pruning {
  /** Names the packages that may go. Any other that was named before stays. */
  allow(keys: readonly string[]): void;
}

export async function startPruning(
  context: Context,
  state: PackageState,
  packages: Readonly<Record<PackageKind, Cache<Package>>>,
): Promise<Pruning> {
  const holdingsOf = await watchHoldings(context);
  let allowed = new Set<string>();

  const queue = context.queue('dependency-pruning', async (key) => {
    const pkg = Object.values(packages)
      .flatMap((cache) => cache.list())
      .find((it) => keyOf(it) === key);
    if (!pkg || isDeleting(pkg) || !allowed.has(key)) return {};
    const revisions = state.revisions().filter((revision) => packageKeyOf(revision) === key);
    const counts = await census(context.kube, holdingsOf(pkg, revisions), { atMost: 1, signal: context.signal });
    if ([...counts.values()].some((count) => count !== 0)) return { retryAfterMs: RECHECK_MS };
    if (!allowed.has(key)) return {};

    const { name, uid, resourceVersion } = pkg.metadata;
    await packages[pkg.kind].delete(name, { preconditions: { uid, resourceVersion } });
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
