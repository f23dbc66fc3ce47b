// Creates, updates and deletes single objects through a cache.
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { sameJson } from '../../util/hash.ts';
import type { Cache } from './api.ts';
import { hasStatus } from './errors.ts';

const ATTEMPTS = 4;

/**
 * Creates or updates the object `name` to be `next(live)`, unless the live object already equals that. After a
 * conflict, reads the object again and retries. Resolves to the stored object.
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

/**
 * Deletes the object with a precondition on its UID, so that a newer object of the same name stays. Does nothing if the
 * object is already being deleted.
 */
export async function remove<T extends KubeObject>(cache: Cache<T>, { metadata }: T): Promise<void> {
  if (metadata.deletionTimestamp !== undefined) return;
  await cache.delete(metadata.name, { preconditions: { uid: metadata.uid } });
}
