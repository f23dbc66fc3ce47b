// What the package loop remembers between reconciles. None of it has to survive a restart.

/** Measures how long a package has been in each named state. A state ends when a reconcile does not ask about it. */
export class StateTimers {
  readonly #now: () => Date;
  #startedAt = new Map<string, number>();
  #askedAbout = new Map<string, number>();

  constructor(now: () => Date) {
    this.#now = now;
  }

  /** Milliseconds since the first of the consecutive reconciles that asked about `state`. */
  elapsedMs(state: string): number {
    const now = this.#now().getTime();
    const since = this.#startedAt.get(state) ?? now;
    this.#startedAt.set(state, since);
    this.#askedAbout.set(state, since);
    return now - since;
  }

  /** Called at the end of a reconcile. Forgets the states that the reconcile did not ask about. */
  sweep(): void {
    [this.#startedAt, this.#askedAbout] = [this.#askedAbout, new Map<string, number>()];
  }
}

/** Keeps two packages that are reconciled at once from both finding a CRD unowned and both committing to it. */
export class Reservations {
  readonly #holders = new Map<string, string>();
  readonly #objectsByPackage = new Map<string, readonly string[]>();

  /** Reserves all of the objects for package `key`. If another package has one, reserves none and returns its key. */
  take(key: string, objectKeys: readonly string[]): string | undefined {
    this.drop(key);
    const taken = objectKeys.find((object) => this.#holders.has(object));
    if (taken !== undefined) return this.#holders.get(taken);
    for (const object of objectKeys) this.#holders.set(object, key);
    this.#objectsByPackage.set(key, objectKeys);
    return undefined;
  }

  drop(key: string): void {
    for (const object of this.#objectsByPackage.get(key) ?? []) this.#holders.delete(object);
    this.#objectsByPackage.delete(key);
  }
}
