// Translates what is known about packages, such as their dependencies and the registry's versions, into constraints for
// the search.
import type { Dependency } from '../../../apis/package-meta.ts';
import type { PackageIndex } from './package-index.ts';
import { supportingFacts, Search, variable, type Variable } from './search.ts';
import { ABSENT, onSameRegistry, type Candidate, type Slot } from './slot.ts';

/** A candidate, `from`, depends on the package of `slot`. */
export interface Demand {
  readonly kind: 'need';
  readonly from: Candidate;
  readonly dependency: Dependency;
  readonly slot: Slot;
}

/** The reason behind one constraint of the search. Conflict messages are built from these. */
export type Fact =
  | Demand
  /** The registry lacks an image (`missing`), or has no more versions to try (`exhausted`). */
  | { readonly kind: 'missing' | 'exhausted'; readonly slot: Slot }
  /** The registry of `origin` could not be read. `origin` is the slot itself, or one of the slot's dependencies. */
  | { readonly kind: 'unavailable'; readonly slot: Slot; readonly origin: Slot };

interface Entry {
  readonly variable: Variable<Fact>;
  readonly needs: Demand[];
  /** How many candidates the slot had when the demands on it were last turned into constraints. */
  candidatesConstrained: number;
  /** How many candidates the slot had when it was marked as exhausted. */
  exhaustedAt?: number;
  frozenBy?: Slot;
}

export class Facts {
  readonly search = new Search<Fact>();
  /** Every slot that a fact has named, by its variable. */
  readonly slots = new Map<Variable<Fact>, Slot>();
  /** The slots that can take a version from the registry, and whose registry has not been asked yet. */
  readonly fresh = new Set<Slot>();
  readonly #index: PackageIndex;
  readonly #entries = new Map<Slot, Entry>();
  readonly #added = new Set<Candidate>();
  #outdated = false;

  constructor(index: PackageIndex) {
    this.#index = index;
  }

  /**
   * True if an exact dependency has added a version to a slot that was marked as exhausted. The search must then start
   * again.
   */
  get outdated(): boolean {
    return this.#outdated;
  }

  /** The variable of the search whose values are the candidates of `slot`. */
  searchVariable(slot: Slot): Variable<Fact> {
    return this.#ensureEntry(slot).variable;
  }

  /** The facts that rule a candidate out. */
  reasonsAgainst({ slot, bit }: Candidate): Fact[] {
    return supportingFacts(this.searchVariable(slot), ~bit);
  }

  /** True if `addDependencies` has been called for the candidate. */
  isAdded(candidate: Candidate): boolean {
    return this.#added.has(candidate);
  }

  /**
   * Adds a constraint for each dependency of a candidate that has been read, or forbids the candidate if its image is
   * missing.
   */
  addDependencies(from: Candidate): void {
    this.#added.add(from);
    if (from.release === null) {
      this.search.forbid({ kind: 'missing', slot: from.slot }, [this.searchVariable(from.slot), from.bit]);
    }
    for (const dependency of this.#index.dependenciesOf(from.holder, from.release)) {
      const need: Demand = { kind: 'need', from, dependency, slot: this.#index.dependencySlot(dependency) };
      if (!this.#isObsoleteDemand(need)) this.#addDemand(need);
    }
  }

  /**
   * Applies the version ranges on `slot` to its newly listed candidates, which they allowed until now. Returns whether
   * there were any.
   */
  reapplyRanges(slot: Slot): boolean {
    const entry = this.#ensureEntry(slot);
    if (entry.candidatesConstrained === slot.candidates.length) return false;
    entry.candidatesConstrained = slot.candidates.length;
    for (const need of entry.needs) {
      if (this.#index.parsedRequirement(need.dependency)?.pin === undefined) this.#constrainDependency(need);
    }
    return true;
  }

  /** Records that the slot has no candidates but the known ones. */
  markExhausted(slot: Slot): void {
    const entry = this.#ensureEntry(slot);
    entry.exhaustedAt = slot.candidates.length;
    this.search.forbid({ kind: 'exhausted', slot }, [entry.variable, slot.unknown]);
  }

  /**
   * Restricts a slot to its installed version, because its registry cannot be read. If nothing is installed, the slot's
   * dependents are restricted too, so that a brief outage does not make the search choose an older dependent.
   */
  freeze(slot: Slot, origin = slot): void {
    const entry = this.#ensureEntry(slot);
    if (entry.frozenBy || !slot.open) return;
    entry.frozenBy = origin;
    const installed = slot.bitsWhere(({ role }) => role !== 'available');
    this.search.forbid({ kind: 'unavailable', slot, origin }, [entry.variable, ~(installed | ABSENT)]);
    if (slot.installed) return;
    for (const { from } of entry.needs) {
      if (this.searchVariable(from.slot).allowed & from.bit) this.freeze(from.slot, origin);
    }
  }

  /**
   * True for a demand of a release that is being replaced or deleted, if meeting it would move or install a package.
   * Such a demand is ignored.
   */
  #isObsoleteDemand({ from, dependency, slot }: Demand): boolean {
    const isOutgoing = from.role === 'running' && !from.slot.open;
    return isOutgoing && (slot.installed ? !this.#index.isMet(dependency) : from.holder?.deleting === true);
  }

  /** Records a demand, adds the version that it pins as a candidate, and passes the dependent's pull secrets on. */
  #addDemand(need: Demand): void {
    const { from, slot } = need;
    const entry = this.#ensureEntry(slot);
    const pin = this.#index.parsedRequirement(need.dependency)?.pin;
    if (pin !== undefined) slot.addAvailable(pin);
    if (slot.candidates.length > (entry.exhaustedAt ?? Infinity)) this.#outdated = true;

    const secrets = from.role === 'available' ? [...from.slot.pullSecrets] : (from.holder?.pullSecrets ?? []);
    if (secrets.length > 0 && onSameRegistry(from.reference, slot.repository)) {
      for (const name of secrets) slot.pullSecrets.add(name);
    }
    entry.needs.push(need);
    this.#constrainDependency(need);
    if (entry.frozenBy && !slot.installed) this.freeze(from.slot, entry.frozenBy);
  }

  /**
   * Adds the constraint that choosing the dependent restricts the dependency to the matching candidates. A package that
   * is being deleted matches only for a dependent that already runs.
   */
  #constrainDependency(need: Demand): void {
    const { from, slot } = need;
    const requirement = this.#index.parsedRequirement(need.dependency);
    const isTooLate = slot.installed?.deleting && !from.holder?.running;
    const going = isTooLate ? slot.bitsWhere(({ holder }) => holder === slot.installed) : 0n;
    const fitting = requirement ? slot.matching(requirement) & ~going : 0n;
    this.search.require(need, [this.searchVariable(from.slot), from.bit], [this.searchVariable(slot), fitting]);
  }

  #ensureEntry(slot: Slot): Entry {
    let entry = this.#entries.get(slot);
    if (!entry) {
      entry = { variable: variable(slot.domain), needs: [], candidatesConstrained: slot.candidates.length };
      this.#entries.set(slot, entry);
      this.slots.set(entry.variable, slot);
      if (slot.open) this.fresh.add(slot);
    }
    return entry;
  }
}
