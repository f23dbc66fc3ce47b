// All that the values of one variable require of another, such as a service's versions of its config provider.
// Keeping them together lets the search rule out a hundred versions in one step.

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

/** No variable is ever left with no value, so this can stand for "whatever the second may be". */
const ANY = 0n;

export class Table<F> {
  readonly #rows: Row<F>[] = [];
  /** The rows before this one have nothing more to say while the second variable may be `#appliedTo`. */
  #next = 0;
  #appliedTo = ANY;

  add(row: Row<F>): void {
    this.#rows.push(row);
  }

  /** For when conclusions that it gave may have been taken back. */
  reset(): void {
    this.#next = 0;
  }

  /** Something that narrows either variable, given what each may still be. */
  apply(first: bigint, second: bigint): Implication<F> | undefined {
    const isDecided = !(first & (first - 1n));
    const scope = isDecided ? ANY : second;
    if (scope !== this.#appliedTo) this.reset();
    this.#appliedTo = scope;
    if (this.#next === this.#rows.length) return undefined;
    return isDecided ? this.#demandOf(first, second) : this.#unsupported(first, second);
  }

  #demandOf(first: bigint, second: bigint): Implication<F> | undefined {
    for (let row = this.#take(); row; row = this.#take()) {
      if (row.value & first && (second & row.set) !== second) return { values: first, set: row.set, facts: [row.fact] };
    }
    return undefined;
  }

  #unsupported(first: bigint, second: bigint): Implication<F> | undefined {
    const facts: F[] = [];
    let left = first;
    let set = 0n;
    for (let row = this.#take(); row; row = this.#take()) {
      if (row.set & second || !(row.value & left)) continue;
      left ^= row.value;
      set |= row.set;
      facts.push(row.fact);
    }
    return facts.length > 0 ? { values: first ^ left, set, facts } : undefined;
  }

  #take(): Row<F> | undefined {
    return this.#next < this.#rows.length ? this.#rows[this.#next++] : undefined;
  }
}
