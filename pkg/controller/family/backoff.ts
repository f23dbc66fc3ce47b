import { backoff } from '../../client/kube/timing.ts';

const FIRST_RETRY_MS = 1000;
/** An attempt that reads many stored objects is repeated at most this share of the time. */
const DUTY = 0.1;
const FORGET_AFTER_MS = 60_000;

/**
 * Registries and stored objects are not watched, so what stands in a family's way there is tried again with backoff.
 * In between it is remembered, so that a change of a member's status does not repeat the attempt.
 */
export class BackoffCache<T> {
  readonly #known = new Map<string, { readonly failure: T; readonly until: number; readonly failures: number }>();
  readonly #wake: (family: string, delayMs: number) => void;

  constructor(wake: (family: string, delayMs: number) => void) {
    this.#wake = wake;
  }

  /** `key` must change with whatever a user could do about it. `attempt` gives undefined when it succeeds. */
  async unlessRecent(family: string, key: string, attempt: () => Promise<T | undefined>): Promise<T | undefined> {
    const began = performance.now();
    for (const [other, { until }] of this.#known) if (until + FORGET_AFTER_MS < began) this.#known.delete(other);

    let known = this.#known.get(key);
    if (!known || known.until <= began) {
      const failure = await attempt();
      if (failure === undefined) return undefined;
      const [failures, now] = [(known?.failures ?? 0) + 1, performance.now()];
      const pause = Math.max(backoff(failures, FIRST_RETRY_MS), Math.min((now - began) / DUTY, FORGET_AFTER_MS));
      known = { failure, failures, until: now + pause };
      this.#known.set(key, known);
    }
    this.#wake(family, Math.max(0, known.until - performance.now()) + 1);
    return known.failure;
  }
}
