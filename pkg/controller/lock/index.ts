// Keeps the Lock in step with the revisions.
import { mergeConditions } from '../../../apis/conditions.ts';
import { apiVersionOf, isDeleting } from '../../../apis/kubernetes.ts';
import { LOCK_NAME, LOCKS, type Lock, type LockEntry } from '../../../apis/lock.ts';
import { LOCK_FINALIZER } from '../../../apis/marks.ts';
import { converge } from '../../kube/converge.ts';
import { lockEntries, lockVerdict } from '../../solver/lock.ts';
import { sameJson } from '../../util/hash.ts';
import type { Context } from '../context.ts';
import { revisionGist, watchPackageState, whenChanged } from '../dependencies/watches.ts';

/** Every write carries every entry, so the pause between two grows with their number. */
const PAUSE_PER_ENTRY_MS = 25;

export async function startLock(context: Context): Promise<void> {
  const state = await watchPackageState(context);
  const { locks } = state;
  /** The last entries seen, from which a deleted Lock gets back those that xfam cannot derive. */
  let entries: LockEntry[] = [];
  let quietUntil = 0;

  const queue = context.queue('lock', async () => {
    const revisions = state.revisions();
    const lock = await converge(locks, LOCK_NAME, (live) => {
      entries = lockEntries(live ? (live.packages ?? []) : entries, revisions);
      return withEntries(live, entries);
    });
    quietUntil = performance.now() + PAUSE_PER_ENTRY_MS * entries.length;
    if (isDeleting(lock)) return;

    const { generation, resourceVersion } = lock.metadata;
    const verdict = lockVerdict(entries, revisions, state.identities());
    const conditions = mergeConditions(lock.status?.conditions, [verdict], { now: context.now(), generation });
    if (sameJson(conditions, lock.status?.conditions)) return;
    await locks.patch(LOCK_NAME, { metadata: { resourceVersion }, status: { conditions } }, { subresource: 'status' });
  });

  const wake = () => queue.add(LOCK_NAME, Math.max(0, quietUntil - performance.now()));
  locks.subscribe((after) => {
    if (!after || isDeleting(after) || !sameJson(after.packages ?? [], entries)) wake();
  });
  state.onRevisions(whenChanged(revisionGist, wake));
  state.onIdentities(wake);
  wake();
}

/** A Lock that is being deleted is let go. The next turn makes a new one. */
function withEntries(live: Lock | undefined, entries: LockEntry[]): Lock {
  const lock = live ?? { apiVersion: apiVersionOf(LOCKS), kind: 'Lock', metadata: { name: LOCK_NAME } };
  const present = lock.metadata.finalizers ?? [];
  const others = present.filter((finalizer) => finalizer !== LOCK_FINALIZER);
  const isGuarded = entries.length > 0 && !isDeleting(lock);
  const finalizers = isGuarded ? [...new Set([...present, LOCK_FINALIZER])] : others;
  return {
    ...lock,
    metadata: { ...lock.metadata, finalizers: finalizers.length > 0 ? finalizers : undefined },
    ...(!sameJson(lock.packages ?? [], entries) && { packages: entries.length > 0 ? entries : undefined }),
  };
}
