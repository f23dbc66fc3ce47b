/** How long an expired value is kept, so that the next load of its key can build on it. */
const KEEP_EXPIRED_MS = 60_000;

/** Caches the results of slow calls, each for a lifetime that depends on the result. */
export class ExpiringCache<T> {
  readonly #now: () => Date;
  readonly #entries = new Map<string, { readonly value: T; readonly expiresAt: number }>();

  constructor(now: () => Date) {
    this.#now = now;
  }

  /**
   * Returns the value of `key` if it has not expired. Otherwise calls `load` with the expired value, if there is one,
   * and caches the result for `lifetimeMs`. A rejection is not cached.
   */
  async getOrLoad(
    key: string,
    load: (expired: T | undefined) => Promise<T>,
    lifetimeMs: (value: T, loadTookMs: number) => number,
  ): Promise<T> {
    const began = this.#now().getTime();
    const entry = this.#entries.get(key);
    if (entry && began < entry.expiresAt) return entry.value;
    const value = await load(entry?.value);
    this.set(key, value, lifetimeMs(value, this.#now().getTime() - began));
    return value;
  }

  /** Caches `value`, and evicts the entries that expired more than a minute ago. */
  set(key: string, value: T, lifetimeMs: number): void {
    const now = this.#now().getTime();
    for (const [other, { expiresAt }] of this.#entries)
      if (expiresAt + KEEP_EXPIRED_MS < now) this.#entries.delete(other);
    this.#entries.set(key, { value, expiresAt: now + lifetimeMs });
  }

  /** Milliseconds until the value of `key` expires, or 0 if there is none. */
  msLeft(key: string): number {
    return Math.max(0, (this.#entries.get(key)?.expiresAt ?? 0) - this.#now().getTime());
  }

  clear(): void {
    this.#entries.clear();
  }
}
