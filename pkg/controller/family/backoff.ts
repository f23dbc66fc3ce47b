import { backoff } from '../../client/kube/timing.ts';
import { ExpiringCache } from '../../util/expiring-cache.ts';

const FIRST_RETRY_MS = 1000;
/** An attempt that reads many stored objects is repeated at most this share of the time. */
const DUTY = 0.1;
const LONGEST_DUTY_PAUSE_MS = 60_000;

/**
 * Registries and stored objects are not watched, so what stands in a family's way there is tried again with backoff.
 * In between it is remembered, so that a change of a member's status does not repeat the attempt.
 */
export class BackoffCache<T> {
  readonly #attempts: ExpiringCache<{ readonly failure: T | undefined; readonly failures: number }>;
  readonly #wake: (family: string, delayMs: number) => void;

  constructor(wake: (family: string, delayMs: number) => void, now: () => Date) {
    this.#wake = wake;
    this.#attempts = new ExpiringCache(now);
  }

  /** `key` must change with whatever a user could do about it. `attempt` gives undefined when it succeeds. */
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
