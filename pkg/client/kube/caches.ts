// Builds a cache from a store, the reflector that fills the store, and a client whose writes update the store.
import { CRDS } from '../../../apis/builtin.ts';
import { isDeleting, type KubeObject, type Resource } from '../../../apis/kubernetes.ts';
import { messageOf } from '../../util/errors.ts';
import type { Logger } from '../../util/logger.ts';
import { abridged } from './abridge.ts';
import {
  type Cache,
  type Caches,
  type Listener,
  type Objects,
  type WatchOptions,
  type WriteOptions,
  NO_TELEMETRY,
  type Telemetry,
} from './api.ts';
import { kubeOver, parsed } from './client.ts';
import { Reflector, type Definition } from './reflector.ts';
import { selects } from './selector.ts';
import { Store } from './store.ts';
import { linkedAbortController, whenAborted } from './timing.ts';
import { withAbortSignal, type Transport } from './transport.ts';
import { isGone, pathOf, qualifiedName, type ResourceView } from './wire.ts';

export interface CachesOptions {
  /** Ends every watch, and refuses every write. */
  readonly signal: AbortSignal;
  readonly log: Logger;
  readonly telemetry?: Telemetry;
  /** How long a watch may deliver no event or bookmark before it is opened again. */
  readonly silenceMs?: number;
}

export function createCaches(transport: Transport, settings: CachesOptions): Caches {
  const { log, silenceMs, telemetry = NO_TELEMETRY } = settings;
  const kube = kubeOver(withAbortSignal(transport, settings.signal));
  const shared = new Map<string, Promise<unknown>>();

  async function open<T extends KubeObject, Out extends KubeObject>(
    view: ResourceView,
    objects: Objects<T, Out>,
    parse: (raw: KubeObject) => Out,
    options: WatchOptions<Out>,
  ): Promise<Cache<T, Out>> {
    const { namespace, labelSelector, fieldSelector, onFailure } = options;
    if (view.resource.namespaced && !namespace) throw new Error(`A cache of ${view.resource.plural} needs a namespace`);
    const { signal } = linkedAbortController(settings.signal, options.signal);
    const store = new Store<Out>();
    await new Promise<void>((filled, stopped) => {
      const reflector = new Reflector({
        transport,
        view,
        store,
        log,
        telemetry,
        scope: { namespace, labelSelector, fieldSelector, signal, silenceMs },
        read: (raw) => withoutUnusedFields(parse(raw), options),
        definition: async () => watchDefinition(await caches.metadata(CRDS), qualifiedName(view.resource), signal),
        report(failure) {
          onFailure?.(failure);
          if (failure === undefined) filled();
        },
      });
      reflector.run().then(() => stopped(signal.reason), stopped);
    });
    return cacheOver(store, objects, options, log);
  }

  /**
   * Returns the existing cache for this kind and these options, or opens one. A cache with its own `trim`, `signal` or
   * `onFailure` is never shared.
   */
  function sharedOrNew<C, Out>(view: ResourceView, options: WatchOptions<Out>, make: () => Promise<C>): Promise<C> {
    const { namespace, labelSelector, fieldSelector, managedFields = false } = options;
    if (options.trim ?? options.signal ?? options.onFailure) return make();
    const path = pathOf(view.resource, namespace);
    const key = JSON.stringify([
      path,
      view.metadataOnly,
      !view.resource.parse,
      labelSelector,
      fieldSelector,
      managedFields,
    ]);
    const cache = shared.get(key) ?? make();
    shared.set(key, cache);
    return cache as Promise<C>;
  }

  const caches: Caches = {
    objects<T extends KubeObject>(resource: Resource<T>, options: WatchOptions<T> = {}) {
      const view = { resource, metadataOnly: false };
      return sharedOrNew(view, options, () =>
        open(view, kube.objects(resource), (raw) => parsed(resource, raw), options),
      );
    },
    metadata(resource, options = {}) {
      const view = { resource, metadataOnly: true };
      return sharedOrNew(view, options, () =>
        open(view, kube.metadata(resource), (raw) => raw, {
          ...options,
          trim: (object) => abridged(options.trim?.(object) ?? object),
        }),
      );
    },
  };
  return caches;
}

/** Drops `managedFields` unless the cache asked for them, then applies the cache's `trim`. */
function withoutUnusedFields<T extends KubeObject>(object: T, { managedFields, trim }: WatchOptions<T>): T {
  const { managedFields: _dropped, ...metadata } = object.metadata;
  const kept = managedFields ? object : { ...object, metadata };
  return trim ? trim(kept) : kept;
}

/** Lets a reflector see whether the CRD `name` exists, and wait for the CRD's next change. */
function watchDefinition(
  crds: Pick<Cache<KubeObject>, 'get' | 'subscribe'>,
  name: string,
  signal: AbortSignal,
): Definition {
  return {
    exists() {
      const crd = crds.get(name);
      return crd !== undefined && !isDeleting(crd);
    },
    async changed() {
      const wait = linkedAbortController(signal);
      const unsubscribe = crds.subscribe((after) => {
        if (after?.metadata.name === name) wait.abort();
      });
      await whenAborted(wait.signal);
      unsubscribe();
    },
  };
}

/** A cache that reads from `store`, and puts the API server's answer to each write into `store`. */
function cacheOver<T extends KubeObject, Out extends KubeObject>(
  store: Store<Out>,
  objects: Objects<T, Out>,
  watch: WatchOptions<Out>,
  log: Logger,
): Cache<T, Out> {
  const { namespace } = watch;
  const belongs = selects(watch);

  function remember(answer: Out, options?: WriteOptions): Out {
    const object = withoutUnusedFields(answer, watch);
    if (options?.dryRun || (answer.metadata.namespace ?? namespace) !== namespace) return object;
    if (isGone(answer)) store.answeredGone(object);
    else store.answered(object, belongs(answer));
    return object;
  }

  /**
   * Sends a get or delete, and stores the object in the answer. If the answer has no object, removes the object from
   * the store.
   */
  async function storeAnswer(name: string, ask: () => Promise<Out | undefined>): Promise<Out | undefined> {
    const held = store.get(name);
    const answer = await ask();
    if (!answer && held) store.answeredGone(held);
    return answer && remember(answer);
  }

  /** Logs a listener's exception, so that the other listeners are still called and the watch goes on. */
  const guarded =
    (listener: Listener<Out>): Listener<Out> =>
    (after, before) => {
      try {
        listener(after, before);
      } catch (error) {
        const { kind, metadata } = after ?? before ?? {};
        log.error('Cannot handle a change', { kind, name: metadata?.name, error: messageOf(error) });
      }
    };

  return {
    get: (name) => store.get(name),
    list: () => store.list(),
    index: (keysOf) => store.index(keysOf),
    subscribe: (listener) => store.subscribe(guarded(listener)),
    refresh: (name) => storeAnswer(name, () => objects.get(name, { namespace })),
    create: async (body, options) => remember(await objects.create(body, { namespace, ...options }), options),
    update: async (body, options) => remember(await objects.update(body, { namespace, ...options }), options),
    patch: async (name, patch, options) =>
      remember(await objects.patch(name, patch, { namespace, ...options }), options),
    delete: (name, options) => storeAnswer(name, () => objects.delete(name, { ...options, namespace })),
  };
}
