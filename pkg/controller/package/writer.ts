// Sends one package's writes, through the caches.
import pLimit, { type LimitFunction } from 'p-limit';
import { CRD, installedKindOf } from '../../../apis/installed.ts';
import { apiVersionOf, type KubeObject } from '../../../apis/kubernetes.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import type { Cache } from '../../client/kube/api.ts';
import { ApiError, hasStatus } from '../../client/kube/errors.ts';
import { linkedAbortController, sleep } from '../../client/kube/timing.ts';
import type { Context } from '../context.ts';
import type { Writer } from './ports.ts';

/** How long a write keeps its place for the API server to take a new CRD up. */
const UPTAKE_MS = 2000;

/** `shared` bounds the writes of all packages. One gets only part of it, so that none is stuck behind a monolith. */
export function writerFor({ kube, cluster }: Context, shared: LimitFunction): Writer {
  const own = pLimit(Math.ceil(0.75 * shared.concurrency));

  /** Finding an object changed or gone is a lost race either way: the cache catches up, and the reconcile starts again. */
  async function racing<T>({ kind, metadata }: KubeObject, write: Promise<T>): Promise<T> {
    try {
      return await write;
    } catch (error) {
      if (!hasStatus(error, 409) && !(hasStatus(error, 404) && metadata.uid !== undefined)) throw error;
      await cluster.cacheOf(kind).refresh(metadata.name);
      throw new ApiError(409, 'Conflict', error.message);
    }
  }

  /** A package may hold an object in another version than the one that is watched. */
  async function send(verb: 'create' | 'update', object: KubeObject): Promise<KubeObject> {
    const [resource, cache] = [installedKindOf(object.kind)?.resource, cluster.cacheOf(object.kind)];
    if (!resource || object.apiVersion === apiVersionOf(resource)) return racing(object, cache[verb](object));
    const version = object.apiVersion.slice(object.apiVersion.indexOf('/') + 1);
    const written = await racing(object, kube.metadata({ ...resource, version })[verb](object));
    return (await cache.refresh(object.metadata.name)) ?? written;
  }

  /**
   * The API server establishes new CRDs one at a time, and far more slowly than it stores them. So a write lasts until
   * the server has touched its CRD. Otherwise a monolith would fill that queue, and every other package wait behind it.
   */
  async function create(object: KubeObject): Promise<KubeObject> {
    const written = await send('create', object);
    if (object.kind === CRD) await untilChanged(cluster.cacheOf(CRD), written, UPTAKE_MS);
    return written;
  }

  return {
    create,
    replace: (object) => send('update', object),
    edit: async (edit) => {
      await racing(edit.object, patchIfUnchanged(cluster.cacheOf(edit.object.kind), edit));
    },
    delete: async (object, propagation) => {
      const { name, uid } = object.metadata;
      await racing(object, cluster.cacheOf(object.kind).delete(name, { propagation, preconditions: { uid } }));
    },
    limited: (write) => own(() => shared(write)),
  };
}

async function untilChanged(cache: Cache<KubeObject>, { metadata }: KubeObject, atMostMs: number): Promise<void> {
  const waiting = linkedAbortController();
  const check = () =>
    cache.get(metadata.name)?.metadata.resourceVersion !== metadata.resourceVersion && waiting.abort();
  const unsubscribe = cache.subscribe(check);
  check();
  await sleep(atMostMs, waiting.signal);
  unsubscribe();
}
