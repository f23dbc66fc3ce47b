// Keeps the Lock in step with the revisions.
import { ALIASES } from '../../../apis/alias.ts';
import { mergeConditions } from '../../../apis/conditions.ts';
import { IMAGE_CONFIGS } from '../../../apis/image-config.ts';
import { apiVersionOf, isDeleting } from '../../../apis/kubernetes.ts';
import { LOCK_NAME, LOCKS, type Lock, type LockEntry } from '../../../apis/lock.ts';
import { LOCK_FINALIZER } from '../../../apis/metadata.ts';
import { REVISION_RESOURCES } from '../../../apis/package-kinds.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { converge } from '../../client/kube/converge.ts';
import { Pacer } from '../../client/kube/timing.ts';
import { PACKAGE_STATE } from '../../cluster/kinds.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import { editOf } from '../../model/lifecycle/edits.ts';
import { sharedLockEntries } from '../../model/sharing/lock.ts';
import { lockEntries, lockCondition } from '../../model/solver/lock.ts';
import { sameJson } from '../../util/hash.ts';
import type { Context } from '../context.ts';

/** Every write carries every entry, so the pause between two grows with their number. */
const PAUSE_PER_ENTRY_MS = 25;

export async function startLock(context: Context): Promise<void> {
  const { cluster } = context;
  await cluster.watch(PACKAGE_STATE);
  const [state, locks, pacer] = [cluster.state, cluster.cacheOf(LOCKS), new Pacer()];
  /** The entries last written. If the Lock is deleted, those that xfam cannot compute are restored from here. */
  let entries: LockEntry[] = [];

  /** Beside Crossplane, xfam writes only its own entries, and leaves the finalizer and the status to Crossplane. */
  const isBeside = state.mode === 'beside';

  const queue = context.queue('lock', async () => {
    const { revisions } = state;
    const lock = await converge(locks, LOCK_NAME, (live) => {
      entries = (isBeside ? sharedLockEntries : lockEntries)(live ? (live.packages ?? []) : entries, state);
      const next = withEntries(live, entries);
      return isBeside && live ? { ...next, metadata: live.metadata } : next;
    });
    pacer.holdFor(PAUSE_PER_ENTRY_MS * entries.length);
    if (isDeleting(lock) || isBeside) return;

    const { generation } = lock.metadata;
    const verdict = lockCondition(entries, revisions, state.identities);
    const conditions = mergeConditions(lock.status?.conditions, [verdict], { now: context.now(), generation });
    const edit = editOf(lock, { status: { conditions } });
    if (edit) await patchIfUnchanged(locks, edit);
  });

  const wake = () => queue.add(LOCK_NAME, pacer.waitMs);
  locks.subscribe((after) => {
    if (!after || isDeleting(after) || !sameJson(after.packages ?? [], entries)) wake();
  });
  cluster.onSpecChange([...REVISION_RESOURCES, ALIASES, IMAGE_CONFIGS, ...(isBeside ? [PROVIDERS] : [])], wake);
  wake();
}

/**
 * The Lock with `entries`, and with a finalizer while it has any. A deleted Lock loses the finalizer, and the next
 * reconcile creates a new one.
 */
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
