// Conflict-driven search as in PubGrub, over variables whose values are bits. It knows nothing of packages.
//
// A set of values is a bigint. A negative one has endless high bits, which stand for the values that are not known
// yet. So a variable can gain values in mid-search, and all that was learned before stays true.

export interface Variable<F> {
  /** What it may be before anything is known. */
  readonly domain: bigint;
  /** What it may still be. */
  allowed: bigint;
  readonly history: Assignment<F>[];
  readonly mentions: Incompatibility<F>[];
}

/** Says that a variable's value is in a set. */
export type Term<F> = readonly [variable: Variable<F>, set: bigint];

/** Terms that cannot all hold: a fact that was given, or what follows from two others. */
interface Incompatibility<F> {
  readonly terms: readonly Term<F>[];
  readonly fact?: F;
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
  return { domain, allowed: domain, history: [], mentions: [] };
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
    const incompatibility = { terms: normalized(terms), fact };
    if (incompatibility.terms.some(([, set]) => set === 0n)) return;
    remember(incompatibility);
    this.#uncheckedFacts.push(incompatibility);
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

  #check(incompatibility: Incompatibility<F>): void {
    const { settledBy } = incompatibility;
    if (settledBy && this.#trail[settledBy.position] === settledBy) return;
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
    for (let lesson = conflict; ;) {
      const satisfiers = lesson.terms.flatMap(([subject, set]) => satisfierOf(subject, set) ?? []);
      const [last, previous] = satisfiers.sort((a, b) => b.position - a.position);
      if (!last) throw new Error('the facts contradict each other before any decision');

      const own = setOf(lesson, last.variable);
      const level = Math.max(previous?.level ?? 0, satisfierOf(last.variable, own | ~last.set)?.level ?? 0);
      if (!last.cause || level < last.level) {
        this.#rewind(level);
        if (lesson !== conflict) remember(lesson);
        return lesson;
      }
      const others = [...lesson.terms, ...last.cause.terms].filter(([subject]) => subject !== last.variable);
      const either: Term<F> = [last.variable, own | setOf(last.cause, last.variable)];
      lesson = { terms: normalized([...others, either]), parents: [lesson, last.cause] };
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
  return [...causes].flatMap(({ fact }) => (fact === undefined ? [] : [fact]));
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

function remember<F>(incompatibility: Incompatibility<F>): void {
  for (const [subject] of incompatibility.terms) subject.mentions.push(incompatibility);
}
