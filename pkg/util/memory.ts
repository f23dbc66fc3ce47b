// Keeps work on large inputs within the manager's memory limit.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { MIB } from './limits.ts';

/**
 * A weighted semaphore: work runs concurrently while its amounts add up to no more than the capacity. A small amount
 * that fits does not queue behind a larger one.
 */
export class Budget {
  readonly #capacity: number;
  readonly #waiting = new Set<{ readonly amount: number; readonly start: () => void }>();
  #used = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /** Whether `amount` can be taken now. An amount above the capacity fits when nothing else is taken. */
  fits(amount: number): boolean {
    return this.#used === 0 || this.#used + amount <= this.#capacity;
  }

  /** Waits until `amount` fits, and resolves to the function that returns the amount. Call that function once. */
  async take(amount: number): Promise<() => void> {
    if (this.fits(amount)) this.#used += amount;
    else await new Promise<void>((start) => this.#waiting.add({ amount, start }));
    return () => {
      this.#used -= amount;
      for (const waiter of this.#waiting) {
        if (!this.fits(waiter.amount)) continue;
        this.#waiting.delete(waiter);
        this.#used += waiter.amount;
        waiter.start();
      }
    };
  }
}

/** Below this resident size, the memory limit is far enough away to leave garbage collection to V8. */
const CROWDED_BYTES = 150 * MIB;
const GARBAGE_BYTES = 16 * MIB;

/**
 * Forces a garbage collection after large buffers are dropped. V8 would let about 100 MiB of them accumulate, whatever
 * the pod's memory limit.
 */
export class GarbageCollector {
  #garbage = 0;
  #collect: (() => void) | undefined;

  /**
   * Call this before a step that needs about `bytes` of memory. Before a large step, it collects garbage if memory is
   * tight.
   */
  makeRoom(bytes: number): void {
    if (bytes >= GARBAGE_BYTES) this.discarded(bytes);
  }

  /**
   * Reports that about `bytes` of memory are no longer in use. Once enough has been reported, it collects garbage if
   * memory is tight.
   */
  discarded(bytes: number): void {
    this.#garbage += bytes;
    if (this.#garbage < GARBAGE_BYTES) return;
    this.#garbage = 0;
    if (process.memoryUsage.rss() < CROWDED_BYTES) return;
    if (!this.#collect) setFlagsFromString('--expose-gc');
    (this.#collect ??= runInNewContext('gc') as () => void)();
  }
}
