// A Table holds what each value of one variable requires of a second variable, such as the range of config providers
// that each version of a service accepts. One table lets the search rule out a hundred versions in one step.

/** One value of the first variable, and the set that the second must then be in. */
interface Row<F> {
  readonly value: bigint;
  readonly set: bigint;
  readonly fact: F;
}

/** It follows from `facts` that while the first variable is in `values`, the second is in `set`. */
export interface Implication<F> {
  readonly values: bigint;
  readonly set: bigint;
  readonly facts: readonly F[];
}

/** In `#appliedTo`, stands for any set of the second variable. A real set is never empty. */
const ANY = 0n;

export class Table<F> {
  readonly #rows: Row<F>[] = [];
  /** The index of the first row that has not been applied since the second variable had the set `#appliedTo`. */
  #next = 0;
  #appliedTo = ANY;

  add(row: Row<F>): void {
    this.#rows.push(row);
  }

  /** Makes `apply` start from the first row again, after backtracking may have undone its results. */
  reset(): void {
    this.#next = 0;
  }

  /** Given the allowed values of both variables, returns the next implication that narrows one of them. */
  apply(first: bigint, second: bigint): Implication<F> | undefined {
    const isDecided = !(first & (first - 1n));
    const scope = isDecided ? ANY : second;
    if (scope !== this.#appliedTo) this.reset();
    this.#appliedTo = scope;
    if (this.#next === this.#rows.length) return undefined;
    return isDecided ? this.#narrowSecond(first, second) : this.#narrowFirst(first, second);
  }

  /**
   * For a first variable with one value left: that value's next requirement that the second variable does not meet yet.
   */
  #narrowSecond(first: bigint, second: bigint): Implication<F> | undefined {
    for (let row = this.#nextRow(); row; row = this.#nextRow()) {
      if (row.value & first && (second & row.set) !== second) return { values: first, set: row.set, facts: [row.fact] };
    }
    return undefined;
  }

  /** Finds the values of the first variable whose requirement no allowed value of the second variable meets. */
  #narrowFirst(first: bigint, second: bigint): Implication<F> | undefined {
    const facts: F[] = [];
    let left = first;
    let set = 0n;
    for (let row = this.#nextRow(); row; row = this.#nextRow()) {
      if (row.set & second || !(row.value & left)) continue;
      left ^= row.value;
      set |= row.set;
      facts.push(row.fact);
    }
    return facts.length > 0 ? { values: first ^ left, set, facts } : undefined;
  }

  #nextRow(): Row<F> | undefined {
    return this.#next < this.#rows.length ? this.#rows[this.#next++] : undefined;
  }
}
