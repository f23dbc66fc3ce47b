// Conflict-driven search as in PubGrub, over variables whose values are bits. It knows nothing of packages.
//
// A set of values is a bigint. A negative one has endless high bits, which stand for the values that are not known
// yet. So a variable can gain values in mid-search, and all that was learned before stays true.
import { Table } from './table.ts';

export interface Variable<F> {
  /** What it may be before anything is known. */
  readonly domain: bigint;
  /** What it may still be. */
  allowed: bigint;
  readonly history: Assignment<F>[];
  readonly mentions: Incompatibility<F>[];
  /** Those from it and those to it. */
  readonly links: Link<F>[];
}

interface Link<F> {
  readonly from: Variable<F>;
  readonly to: Variable<F>;
  readonly table: Table<F>;
  /** What the table last gave holds while this assignment stands. */
  appliedAt?: Assignment<F>;
}

/** Says that a variable's value is in a set. */
export type Term<F> = readonly [variable: Variable<F>, set: bigint];

/** Terms that cannot all hold: what follows from given facts, or from others. */
interface Incompatibility<F> {
  readonly terms: readonly Term<F>[];
  readonly facts?: readonly F[];
  readonly parents?: readonly Incompatibility<F>[];
  /** While this assignment stands, one of the terms cannot hold, and there is nothing to check. */
  settledBy?: Assignment<F>;
}

interface Assignment<F> {
  readonly variable: Variable<F>;
  readonly set: bigint;
  /** What the variable may be from here on. */
  readonly allowed: bigint;
  readonly position: number;
  /** How many decisions stand before it, itself included. */
  readonly level: number;
  /** Undefined for a decision. */
  readonly cause?: Incompatibility<F>;
}

export function variable<F>(domain: bigint): Variable<F> {
  return { domain, allowed: domain, history: [], mentions: [], links: [] };
}

export class Search<F> {
  readonly #trail: Assignment<F>[] = [];
  /** One for each standing decision. */
  readonly #bookmarks: number[] = [];
  readonly #uncheckedFacts: Incompatibility<F>[] = [];
  readonly #uncheckedVariables = new Set<Variable<F>>();
  #rewoundTo: number | undefined;

  /** States that `terms` cannot all hold. */
  forbid(fact: F, ...terms: readonly Term<F>[]): void {
    const incompatibility = { terms: normalized(terms), facts: [fact] };
    if (incompatibility.terms.some(([, set]) => set === 0n)) return;
    this.#uncheckedFacts.push(remember(incompatibility));
  }

  /** States that if `from` has the single value `value`, then `to` is in `set`. */
  require(fact: F, [from, value]: Term<F>, [to, set]: Term<F>): void {
    if (from === to) return this.forbid(fact, [from, value], [to, ~set]);
    let link = from.links.find((known) => known.to === to);
    if (!link) {
      link = { from, to, table: new Table() };
      from.links.push(link);
      to.links.push(link);
    }
    link.table.add({ value, set, fact });
    this.#uncheckedVariables.add(from);
  }

  /** Tries a choice. If it is ever taken back, `propagate` returns `bookmark`. */
  decide(subject: Variable<F>, set: bigint, bookmark: number): void {
    this.#bookmarks.push(bookmark);
    this.#assign(subject, set);
  }

  /** Has the next `propagate` look at a variable again: what late facts gave may have gone with a later decision. */
  recheck(subject: Variable<F>): void {
    this.#uncheckedVariables.add(subject);
  }

  /** Draws all conclusions, and learns from conflicts. Returns the bookmark of the first decision that it took back. */
  propagate(): number | undefined {
    this.#rewoundTo = undefined;
    for (const fact of this.#uncheckedFacts.splice(0)) this.#check(fact);
    for (const subject of this.#uncheckedVariables) {
      this.#uncheckedVariables.delete(subject);
      for (const incompatibility of subject.mentions) this.#check(incompatibility);
      for (const link of subject.links) this.#follow(link);
    }
    return this.#rewoundTo;
  }

  /** The variable that the assignment at `position` narrowed, and the values that it removed. */
  stepAt(position: number): Term<F> | undefined {
    const step = this.#trail[position];
    if (!step) return undefined;
    const before = step.variable.history[indexOf(step) - 1]?.allowed ?? step.variable.domain;
    return [step.variable, before & ~step.allowed];
  }

  #assign(subject: Variable<F>, set: bigint, cause?: Incompatibility<F>): Assignment<F> {
    subject.allowed &= set;
    const [position, level] = [this.#trail.length, this.#bookmarks.length];
    const assignment = { variable: subject, set, allowed: subject.allowed, position, level, cause };
    this.#trail.push(assignment);
    subject.history.push(assignment);
    this.#uncheckedVariables.add(subject);
    return assignment;
  }

  #stands(assignment: Assignment<F>): boolean {
    return this.#trail[assignment.position] === assignment;
  }

  #follow(link: Link<F>): void {
    const { from, to, table } = link;
    for (;;) {
      if (link.appliedAt && !this.#stands(link.appliedAt)) table.reset();
      const implied = table.apply(from.allowed, to.allowed);
      link.appliedAt = this.#trail.at(-1);
      if (!implied) return;
      const terms = normalized([
        [from, implied.values],
        [to, ~implied.set],
      ]);
      this.#check({ terms, facts: implied.facts });
    }
  }

