// Sends one package's writes, through the caches.
import pLimit, { type LimitFunction } from 'p-limit';
import { CRD, findInstalledKind } from '../../../apis/installed.ts';
import { apiVersionOf, type KubeObject } from '../../../apis/kubernetes.ts';
import type { Cache } from '../../client/kube/api.ts';
import { ApiError, hasStatus } from '../../client/kube/errors.ts';
import { linkedAbortController, sleep } from '../../client/kube/timing.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import type { Context } from '../context.ts';
import type { Writer } from './ports.ts';

/** How long the create of a CRD counts against the concurrency limit while the API server has not updated its status. */
const ESTABLISH_WAIT_MS = 2000;

/** The limits on concurrent writes that all packages share. */
export interface WriteLimits {
  readonly shared: LimitFunction;
  /** Writes that may wait queue here first, and get a fifth of `shared`, which leaves the API server time for providers with no pod. */
  readonly unhurried: LimitFunction;
}

export function createWriteLimits(concurrency: number): WriteLimits {
  return { shared: pLimit(concurrency), unhurried: pLimit(Math.ceil(concurrency / 5)) };
}

/** One package gets three quarters of the shared limit, so a monolith blocks no other. */
export function createWriter({ kube, cluster }: Context, { shared, unhurried }: WriteLimits): Writer {
  const own = pLimit(Math.ceil(0.75 * shared.concurrency));

  /** If the object was changed or deleted meanwhile, refreshes its cache entry and throws a 409, to reconcile again. */
  async function refreshOnConflict<T>({ kind, metadata }: KubeObject, write: Promise<T>): Promise<T> {
    try {
      return await write;
    } catch (error) {
      if (!hasStatus(error, 409) && !(hasStatus(error, 404) && metadata.uid !== undefined)) throw error;
      await cluster.cacheOf(kind).refresh(metadata.name);
      throw new ApiError(409, 'Conflict', error.message);
    }
  }

  /** Writes through the cache, or past it if the package has the object in another API version than the watched one. */
  async function send(verb: 'create' | 'update', object: KubeObject): Promise<KubeObject> {
    const [resource, cache] = [findInstalledKind(object.kind)?.resource, cluster.cacheOf(object.kind)];
    if (!resource || object.apiVersion === apiVersionOf(resource))
      return refreshOnConflict(object, cache[verb](object));
    const version = object.apiVersion.slice(object.apiVersion.indexOf('/') + 1);
    const written = await refreshOnConflict(object, kube.metadata({ ...resource, version })[verb](object));
    return (await cache.refresh(object.metadata.name)) ?? written;
  }

  /**
   * The API server establishes new CRDs one at a time, and far more slowly than it stores them. So a create waits until
   * the server has updated the CRD's status. Otherwise a monolith would fill that queue, and every other package wait behind it.
   */
  async function create(object: KubeObject): Promise<KubeObject> {
    const written = await send('create', object);
    if (object.kind === CRD) await untilChanged(cluster.cacheOf(CRD), written, ESTABLISH_WAIT_MS);
    return written;
  }

  return {
    create,
    replace: (object) => send('update', object),
    edit: async (edit) => {
      await refreshOnConflict(edit.object, patchIfUnchanged(cluster.cacheOf(edit.object.kind), edit));
    },
    delete: async (object, propagation) => {
      const { name, uid } = object.metadata;
      await refreshOnConflict(
        object,
        cluster.cacheOf(object.kind).delete(name, { propagation, preconditions: { uid } }),
      );
    },
    limited: (write, mayWait) => own(() => (mayWait ? unhurried(() => shared(write)) : shared(write))),
  };
}

/** Resolves once the object's resourceVersion in the cache has changed, or after `atMostMs`. */
async function untilChanged(cache: Cache<KubeObject>, { metadata }: KubeObject, atMostMs: number): Promise<void> {
  const waiting = linkedAbortController();
  const check = () =>
    cache.get(metadata.name)?.metadata.resourceVersion !== metadata.resourceVersion && waiting.abort();
  const unsubscribe = cache.subscribe(check);
  check();
  await sleep(atMostMs, waiting.signal);
  unsubscribe();
}
