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
  readonly #objectsByPackage = new Map<string, ReadonlySet<string>>();

  /** Reserves all of the objects for package `key`. If another package has one, reserves none and returns its key. */
  take(key: string, objectKeys: readonly string[]): string | undefined {
    for (const [holder, objects] of this.#objectsByPackage) {
      if (holder !== key && objectKeys.some((object) => objects.has(object))) return holder;
    }
    this.#objectsByPackage.set(key, new Set(objectKeys));
    return undefined;
  }

  drop(key: string): void {
    this.#objectsByPackage.delete(key);
  }
}
