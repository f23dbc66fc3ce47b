// Brings one cached object to what a pure function makes of it.
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { sameJson } from '../../util/hash.ts';
import type { Cache } from './api.ts';
import { hasStatus } from './errors.ts';

const ATTEMPTS = 4;

/**
 * Stores `next(live)` unless it equals the live object, and gives what is stored. When the cache proves stale, it
 * reads the object afresh and decides again.
 */
export async function converge<T extends KubeObject>(
  cache: Cache<T>,
  name: string,
  next: (live: T | undefined) => T,
): Promise<T> {
  let live = cache.get(name);
  for (let attempt = 1; ; attempt++) {
    const wanted = next(live);
    if (live && sameJson(live, wanted)) return live;
    try {
      return await (live ? cache.update(wanted) : cache.create(wanted));
    } catch (error) {
      if (attempt === ATTEMPTS || !(hasStatus(error, 409) || (live && hasStatus(error, 404)))) throw error;
      live = await cache.refresh(name);
    }
  }
}

/** Deletes the very object that was seen, and not a later one of the same name. */
export async function remove<T extends KubeObject>(cache: Cache<T>, { metadata }: T): Promise<void> {
  if (metadata.deletionTimestamp !== undefined) return;
  await cache.delete(metadata.name, { preconditions: { uid: metadata.uid } });
}
