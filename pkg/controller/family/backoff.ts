import { backoff } from '../../client/kube/timing.ts';
import { ExpiringCache } from '../../util/expiring-cache.ts';

const FIRST_RETRY_MS = 1000;
/** A slow attempt, such as one that reads many stored objects, takes at most this share of the time. */
const DUTY = 0.1;
const LONGEST_DUTY_PAUSE_MS = 60_000;

/**
 * Retries a family's failed registry lookups and object counts with backoff, because neither can be watched. Until the
 * retry, the last failure is returned, so that a change of a member's status does not repeat the attempt.
 */
export class BackoffCache<T> {
  readonly #attempts: ExpiringCache<{ readonly failure: T | undefined; readonly failures: number }>;
  readonly #wake: (family: string, delayMs: number) => void;

  constructor(wake: (family: string, delayMs: number) => void, now: () => Date) {
    this.#wake = wake;
    this.#attempts = new ExpiringCache(now);
  }

  /**
   * Runs `attempt`, which returns undefined on success, unless it failed recently under the same `key`. After a
   * failure, schedules the family's next reconcile. `key` must cover every input that a user could change to mend the
   * failure.
   */
  async unlessRecent(family: string, key: string, attempt: () => Promise<T | undefined>): Promise<T | undefined> {
    const { failure } = await this.#attempts.getOrLoad(
      key,
      async (last) => ({ failure: await attempt(), failures: last?.failure === undefined ? 1 : last.failures + 1 }),
      (result, tookMs) =>
        result.failure === undefined
          ? 0
          : Math.max(backoff(result.failures, FIRST_RETRY_MS), Math.min(tookMs / DUTY, LONGEST_DUTY_PAUSE_MS)),
    );
    if (failure !== undefined) this.#wake(family, this.#attempts.msLeft(key) + 1);
    return failure;
  }
}
