// Finds out whether any of a provider's kinds has an object, and notices when that changes, without caching objects.
// While there are objects, it watches just one of them. While there is none, it watches every kind for the first.
import { crdNameOf } from '../../../apis/crd.ts';
import type { KubeObject, Resource } from '../../../apis/kubernetes.ts';
import type { Kube, ListOptions } from '../../client/kube/api.ts';
import { UnreachableError } from '../../client/kube/errors.ts';
import { backoff, linkedAbortController, sleep, whenAborted } from '../../client/kube/timing.ts';
import type { Occupancy } from '../../model/lifecycle/sleep.ts';
import { messageOf } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';

const LISTS_AT_ONCE = 4;
/** How long errors must last before the kinds count as unreadable, which wakes the provider. */
const TOLERATED_FAILURE_MS = 30_000;
const LONGEST_RETRY_MS = 2000;
/** The pause before looking for another object, so that the deletion of thousands does not cause thousands of lists. */
const NEXT_OBJECT_MS = 1000;

export interface OccupancyOptions {
  readonly kube: Kube;
  /** Looks up where the objects of the provider's CRDs are served. */
  readonly resources: () => Promise<readonly Resource[]>;
  /** How long to wait before the first list. */
  readonly delayMs: number;
  readonly now: () => Date;
  readonly onChange: () => void;
  readonly signal: AbortSignal;
}

export class OccupancyWatch {
  readonly #options: OccupancyOptions;
  #occupancy: Occupancy = { state: 'unknown' };
  /** When the kinds were first found empty. A brief error does not reset it, but an object does. */
  #emptySince: Date | undefined;
  #failures: { readonly count: number; readonly since: number } | undefined;

  /** Watches until `signal` fires. */
  constructor(options: OccupancyOptions) {
    this.#options = options;
    void this.#run();
  }

  get occupancy(): Occupancy {
    return this.#occupancy;
  }

  /** Counts the time that the kinds have been empty from now. */
  restartTimer(): void {
    this.#emptySince &&= this.#options.now();
    if (this.#emptySince && this.#occupancy.state === 'empty')
      this.#occupancy = { state: 'empty', since: this.#emptySince };
  }

  async #run(): Promise<void> {
    const { signal, delayMs } = this.#options;
    await sleep(delayMs, signal);
    while (!signal.aborted) {
      const round = linkedAbortController(signal);
      const began = this.#options.now().getTime();
      const pauseMs = await this.#listAndWatch(round.signal).then(
        () => NEXT_OBJECT_MS,
        (error: unknown) => this.#recordFailure(error, began),
      );
      round.abort();
      await sleep(pauseMs, signal);
    }
  }

  /** Lists the kinds, reports the result, and resolves when a watch shows that it may have changed. */
  async #listAndWatch(signal: AbortSignal): Promise<void> {
    const { kube, now } = this.#options;
    let found: { resource: Resource; resourceVersion: string; object?: KubeObject } | undefined;
    const lists = await mapParallel(await this.#options.resources(), LISTS_AT_ONCE, async (resource) => {
      if (found) return [];
      const list = { resource, ...(await kube.listOne(resource, { signal })) };
      if (list.object) found ??= list;
      return [list];
    });
    if (found?.object) {
      const { name, namespace } = found.object.metadata;
      this.#report({ state: 'occupied', crd: crdNameOf(found.resource) });
      const options = { namespace, fieldSelector: `metadata.name=${name}`, signal };
      return untilEvent(kube, found.resource, found.resourceVersion, 'DELETED', options);
    }
    // The kinds count as empty only once every watch is open, so that no provider sleeps unwatched.
    const unwatched = new Set(lists.flat());
    const reportIfAllWatched = () => {
      if (unwatched.size === 0 && !signal.aborted) this.#report({ state: 'empty', since: this.#emptySince ?? now() });
    };
    reportIfAllWatched();
    const created = lists.flat().map(async (list) => {
      const onOpen = () => unwatched.delete(list) && reportIfAllWatched();
      await untilEvent(kube, list.resource, list.resourceVersion, 'ADDED', { signal, onOpen });
      return crdNameOf(list.resource);
    });
    const aborted = whenAborted(signal).then(() => Promise.reject(signal.reason));
    this.#report({ state: 'occupied', crd: await Promise.race([...created, aborted]) });
  }

  /** Reports the kinds as unknown or, if errors persist, as unreadable. Returns the delay before the next try. */
  #recordFailure(error: unknown, roundBegan: number): number {
    const now = this.#options.now().getTime();
    // A round that had been watching for a while ends the earlier series of failures.
    if (['empty', 'occupied'].includes(this.#occupancy.state) && now - roundBegan > LONGEST_RETRY_MS)
      this.#failures = undefined;
    // While the API server is down nobody can create an object, so that time does not count.
    const since = error instanceof UnreachableError ? now : (this.#failures?.since ?? now);
    const count = (this.#failures?.count ?? 0) + 1;
    this.#failures = { count, since };
    const isLasting = now - since >= TOLERATED_FAILURE_MS;
    if (isLasting) this.#emptySince = undefined;
    this.#occupancy = isLasting ? { state: 'unreadable', message: messageOf(error) } : { state: 'unknown' };
    if (!this.#options.signal.aborted) this.#options.onChange();
    const delayMs = backoff(count, 100);
    return isLasting ? delayMs : Math.min(LONGEST_RETRY_MS, delayMs);
  }

  #report(occupancy: Occupancy): void {
    this.#emptySince = occupancy.state === 'empty' ? occupancy.since : undefined;
    this.#occupancy = occupancy;
    this.#options.onChange();
  }
}

/** Watches a kind from `resourceVersion` until an event of the given type, and opens the watch again whenever it ends. */
async function untilEvent(
  kube: Kube,
  resource: Resource,
  resourceVersion: string,
  type: 'ADDED' | 'DELETED',
  { onOpen, ...options }: ListOptions & { readonly signal: AbortSignal; readonly onOpen?: () => unknown },
): Promise<void> {
  for (let from = resourceVersion; ;) {
    const events = await kube.watchMetadata(resource, from, options);
    onOpen?.();
    for await (const event of events) {
      if (event.type === type) return;
      from = event.object.metadata.resourceVersion ?? from;
    }
    await sleep(100, options.signal);
    options.signal.throwIfAborted();
  }
}
