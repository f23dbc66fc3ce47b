/** Which package is about to take which objects. It covers the time between finding an object free and writing it. */
export class Reservations {
  readonly #held = new Map<string, ReadonlySet<string>>();

  /** Takes all of the objects for `key`, or none and names the package that holds one. */
  take(key: string, objectKeys: readonly string[]): string | undefined {
    for (const [holder, objects] of this.#held) {
      if (holder !== key && objectKeys.some((object) => objects.has(object))) return holder;
    }
    this.#held.set(key, new Set(objectKeys));
    return undefined;
  }

  release(key: string): void {
    this.#held.delete(key);
  }
}
