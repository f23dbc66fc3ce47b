/** Registries and stored objects are not watched, so what stands in a family's way there is looked at this often. */
export const RECHECK_MS = 15_000;

/** Remembers for a while why something could not be done, so that each change of a member's status does not repeat it. */
export class Setbacks<T> {
  readonly #known = new Map<string, { readonly setback: T; readonly until: number }>();

  /** `key` must change with whatever a user could do about it. `attempt` gives undefined when it succeeds. */
  async unlessRecent(key: string, attempt: () => Promise<T | undefined>): Promise<T | undefined> {
    for (const [other, { until }] of this.#known) if (until <= performance.now()) this.#known.delete(other);
    const known = this.#known.get(key);
    if (known) return known.setback;
    const setback = await attempt();
    // A little short of the retry, which would otherwise find it still here.
    if (setback !== undefined) this.#known.set(key, { setback, until: performance.now() + RECHECK_MS * 0.9 });
    return setback;
  }
}
