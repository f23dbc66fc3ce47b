// Waiting and cancelling.
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

const LONGEST_BACKOFF_MS = 20_000;

/** Doubles with each failure, up to about 20 s. The jitter keeps things that failed together from retrying together. */
export function backoff(failures: number, firstMs: number): number {
  return Math.min(LONGEST_BACKOFF_MS, firstMs * 2 ** (failures - 1)) * (1 - Math.random() / 5);
}

/** Resolves after `ms`, or as soon as `signal` fires. */
export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  await sleep(ms, undefined, { signal }).catch(() => {});
}

/**
 * A controller that also fires with any of `parents`. Abort it when its work is over: that detaches it, whereas
 * Node 20's `AbortSignal.any` keeps something for every child of a long-lived signal.
 */
export function childOf(...parents: readonly (AbortSignal | undefined)[]): AbortController {
  const child = new AbortController();
  setMaxListeners(0, child.signal);
  for (const parent of parents) {
    if (!parent || child.signal.aborted) continue;
    const follow = () => child.abort(parent.reason);
    if (parent.aborted) follow();
    setMaxListeners(0, parent);
    parent.addEventListener('abort', follow);
    child.signal.addEventListener('abort', () => parent.removeEventListener('abort', follow));
  }
  return child;
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener('abort', () => resolve(), { once: true });
  });
}
