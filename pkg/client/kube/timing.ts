// Waiting and cancelling.
import { setMaxListeners } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { onAbort } from '../../util/abort.ts';

const LONGEST_BACKOFF_MS = 20_000;

/**
 * The delay before the next retry. It doubles with each failure up to about 20 s, with jitter so that simultaneous
 * failures do not retry together.
 */
export function backoff(failures: number, firstMs: number): number {
  return Math.min(LONGEST_BACKOFF_MS, firstMs * 2 ** (failures - 1)) * (1 - Math.random() / 5);
}

/** Resolves after `ms`, or as soon as `signal` fires. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  await setTimeout(ms, undefined, { signal }).catch(() => {});
}

/**
 * An AbortController that also aborts when any of `parents` does. Abort it when its work is over, which removes its
 * listeners from the parents. `AbortSignal.any` is avoided because in Node 20 it leaks memory for each child of a
 * long-lived signal.
 */
export function linkedAbortController(...parents: readonly (AbortSignal | undefined)[]): AbortController {
  const child = new AbortController();
  setMaxListeners(0, child.signal);
  for (const parent of parents) {
    const detach = onAbort(parent, () => child.abort(parent?.reason));
    onAbort(child.signal, detach);
  }
  return child;
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => onAbort(signal, () => resolve()));
}

/** Enforces a pause between writes of one large object, so that many changes share one write. */
export class Pacer {
  #quietUntil = 0;

  get waitMs(): number {
    return Math.max(0, this.#quietUntil - performance.now());
  }

  holdFor(ms: number): void {
    this.#quietUntil = performance.now() + ms;
  }
}
