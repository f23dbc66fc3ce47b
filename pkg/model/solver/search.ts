// A conflict-driven search, as in PubGrub, over variables whose values are bits. It is independent of packages. A set
// of values is a bigint. A negative bigint has endless high bits, which stand for values that are not known yet, so a
// variable can gain values during the search without invalidating what was learned.
import { Table } from './table.ts';

export interface Variable<F> {
  /** The set of values at the start of the search. */
  readonly domain: bigint;
  /** The set of values that have not been ruled out. */
  allowed: bigint;
  readonly history: Assignment<F>[];
  readonly mentions: Incompatibility<F>[];
  /** The links that start or end at this variable. */
  readonly links: Link<F>[];
}

/** All the requirements that values of `from` place on `to`. */
interface Link<F> {
  readonly from: Variable<F>;
  readonly to: Variable<F>;
  readonly table: Table<F>;
  /** The last assignment at the time when the table was applied. If it is undone, the table is applied again. */
  appliedAt?: Assignment<F>;
}

/** Says that a variable's value is in a set. */
export type Term<F> = readonly [variable: Variable<F>, set: bigint];

/** Terms that cannot all hold. It was either given, with `facts`, or derived from its `parents`. */
interface Incompatibility<F> {
  readonly terms: readonly Term<F>[];
  readonly facts?: readonly F[];
  readonly parents?: readonly Incompatibility<F>[];
  /** An assignment that makes one term false. Until it is undone, the incompatibility needs no check. */
  settledBy?: Assignment<F>;
}

/** One step of the search, which restricts a variable to `set`. */
interface Assignment<F> {
  readonly variable: Variable<F>;
  readonly set: bigint;
  /** The variable's allowed values after this step. */
  readonly allowed: bigint;
  readonly position: number;
  /** The number of decisions up to and including this step. */
  readonly level: number;
  /** The incompatibility that forced this step. Undefined if the step is a decision. */
  readonly cause?: Incompatibility<F>;
}

export function variable<F>(domain: bigint): Variable<F> {
  return { domain, allowed: domain, history: [], mentions: [], links: [] };
}

export class Search<F> {
  readonly #trail: Assignment<F>[] = [];
  /** The caller's bookmark for each decision that has not been undone. */
  readonly #bookmarks: number[] = [];
  readonly #uncheckedFacts: Incompatibility<F>[] = [];
  readonly #uncheckedVariables = new Set<Variable<F>>();
  #rewoundTo: number | undefined;

  /** Adds the constraint that `terms` cannot all hold. */
  forbid(fact: F, ...terms: readonly Term<F>[]): void {
    const incompatibility = { terms: normalizeTerms(terms), facts: [fact] };
    if (incompatibility.terms.some(([, set]) => set === 0n)) return;
    this.#uncheckedFacts.push(registerIncompatibility(incompatibility));
  }

  /** Adds the constraint that if `from` has the single value `value`, then `to` is in `set`. */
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

  /** Restricts `subject` to `set` as a decision. If a conflict undoes the decision, `propagate` returns `bookmark`. */
  decide(subject: Variable<F>, set: bigint, bookmark: number): void {
    this.#bookmarks.push(bookmark);
    this.#assign(subject, set);
  }

  /**
   * Queues a variable for the next `propagate`. Backtracking may have undone what a recently added constraint implied
   * for it.
   */
  recheck(subject: Variable<F>): void {
    this.#uncheckedVariables.add(subject);
  }

