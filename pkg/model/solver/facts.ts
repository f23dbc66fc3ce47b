// Turns what is known of packages into the search's terms.
import type { Dependency } from '../../../apis/package-meta.ts';
import type { PackageIndex } from './package-index.ts';
import { reasonsFor, Search, variable, type Variable } from './search.ts';
import { ABSENT, onSameRegistry, type Candidate, type Slot } from './slot.ts';

export interface Demand {
  readonly kind: 'need';
  readonly from: Candidate;
  readonly dependency: Dependency;
  readonly slot: Slot;
}

export type Fact =
  | Demand
  /** The registry has no such image, or no further version. */
  | { readonly kind: 'missing' | 'exhausted'; readonly slot: Slot }
  /** The catalog cannot tell what the slot, or something that it needs, has to offer. */
  | { readonly kind: 'unavailable'; readonly slot: Slot; readonly origin: Slot };

interface Entry {
  readonly variable: Variable<Fact>;
  readonly needs: Demand[];
  /** How many candidates the slot had when its needs were last stated. */
  statedFor: number;
  /** How many candidates it had when it was said to have no more. */
  exhaustedAt?: number;
  frozenBy?: Slot;
}

export class Facts {
  readonly search = new Search<Fact>();
  /** Every slot that a fact has named, by its variable. */
  readonly slots = new Map<Variable<Fact>, Slot>();
  /** The open ones among them, until the registry has been asked about them. */
  readonly fresh = new Set<Slot>();
  readonly #index: PackageIndex;
  readonly #entries = new Map<Slot, Entry>();
  readonly #stated = new Set<Candidate>();
  #outdated = false;

  constructor(index: PackageIndex) {
    this.#index = index;
  }

  /** A pin has named a version of a slot that was said to have no more, so what was learned may be wrong. */
  get outdated(): boolean {
    return this.#outdated;
  }

  variableOf(slot: Slot): Variable<Fact> {
    return this.#entryOf(slot).variable;
  }

  whyNot({ slot, bit }: Candidate): Fact[] {
    return reasonsFor(this.variableOf(slot), ~bit);
  }

  isStated(candidate: Candidate): boolean {
    return this.#stated.has(candidate);
  }

  /** States what a candidate that has been read needs. */
  state(from: Candidate): void {
    this.#stated.add(from);
    if (from.release === null) {
      this.search.forbid({ kind: 'missing', slot: from.slot }, [this.variableOf(from.slot), from.bit]);
    }
    for (const dependency of this.#index.dependenciesOf(from.holder, from.release)) {
      const need: Demand = { kind: 'need', from, dependency, slot: this.#index.slotOf(dependency) };
      if (!this.#isLapsed(need)) this.#stateNeed(need);
    }
  }

  /** Ranges give the benefit of the doubt to candidates that came after them. Returns whether there were any. */
  restate(slot: Slot): boolean {
    const entry = this.#entryOf(slot);
    if (entry.statedFor === slot.candidates.length) return false;
    entry.statedFor = slot.candidates.length;
    for (const need of entry.needs) {
      if (this.#index.requirementOf(need.dependency)?.pin === undefined) this.#forbidBreach(need);
    }
    return true;
  }

  exhaust(slot: Slot): void {
    const entry = this.#entryOf(slot);
    entry.exhaustedAt = slot.candidates.length;
    this.search.forbid({ kind: 'exhausted', slot }, [entry.variable, slot.unknown]);
  }

  /**
   * Keeps a slot to what is installed. If that is nothing, whatever needs it is kept too: a registry's bad minute must
   * not make the search settle for an older dependent.
   */
  freeze(slot: Slot, origin = slot): void {
    const entry = this.#entryOf(slot);
    if (entry.frozenBy || !slot.open) return;
    entry.frozenBy = origin;
    const installed = slot.bitsOf(({ role }) => role !== 'available');
    this.search.forbid({ kind: 'unavailable', slot, origin }, [entry.variable, ~(installed | ABSENT)]);
    if (slot.installed) return;
    for (const { from } of entry.needs) {
      if (this.variableOf(from.slot).allowed & from.bit) this.freeze(from.slot, origin);
    }
  }

  /** A release that is on its way out keeps what it has, but never has anything moved for its sake. */
  #isLapsed({ from, dependency, slot }: Demand): boolean {
    const isOutgoing = from.role === 'running' && !from.slot.open;
    return isOutgoing && (slot.installed ? !this.#index.isMet(dependency) : from.holder?.deleting === true);
  }

  #stateNeed(need: Demand): void {
    const { from, slot } = need;
    const entry = this.#entryOf(slot);
    const pin = this.#index.requirementOf(need.dependency)?.pin;
    if (pin !== undefined) slot.addAvailable(pin);
    if (slot.candidates.length > (entry.exhaustedAt ?? Infinity)) this.#outdated = true;

    const secrets = from.role === 'available' ? [...from.slot.pullSecrets] : (from.holder?.pullSecrets ?? []);
    if (secrets.length > 0 && onSameRegistry(from.reference, slot.repository)) {
      for (const name of secrets) slot.pullSecrets.add(name);
    }
    entry.needs.push(need);
    this.#forbidBreach(need);
    if (entry.frozenBy && !slot.installed) this.freeze(from.slot, entry.frozenBy);
  }

  #forbidBreach(need: Demand): void {
    const { from, slot } = need;
    const requirement = this.#index.requirementOf(need.dependency);
    const isTooLate = slot.installed?.deleting && !from.holder?.running;
    const going = isTooLate ? slot.bitsOf(({ holder }) => holder === slot.installed) : 0n;
    const fitting = requirement ? slot.matching(requirement) & ~going : 0n;
    this.search.require(need, [this.variableOf(from.slot), from.bit], [this.variableOf(slot), fitting]);
  }

  #entryOf(slot: Slot): Entry {
    let entry = this.#entries.get(slot);
    if (!entry) {
      entry = { variable: variable(slot.domain), needs: [], statedFor: slot.candidates.length };
      this.#entries.set(slot, entry);
      this.slots.set(entry.variable, slot);
      if (slot.open) this.fresh.add(slot);
    }
    return entry;
  }
}
