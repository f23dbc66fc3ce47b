// Keeps work on large inputs within the manager's memory limit.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { MIB } from './limits.ts';

/** Lets work run side by side while its amounts add up to no more than the capacity. Work that fits passes what waits. */
export class Budget {
  readonly #capacity: number;
  readonly #waiting = new Set<{ readonly amount: number; readonly start: () => void }>();
  #used = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /** An amount above the capacity fits when nothing else runs. */
  fits(amount: number): boolean {
    return this.#used === 0 || this.#used + amount <= this.#capacity;
  }

  /** Resolves to the function that gives the amount back. Call that once. */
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

/** Below this, the limit is far enough away to leave collection to V8. */
const CROWDED_BYTES = 150 * MIB;
const GARBAGE_BYTES = 16 * MIB;

/** V8 lets some 100 MiB of dead buffers and long strings pile up before it collects them, whatever the limit is. */
export class GarbageCollector {
  #garbage = 0;
  #collect: (() => void) | undefined;

  /** Says that a step is next which needs about so many bytes. Before a large one, what is dead has to go. */
  makeRoom(bytes: number): void {
    if (bytes >= GARBAGE_BYTES) this.discarded(bytes);
  }

  /** Says that about so many bytes are no longer in use. */
  discarded(bytes: number): void {
    this.#garbage += bytes;
    if (this.#garbage < GARBAGE_BYTES) return;
    this.#garbage = 0;
    if (process.memoryUsage.rss() < CROWDED_BYTES) return;
    if (!this.#collect) setFlagsFromString('--expose-gc');
    (this.#collect ??= runInNewContext('gc') as () => void)();
  }
}