  /**
   * Applies every constraint until nothing more follows, backtracking on conflicts. Returns the bookmark of the
   * earliest decision that was undone, if any.
   */
  propagate(): number | undefined {
    this.#rewoundTo = undefined;
    for (const fact of this.#uncheckedFacts.splice(0)) this.#check(fact);
    for (const subject of this.#uncheckedVariables) {
      this.#uncheckedVariables.delete(subject);
      for (const incompatibility of subject.mentions) this.#check(incompatibility);
      for (const link of subject.links) this.#propagateLink(link);
    }
    return this.#rewoundTo;
  }

  /** The variable that the assignment at `position` narrowed, and the values that it removed. */
  stepAt(position: number): Term<F> | undefined {
    const step = this.#trail[position];
    if (!step) return undefined;
    const before = step.variable.history[historyIndex(step) - 1]?.allowed ?? step.variable.domain;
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

  /** True unless backtracking has undone the assignment. */
  #isOnTrail(assignment: Assignment<F>): boolean {
    return this.#trail[assignment.position] === assignment;
  }

  /** Narrows the link's two variables until its table implies nothing more. */
  #propagateLink(link: Link<F>): void {
    const { from, to, table } = link;
    for (;;) {
      if (link.appliedAt && !this.#isOnTrail(link.appliedAt)) table.reset();
      const implied = table.apply(from.allowed, to.allowed);
      link.appliedAt = this.#trail.at(-1);
      if (!implied) return;
      const terms = normalizeTerms([
        [from, implied.values],
        [to, ~implied.set],
      ]);
      this.#check({ terms, facts: implied.facts });
    }
  }

  /** If all terms but one hold, rules out the remaining term. If all hold, resolves the conflict. */
  #check(incompatibility: Incompatibility<F>): void {
    const { settledBy } = incompatibility;
    if (settledBy && this.#isOnTrail(settledBy)) return;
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

  /**
   * Derives the root cause of a conflict as a new incompatibility, and backtracks to the earliest level at which that
   * applies.
   */
  #learnFrom(conflict: Incompatibility<F>): Incompatibility<F> {
    const parents = [conflict];
    // The terms of the incompatibility being derived, each with the assignment that made it hold.
    const satisfiers = new Map<Variable<F>, { readonly set: bigint; readonly by: Assignment<F> }>();
    const note = (subject: Variable<F>, set: bigint) => {
      const by = findSatisfier(subject, set);
      if (by) satisfiers.set(subject, { set, by });
      else satisfiers.delete(subject);
    };
    for (const [subject, set] of conflict.terms) note(subject, set);

    for (;;) {
      const [last, previous] = latestTwo(satisfiers.values());
      if (!last) throw new Error('the facts contradict each other before any decision');
      const { variable: subject, cause } = last.by;
      const level = Math.max(previous?.by.level ?? 0, findSatisfier(subject, last.set | ~last.by.set)?.level ?? 0);
      if (!cause || level < last.by.level) {
        this.#rewind(level);
        if (parents.length === 1) return conflict;
        return registerIncompatibility({ terms: [...satisfiers].map(([key, { set }]) => [key, set]), parents });
      }
      parents.push(cause);
      for (const [other, set] of cause.terms) {
        if (other !== subject) note(other, set & (satisfiers.get(other)?.set ?? set));
      }
      note(subject, last.set | termSet(cause, subject));
    }
  }

  /** Undoes every assignment above the decision level `level`. */
  #rewind(level: number): void {
    this.#rewoundTo = this.#bookmarks.splice(level)[0];
    for (let last = this.#trail.at(-1); last && last.level > level; last = this.#trail.at(-1)) {
      this.#trail.pop();
      last.variable.history.pop();
      last.variable.allowed = last.variable.history.at(-1)?.allowed ?? last.variable.domain;
    }
  }
}

/** The facts that, with the current decisions, restrict `subject` to `set`. The most direct ones come first. */
export function supportingFacts<F>(subject: Variable<F>, set: bigint): F[] {
  const steps = new Set(supportingAssignments(subject, set));
  const causes = new Set<Incompatibility<F>>();
  for (const { cause, variable: narrowed } of steps) {
    if (!cause) continue;
    causes.add(cause);
    for (const term of cause.terms)
      if (term[0] !== narrowed) for (const step of supportingAssignments(...term)) steps.add(step);
  }
  for (const { parents = [] } of causes) for (const parent of parents) causes.add(parent);
  return [...causes].flatMap(({ facts = [] }) => facts);
}

/** A minimal list of assignments that together restrict `subject` to `set`. */
function supportingAssignments<F>(subject: Variable<F>, set: bigint): Assignment<F>[] {
  const support: Assignment<F>[] = [];
  let target = set;
  for (let step = findSatisfier(subject, target); step; step = findSatisfier(subject, target)) {
    support.push(step);
    target |= ~step.set;
  }
  return support;
}

/** The first assignment after which `subject` is within `set`. Undefined if its whole domain is. */
function findSatisfier<F>({ domain, history }: Variable<F>, set: bigint): Assignment<F> | undefined {
  if ((domain & set) === domain) return undefined;
  return history[bisect(history, ({ allowed }) => (allowed & set) === allowed)];
}

/** The index of an assignment in its variable's history. */
function historyIndex<F>(assignment: Assignment<F>): number {
  return bisect(assignment.variable.history, ({ position }) => position >= assignment.position);
}

/** Binary search for the first item that passes `test`, given that all later items pass too. */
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

/** The set in the incompatibility's term for `subject`, or every value if it has no such term. */
function termSet<F>({ terms }: Incompatibility<F>, subject: Variable<F>): bigint {
  return terms.find((term) => term[0] === subject)?.[1] ?? -1n;
}

/** Merges the terms of each variable into one, and drops terms that always hold. */
function normalizeTerms<F>(terms: readonly Term<F>[]): Term<F>[] {
  const merged: [Variable<F>, bigint][] = [];
  for (const [subject, set] of terms) {
    const earlier = merged.find((term) => term[0] === subject);
    if (earlier) earlier[1] &= set;
    else merged.push([subject, subject.domain & set]);
  }
  return merged.filter((term) => term[1] !== term[0].domain);
}

/** The two items that were assigned last, the later one first. */
function latestTwo<T extends { readonly by: { readonly position: number } }>(items: Iterable<T>): [T?, T?] {
  let last: T | undefined;
  let previous: T | undefined;
  for (const item of items) {
    if (item.by.position > (last?.by.position ?? -1)) [last, previous] = [item, last];
    else if (item.by.position > (previous?.by.position ?? -1)) previous = item;
  }
  return [last, previous];
}

/** Adds the incompatibility to each of its variables, so that it is checked when one of them is narrowed. */
function registerIncompatibility<F>(incompatibility: Incompatibility<F>): Incompatibility<F> {
  for (const [subject] of incompatibility.terms) subject.mentions.push(incompatibility);
  return incompatibility;
}
