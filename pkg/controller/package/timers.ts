/** Times how long a package has been in each state. A state lasts for as long as every reconcile asks about it. */
export class StateTimers {
  readonly #now: () => Date;
  #running = new Map<string, number>();
  #asked = new Map<string, number>();

  constructor(now: () => Date) {
    this.#now = now;
  }

  read(state: string): number {
    const now = this.#now().getTime();
    const since = this.#running.get(state) ?? now;
    this.#running.set(state, since);
    this.#asked.set(state, since);
    return now - since;
  }

  /** Ends a reconcile. */
  sweep(): void {
    [this.#running, this.#asked] = [this.#asked, new Map<string, number>()];
  }
}
