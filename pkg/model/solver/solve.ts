// Chooses a candidate for every package that exists or is needed. The order of the choices is the policy. First, no
// installed package is left with unmet dependencies. Then each declared package gets its requested version, running and
// older packages first. Then dependencies keep their versions, and last, new dependencies take their highest version. A
// choice is dropped only when it is proven to conflict with earlier ones, so one search finds both the solution and the
// cause of each failure.
import { Facts } from './facts.ts';
import type { PackageIndex } from './package-index.ts';
import type { Catalog } from './resolution.ts';
import { ABSENT, type Candidate, type Slot } from './slot.ts';

export interface Solution {
  readonly chosen: ReadonlyMap<Slot, Candidate>;
  readonly facts: Facts;
}

/** A set of candidates to which a slot is restricted, unless that conflicts with an earlier preference. */
type Preference = readonly [slot: Slot, set: bigint];

/** A registry request that is needed before a slot can be decided. */
type Lookup = (catalog: Catalog) => Promise<void>;

/** Runs the search, and repeats it if a newly found version invalidates what it had learned. */
export async function solve(index: PackageIndex, catalog: Catalog): Promise<Solution> {
  const present = [...index.slots.values()];
  const preferences = listPreferences(present, index);
  for (;;) {
    const solution = await new Attempt(index, present, preferences).run(catalog);
    if (solution) return solution;
  }
}

/**
 * The preferences in order of priority: no installed package is unsatisfied, then each declared package gets its
 * requested release.
 */
function listPreferences(present: readonly Slot[], index: PackageIndex): Preference[] {
  const preferRole = (slots: readonly Slot[], role: 'unsatisfied' | 'desired') =>
    slots.flatMap((slot): Preference[] => {
      const bit = slot.find(role)?.bit;
      return bit === undefined ? [] : [[slot, role === 'desired' ? bit : ~bit]];
    });
  const hasDependenciesMet = ({ installed }: Slot) =>
    index.dependenciesOf(installed, installed?.running).every((dependency) => index.isMet(dependency));
  // A package that neither runs nor can be moved has nothing to protect, so only its request counts.
  const settled = present.filter((slot) => slot.installed?.running !== undefined || slot.open);
  const workingFirst = [...settled.filter(hasDependenciesMet), ...settled.filter((slot) => !hasDependenciesMet(slot))];
  return [...preferRole(workingFirst, 'unsatisfied'), ...preferRole(present, 'desired')];
}

/** One run of the search. */
class Attempt {
  readonly #facts: Facts;
  readonly #present: readonly Slot[];
  readonly #preferences: readonly Preference[];
  /**
   * The position in the work list, which holds the preferences, then the slots of installed packages, then the search's
   * assignments.
   */
  #cursor = 0;

  constructor(index: PackageIndex, present: readonly Slot[], preferences: readonly Preference[]) {
    this.#facts = new Facts(index);
    this.#present = present;
    this.#preferences = preferences;
    const known = present.flatMap(({ candidates }) =>
      candidates.filter(({ role, release }) => role !== 'available' && release),
    );
    for (const candidate of known) this.#facts.addDependencies(candidate);
    for (const slot of present) this.#facts.searchVariable(slot);
  }

  /** Returns the solution, or undefined if the search must start again with the versions that it has found. */
  async run(catalog: Catalog): Promise<Solution | undefined> {
    const facts = this.#facts;
    while (!facts.outdated) {
      this.#cursor = facts.search.propagate() ?? this.#cursor;
      const preference = this.#preferences[this.#cursor];
      if (preference) {
        this.#prefer(...preference);
        continue;
      }
      const slot = this.#nextSlot();
      if (!slot) return { chosen: this.#chosen(), facts };

      const next = this.#nextStep(slot);
      if (typeof next === 'function') await this.#lookUp(slot, next, catalog);
      else if (next) this.#prefer(slot, next.bit);
    }
    return undefined;
  }

  /** Restricts the slot to `set` if any value of that set is still allowed, and moves the cursor on. */
  #prefer(slot: Slot, set: bigint): void {
    const variable = this.#facts.searchVariable(slot);
    const left = variable.allowed & set;
    if (left !== 0n && left !== variable.allowed) this.#facts.search.decide(variable, set, this.#cursor);
    else this.#facts.search.recheck(variable);
    this.#cursor += 1;
  }

  /** Moves the cursor to the next slot whose package must be installed, and returns that slot. */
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
    return (this.#facts.searchVariable(slot).allowed & ABSENT) === 0n;
  }

  /**
   * Returns the best candidate of the slot, or the registry lookup that is needed first, or undefined after adding
   * constraints that must be propagated first.
   */
  #nextStep(slot: Slot): Candidate | Lookup | undefined {
    const facts = this.#facts;
    if (facts.reapplyRanges(slot)) return undefined;
    const { allowed } = facts.searchVariable(slot);
    const best = slot.best(allowed);
    const keepsInstalled =
      best !== undefined && best.role !== 'available' && best.role !== 'unsatisfied' && !slot.leaving;
    const mustList = allowed < 0n && !slot.listed && !keepsInstalled;
    const mustRead = best?.role === 'available' && best.release === undefined;

    if (slot.failure && (mustList || mustRead)) facts.freeze(slot);
    else if (mustList) return (catalog) => slot.list(catalog);
    else if (!best) facts.markExhausted(slot);
    else if (best.release === undefined) return (catalog) => slot.read(best, catalog);
    else if (!facts.isAdded(best)) facts.addDependencies(best);
    else return best;
    facts.search.recheck(facts.searchVariable(slot));
    return undefined;
  }

  /** Runs the lookup, in parallel with the first lookups of the other required slots. */
  async #lookUp(slot: Slot, lookup: Lookup, catalog: Catalog): Promise<void> {
    const { fresh } = this.#facts;
    const others = [...fresh].filter((other) => other !== slot && !other.wasRead && this.#isRequired(other));
    const beside = others.map((other) => this.#nextStep(other)).filter((next) => typeof next === 'function');
    await (beside.length === 0 ? lookup(catalog) : Promise.all([lookup, ...beside].map((ask) => ask(catalog))));
    // Adding all the answers before the next propagation finds their conflicts in one pass.
    for (const other of [slot, ...others]) {
      const isReady = typeof this.#nextStep(other) === 'object';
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
