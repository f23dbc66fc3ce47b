// Sends one package's writes, through the caches.
import pLimit, { type LimitFunction } from 'p-limit';
import { apiVersionOf, type KubeObject } from '../../../apis/kubernetes.ts';
import type { Cache, Kube } from '../../kube/api.ts';
import { ApiError, hasStatus } from '../../kube/errors.ts';
import { childOf, pause } from '../../kube/timing.ts';
import { CRD } from '../../lifecycle/state.ts';
import type { Writer } from './ports.ts';
import type { Watched } from './watched.ts';

/** How long a write keeps its place for the API server to take a new CRD up. */
const UPTAKE_MS = 2000;

/** `shared` bounds the writes of all packages. One gets only part of it, so that none is stuck behind a monolith. */
export function writerFor(kube: Kube, watched: Pick<Watched, 'storeOf'>, shared: LimitFunction): Writer {
  const own = pLimit(Math.ceil(0.75 * shared.concurrency));

  /** Finding an object changed or gone is a lost race either way: the cache catches up, and the turn starts again. */
  async function racing<T>({ kind, metadata }: KubeObject, write: Promise<T>): Promise<T> {
    try {
      return await write;
    } catch (error) {
      if (!hasStatus(error, 409) && !(hasStatus(error, 404) && metadata.uid !== undefined)) throw error;
      await watched.storeOf(kind).cache.refresh(metadata.name);
      throw new ApiError(409, 'Conflict', error.message);
    }
  }

  /** A package may hold an object in another version than the one that is watched. */
  async function send(verb: 'create' | 'update', object: KubeObject): Promise<KubeObject> {
    const { resource, cache } = watched.storeOf(object.kind);
    if (object.apiVersion === apiVersionOf(resource)) return racing(object, cache[verb](object));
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
    if (object.kind === CRD) await untilChanged(watched.storeOf(CRD).cache, written, UPTAKE_MS);
    return written;
  }

  return {
    create,
    replace: (object) => send('update', object),
    edit: async ({ object, patch }) => {
      const { name, resourceVersion } = object.metadata;
      const body = { ...patch, metadata: { ...patch.metadata, resourceVersion } };
      const subresource = patch.status === undefined ? undefined : 'status';
      await racing(object, watched.storeOf(object.kind).cache.patch(name, body, { subresource }));
    },
    delete: async (object, propagation) => {
      const { name, uid } = object.metadata;
      await racing(object, watched.storeOf(object.kind).cache.delete(name, { propagation, preconditions: { uid } }));
    },
    inTurn: (write) => own(() => shared(write)),
  };
}

async function untilChanged(cache: Cache<KubeObject>, { metadata }: KubeObject, atMostMs: number): Promise<void> {
  const waiting = childOf();
  const look = () => cache.get(metadata.name)?.metadata.resourceVersion !== metadata.resourceVersion && waiting.abort();
  const unsubscribe = cache.subscribe(look);
  look();
  await pause(atMostMs, waiting.signal);
  unsubscribe();
}
