// Chooses a candidate for every package that exists or is needed.
//
// The order of the choices is the policy. First, no installed package is left with unmet dependencies. Then each
// user's wish is granted, the most established first. Then dependencies stay where they are, and last, new ones take
// their highest version. A choice is given up only when it is proven impossible beside the earlier ones, so a single
// search finds both the solution and whom to blame.
import { Facts } from './facts.ts';
import type { PackageIndex } from './package-index.ts';
import type { Catalog } from './resolution.ts';
import { ABSENT, type Candidate, type Slot } from './slot.ts';

export interface Solution {
  readonly chosen: ReadonlyMap<Slot, Candidate>;
  readonly facts: Facts;
}

/** A set of candidates that a slot should be kept to, if it can. */
type Preference = readonly [slot: Slot, set: bigint];

/** What must be found out before a slot can be decided. */
type Question = (catalog: Catalog) => Promise<void>;

export async function solve(index: PackageIndex, catalog: Catalog): Promise<Solution> {
  const present = [...index.slots.values()];
  const preferences = preferencesOf(present, index);
  for (;;) {
    const solution = await new Attempt(index, present, preferences).run(catalog);
    if (solution) return solution;
  }
}

function preferencesOf(present: readonly Slot[], index: PackageIndex): Preference[] {
  const preferencesFor = (slots: readonly Slot[], role: 'unsatisfied' | 'desired') =>
    slots.flatMap((slot): Preference[] => {
      const bit = slot.find(role)?.bit;
      return bit === undefined ? [] : [[slot, role === 'desired' ? bit : ~bit]];
    });
  const isSound = ({ installed }: Slot) =>
    index.dependenciesOf(installed, installed?.running).every((dependency) => index.isMet(dependency));
  // An automatic package that is held in place and does not run yet counts no more than its request.
  const settled = present.filter((slot) => slot.installed?.running !== undefined || slot.open);
  const soundFirst = [...settled.filter(isSound), ...settled.filter((slot) => !isSound(slot))];
  return [...preferencesFor(soundFirst, 'unsatisfied'), ...preferencesFor(present, 'desired')];
}

class Attempt {
  readonly #facts: Facts;
  readonly #present: readonly Slot[];
  readonly #preferences: readonly Preference[];
  /** How far the agenda has been worked: the preferences, then the slots of present packages, then the search's own steps. */
  #cursor = 0;

  constructor(index: PackageIndex, present: readonly Slot[], preferences: readonly Preference[]) {
    this.#facts = new Facts(index);
    this.#present = present;
    this.#preferences = preferences;
    const known = present.flatMap(({ candidates }) =>
      candidates.filter(({ role, release }) => role !== 'available' && release),
    );
    for (const candidate of known) this.#facts.state(candidate);
    for (const slot of present) this.#facts.variableOf(slot);
  }

  /** Undefined when it must start over with what it has found. */
  async run(catalog: Catalog): Promise<Solution | undefined> {
    const facts = this.#facts;
    while (!facts.outdated) {
      this.#cursor = facts.search.propagate() ?? this.#cursor;
      const preference = this.#preferences[this.#cursor];
      if (preference) {
        this.#take(...preference);
        continue;
      }
      const slot = this.#nextSlot();
      if (!slot) return { chosen: this.#chosen(), facts };

      const next = this.#examine(slot);
      if (typeof next === 'function') await this.#ask(slot, next, catalog);
      else if (next) this.#take(slot, next.bit);
    }
    return undefined;
  }

  #take(slot: Slot, set: bigint): void {
    const variable = this.#facts.variableOf(slot);
    const left = variable.allowed & set;
    if (left !== 0n && left !== variable.allowed) this.#facts.search.decide(variable, set, this.#cursor);
    else this.#facts.search.recheck(variable);
    this.#cursor += 1;
  }

  /** The slot at the cursor, after skipping whatever is not required. */
  #nextSlot(): Slot | undefined {
    for (; ; this.#cursor += 1) {
      const position = this.#cursor - this.#preferences.length;
      const present = this.#present[position];
      if (present) {
        if (this.#isRequired(present)) return present;
        continue;
      }
      const step = this.#facts.search.stepAt(position - this.#present.length);
      if (!step) return undefined;
      if (step[1] & ABSENT) return this.#facts.slots.get(step[0]);
    }
  }

  #isRequired(slot: Slot): boolean {
    return (this.#facts.variableOf(slot).allowed & ABSENT) === 0n;
  }

  /** Gives the candidate to take, or a question, or nothing after stating facts that must be thought through first. */
  #examine(slot: Slot): Candidate | Question | undefined {
    const facts = this.#facts;
    if (facts.restate(slot)) return undefined;
    const { allowed } = facts.variableOf(slot);
    const best = slot.best(allowed);
    const isContent = best !== undefined && best.role !== 'available' && best.role !== 'unsatisfied' && !slot.leaving;
    const mustList = allowed < 0n && !slot.listed && !isContent;
    const mustRead = best?.role === 'available' && best.release === undefined;

    if (slot.failure && (mustList || mustRead)) facts.freeze(slot);
    else if (mustList) return (catalog) => slot.list(catalog);
    else if (!best) facts.exhaust(slot);
    else if (best.release === undefined) return (catalog) => slot.read(best, catalog);
    else if (!facts.isStated(best)) facts.state(best);
    else return best;
    facts.search.recheck(facts.variableOf(slot));
    return undefined;
  }

  /** The first questions about other required slots go out along with it. */
  async #ask(slot: Slot, question: Question, catalog: Catalog): Promise<void> {
    const { fresh } = this.#facts;
    const others = [...fresh].filter((other) => other !== slot && !other.wasRead && this.#isRequired(other));
    const beside = others.map((other) => this.#examine(other)).filter((next) => typeof next === 'function');
    await (beside.length === 0 ? question(catalog) : Promise.all([question, ...beside].map((ask) => ask(catalog))));
    // Stating the answers at once lets many dead ends be found in one pass, not in one pass each.
    for (const other of [slot, ...others]) {
      const isReady = typeof this.#examine(other) === 'object';
      if (isReady || other.wasRead || other.failure) fresh.delete(other);
    }
  }

  #chosen(): Map<Slot, Candidate> {
    const chosen = new Map<Slot, Candidate>();
    for (const [{ allowed }, slot] of this.#facts.slots) {
      const candidate = this.#isRequired(slot) ? slot.best(allowed) : undefined;
      if (candidate) chosen.set(slot, candidate);
    }
    return chosen;
  }
}
