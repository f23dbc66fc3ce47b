// One download at a time may hold much memory. The others pause where they would need it, and small ones never do.
import type { Budget } from '../../util/memory.ts';

/** One download's use of a budget of one. With a single thing to wait for, no two can wait for each other. */
export class LargeRead {
  readonly #budget: Budget;
  #taken: Promise<() => void> | undefined;
  #untilEnd = false;
  #ended = false;

  constructor(budget: Budget) {
    this.#budget = budget;
  }

  /** For a large document, until `pause`. */
  async begin(): Promise<void> {
    if (!this.#ended) await (this.#taken ??= this.#budget.take(1));
  }

  /** For a decompression window, which is needed until `end`. */
  keep(): Promise<void> {
    this.#untilEnd = true;
    return this.begin();
  }

  pause(): void {
    if (this.#untilEnd) return;
    void this.#taken?.then((giveBack) => giveBack());
    this.#taken = undefined;
  }

  end(): void {
    [this.#ended, this.#untilEnd] = [true, false];
    this.pause();
  }
}