  #check(incompatibility: Incompatibility<F>): void {
    const { settledBy } = incompatibility;
    if (settledBy && this.#stands(settledBy)) return;
    let open: Term<F> | undefined;
    for (const term of incompatibility.terms) {
      const { allowed, history } = term[0];
      const common = allowed & term[1];
      if (common === allowed) continue;
      if (common === 0n) incompatibility.settledBy = history.at(-1);
      if (common === 0n || open) return;
      open = term;
    }
    if (open) incompatibility.settledBy = this.#assign(open[0], ~open[1], incompatibility);
    else this.#check(this.#learnFrom(incompatibility));
  }

  /** Finds the root of a conflict, and goes back to where knowing it first makes a difference. */
  #learnFrom(conflict: Incompatibility<F>): Incompatibility<F> {
    const parents = [conflict];
    // The terms of the lesson so far, each with the assignment that made it hold.
    const satisfiers = new Map<Variable<F>, { readonly set: bigint; readonly by: Assignment<F> }>();
    const note = (subject: Variable<F>, set: bigint) => {
      const by = satisfierOf(subject, set);
      if (by) satisfiers.set(subject, { set, by });
      else satisfiers.delete(subject);
    };
    for (const [subject, set] of conflict.terms) note(subject, set);

    for (;;) {
      const [last, previous] = lastTwo(satisfiers.values());
      if (!last) throw new Error('the facts contradict each other before any decision');
      const { variable: subject, cause } = last.by;
      const level = Math.max(previous?.by.level ?? 0, satisfierOf(subject, last.set | ~last.by.set)?.level ?? 0);
      if (!cause || level < last.by.level) {
        this.#rewind(level);
        if (parents.length === 1) return conflict;
        return remember({ terms: [...satisfiers].map(([key, { set }]) => [key, set]), parents });
      }
      parents.push(cause);
      for (const [other, set] of cause.terms) {
        if (other !== subject) note(other, set & (satisfiers.get(other)?.set ?? set));
      }
      note(subject, last.set | setOf(cause, subject));
    }
  }

  #rewind(level: number): void {
    this.#rewoundTo = this.#bookmarks.splice(level)[0];
    for (let last = this.#trail.at(-1); last && last.level > level; last = this.#trail.at(-1)) {
      this.#trail.pop();
      last.variable.history.pop();
      last.variable.allowed = last.variable.history.at(-1)?.allowed ?? last.variable.domain;
    }
  }
}

/** The facts from which, given the standing decisions, it follows that `subject` is in `set`. The nearest first. */
export function reasonsFor<F>(subject: Variable<F>, set: bigint): F[] {
  const steps = new Set(supportOf(subject, set));
  const causes = new Set<Incompatibility<F>>();
  for (const { cause, variable: narrowed } of steps) {
    if (!cause) continue;
    causes.add(cause);
    for (const term of cause.terms) if (term[0] !== narrowed) for (const step of supportOf(...term)) steps.add(step);
  }
  for (const { parents = [] } of causes) for (const parent of parents) causes.add(parent);
  return [...causes].flatMap(({ facts = [] }) => facts);
}

/** Assignments that together put `subject` in `set`, none of them needless. */
function supportOf<F>(subject: Variable<F>, set: bigint): Assignment<F>[] {
  const support: Assignment<F>[] = [];
  let target = set;
  for (let step = satisfierOf(subject, target); step; step = satisfierOf(subject, target)) {
    support.push(step);
    target |= ~step.set;
  }
  return support;
}

/** The first assignment after which `subject` is in `set`. Undefined if that needs none. */
function satisfierOf<F>({ domain, history }: Variable<F>, set: bigint): Assignment<F> | undefined {
  if ((domain & set) === domain) return undefined;
  return history[bisect(history, ({ allowed }) => (allowed & set) === allowed)];
}

function indexOf<F>(assignment: Assignment<F>): number {
  return bisect(assignment.variable.history, ({ position }) => position >= assignment.position);
}

/** The index from which on all items pass `test`. */
export function bisect<T>(items: readonly T[], test: (item: T) => boolean): number {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    const item = items[middle];
    if (item !== undefined && test(item)) high = middle;
    else low = middle + 1;
  }
  return low;
}

function setOf<F>({ terms }: Incompatibility<F>, subject: Variable<F>): bigint {
  return terms.find((term) => term[0] === subject)?.[1] ?? -1n;
}

/** One term for each variable, less those that always hold. */
function normalized<F>(terms: readonly Term<F>[]): Term<F>[] {
  const merged: [Variable<F>, bigint][] = [];
  for (const [subject, set] of terms) {
    const earlier = merged.find((term) => term[0] === subject);
    if (earlier) earlier[1] &= set;
    else merged.push([subject, subject.domain & set]);
  }
  return merged.filter((term) => term[1] !== term[0].domain);
}

/** The two that were assigned last, the later first. */
function lastTwo<T extends { readonly by: { readonly position: number } }>(items: Iterable<T>): [T?, T?] {
  let last: T | undefined;
  let previous: T | undefined;
  for (const item of items) {
    if (item.by.position > (last?.by.position ?? -1)) [last, previous] = [item, last];
    else if (item.by.position > (previous?.by.position ?? -1)) previous = item;
  }
  return [last, previous];
}

function remember<F>(incompatibility: Incompatibility<F>): Incompatibility<F> {
  for (const [subject] of incompatibility.terms) subject.mentions.push(incompatibility);
  return incompatibility;
}
