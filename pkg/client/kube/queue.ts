// The work queue: first in, first out, with repeats merged and failures backed off.
import { messageOf, UserError } from '../../util/errors.ts';
import type { Logger } from '../../util/logger.ts';
import { type Queue, type Reconciler, NO_TELEMETRY, type Telemetry } from './api.ts';
import { hasStatus } from './errors.ts';
import { backoff } from './timing.ts';

export interface QueueOptions {
  readonly concurrency: number;
  readonly signal: AbortSignal;
  readonly log: Logger;
  readonly telemetry?: Telemetry;
}

/** A 409 usually means that a cache is a moment behind, so conflicts are logged only after this many in a row. */
const QUIET_CONFLICTS = 8;
/** Node fires a timer with a longer delay immediately. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/**
 * A queue that calls `reconcile` for each added key, at most `concurrency` at once, and retries failures with backoff.
 */
export function createQueue(name: string, reconcile: Reconciler, options: QueueOptions): Queue {
  const { concurrency, signal, log, telemetry = NO_TELEMETRY } = options;
  const waiting = new Set<string>();
  const running = new Set<string>();
  const delayed = new Map<string, { readonly due: number; readonly timer: NodeJS.Timeout }>();
  const failures = new Map<string, number>();
  let scheduled = false;

  function add(key: string, delayMs = 0): void {
    if (signal.aborted) return;
    if (delayMs > 0) return delay(key, Math.min(delayMs, LONGEST_TIMER_MS));
    waiting.add(key);
    schedule();
  }

  function delay(key: string, delayMs: number): void {
    const due = performance.now() + delayMs;
    const pending = delayed.get(key);
    if (pending && pending.due <= due) return;
    clearTimeout(pending?.timer);
    const timer = setTimeout(() => {
      delayed.delete(key);
      add(key);
    }, delayMs);
    delayed.set(key, { due, timer });
  }

  /** Work starts on a later turn of the event loop, so that a burst of changes is one run. */
  function schedule(): void {
    if (scheduled) return;
    scheduled = true;
    setImmediate(() => {
      scheduled = false;
      for (const key of waiting) {
        if (running.size >= concurrency) break;
        if (!running.has(key)) void run(key);
      }
      telemetry.queued(name, waiting.size, running.size);
    });
  }

  async function run(key: string): Promise<void> {
    waiting.delete(key);
    running.add(key);
    const began = performance.now();
    const seconds = () => (performance.now() - began) / 1000;
    try {
      const result = await reconcile(key);
      failures.delete(key);
      telemetry.reconciled(name, 'success', seconds());
      if (result?.retryAfterMs !== undefined) add(key, result.retryAfterMs);
    } catch (error) {
      if (signal.aborted) return;
      telemetry.reconciled(name, hasStatus(error, 409) ? 'conflict' : 'error', seconds());
      retry(key, error);
    } finally {
      running.delete(key);
      schedule();
    }
  }

  function retry(key: string, error: unknown): void {
    const attempts = (failures.get(key) ?? 0) + 1;
    failures.set(key, attempts);
    const conflict = hasStatus(error, 409);
    const fields = { controller: name, key, attempts, error: messageOf(error) };
    if (error instanceof Error && !(error instanceof UserError)) {
      log.error('Reconcile failed', { ...fields, stack: error.stack });
    } else if (!conflict || attempts > QUIET_CONFLICTS) {
      log.warn('Reconcile failed', fields);
    }
    add(key, backoff(attempts, conflict ? 20 : 250));
  }

  signal.addEventListener('abort', () => {
    waiting.clear();
    for (const { timer } of delayed.values()) clearTimeout(timer);
    schedule();
  });
  return { add };
}
