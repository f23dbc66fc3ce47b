// Chooses a candidate for every package that exists or is needed.
//
// The order of the choices is the policy. First, no installed package is left with unmet dependencies. Then each
// user's wish is granted, the most established first. Then dependencies stay where they are, and last, new ones take
// their highest version. A choice is given up only when it is proven impossible beside the earlier ones, so a single
// search finds both the solution and whom to blame.
import { withVersion } from '../oci/reference.ts';
import { Facts } from './facts.ts';
import { spellingsOf, versionLabel } from './requirement.ts';
import type { Catalog } from './resolution.ts';
import type { Roster } from './roster.ts';
import { ABSENT, dependenciesOf, type Candidate, type Slot } from './slot.ts';

export interface Solution {
  readonly chosen: ReadonlyMap<Slot, Candidate>;
  readonly facts: Facts;
}

/** A set of candidates that a slot should be kept to, if it can. */
type Aim = readonly [slot: Slot, set: bigint];

/** What must be found out before a slot can be decided. */
type Question = (catalog: Catalog) => Promise<void>;

export async function solve(roster: Roster, catalog: Catalog): Promise<Solution> {
  const seated = [...roster.slots.values()];
  const aims = aimsOf(seated, roster);
  for (;;) {
    const solution = await new Attempt(roster, seated, aims).run(catalog);
    if (solution) return solution;
  }
}

function aimsOf(seated: readonly Slot[], roster: Roster): Aim[] {
  const aimsFor = (slots: readonly Slot[], role: 'excuse' | 'wish') =>
    slots.flatMap((slot): Aim[] => {
      const bit = slot.find(role)?.bit;
      return bit === undefined ? [] : [[slot, role === 'wish' ? bit : ~bit]];
    });
  const isSound = ({ incumbent }: Slot) =>
    dependenciesOf(incumbent, incumbent?.running).every((dependency) => roster.isMet(dependency));
  // An automatic package that is held in place and does not run yet has no more claim than its wish.
  const settled = seated.filter((slot) => slot.incumbent?.running !== undefined || slot.open);
  const soundFirst = [...settled.filter(isSound), ...settled.filter((slot) => !isSound(slot))];
  return [...aimsFor(soundFirst, 'excuse'), ...aimsFor(seated, 'wish')];
}

class Attempt {
  readonly #facts: Facts;
  readonly #seated: readonly Slot[];
  readonly #aims: readonly Aim[];
  /** Slots of which no offer has been read. Their first questions are asked side by side. */
  readonly #unread = new Set<Slot>();
  readonly #seen = new Set<Slot>();
  /** How far the agenda has been worked: the aims, then the seated slots, then the search's own steps. */
  #cursor = 0;

  constructor(roster: Roster, seated: readonly Slot[], aims: readonly Aim[]) {
    this.#facts = new Facts(roster);
    this.#seated = seated;
    this.#aims = aims;
    const known = seated.flatMap(({ candidates }) =>
      candidates.filter(({ role, release }) => role !== 'offer' && release),
    );
    for (const candidate of known) this.#facts.state(candidate);
    for (const slot of seated) this.#facts.variableOf(slot);
  }

  /** Undefined when it must start over with what it has found. */
  async run(catalog: Catalog): Promise<Solution | undefined> {
    const facts = this.#facts;
    while (!facts.outdated) {
      this.#cursor = facts.search.propagate() ?? this.#cursor;
      const aim = this.#aims[this.#cursor];
      if (aim) {
        this.#take(...aim);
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
      const position = this.#cursor - this.#aims.length;
      const seated = this.#seated[position];
      if (seated) {
        if (this.#isRequired(seated)) return seated;
        continue;
      }
      const step = this.#facts.search.stepAt(position - this.#seated.length);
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
    const isContent = best !== undefined && best.role !== 'offer' && best.role !== 'excuse' && !slot.leaving;
    const mustList = allowed < 0n && !slot.listed && !isContent;
    const mustRead = best?.role === 'offer' && best.release === undefined;

    if (slot.failure && (mustList || mustRead)) facts.freeze(slot);
    else if (mustList) return (catalog) => list(slot, catalog);
    else if (!best) facts.exhaust(slot);
    else if (best.release === undefined) return (catalog) => read(best, catalog);
    else if (!facts.isStated(best)) facts.state(best);
    else return best;
    facts.search.recheck(facts.variableOf(slot));
    return undefined;
  }

  async #ask(slot: Slot, question: Question, catalog: Catalog): Promise<void> {
    await Promise.all([question, ...this.#questionsBeside(slot)].map((ask) => ask(catalog)));
    // Stating the answers at once lets many dead ends be found in one pass, not one pass each.
    for (const other of this.#unread) {
      if (!this.#isRequired(other)) continue;
      if (typeof this.#examine(other) === 'object' || other.failure) this.#unread.delete(other);
    }
  }

  #questionsBeside(slot: Slot): Question[] {
    if (this.#seen.size < this.#facts.slots.size) {
      for (const other of this.#facts.slots.values()) if (other.open && !this.#seen.has(other)) this.#unread.add(other);
      for (const other of this.#facts.slots.values()) this.#seen.add(other);
    }
    for (const other of this.#unread) {
      if (other.candidates.some(({ role, release }) => role === 'offer' && release !== undefined)) {
        this.#unread.delete(other);
      }
    }
    const others = [...this.#unread].filter((other) => other !== slot && this.#isRequired(other));
    return others.map((other) => this.#examine(other)).filter((next) => typeof next === 'function');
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

async function list(slot: Slot, catalog: Catalog): Promise<void> {
  try {
    // Backwards, so that of `1.2.3` and `v1.2.3` the latter is taken whatever order the registry lists them in.
    for (const tag of (await catalog.tags(slot.repository, [...slot.pullSecrets])).toSorted().reverse())
      slot.offer(tag);
    slot.listed = true;
  } catch (cause) {
    slot.failure = { cause };
  }
}

async function read(candidate: Candidate, catalog: Catalog): Promise<void> {
  const { slot, role, holder } = candidate;
  const spellings = spellingsOf(versionLabel(candidate.reference)).map((tag) => withVersion(slot.repository, tag));
  const pullSecrets = role === 'offer' ? [...slot.pullSecrets] : (holder?.pullSecrets ?? []);
  try {
    for (const reference of role === 'offer' ? spellings : [candidate.reference]) {
      const release = await catalog.release(reference, pullSecrets);
      if (release) return void Object.assign(candidate, { reference, release });
    }
    candidate.release = null;
  } catch (cause) {
    // What a package's spec already says is no choice to be made. It stands, whatever it turns out to need.
    if (role === 'offer') slot.failure = { cause };
    else candidate.release = { reference: candidate.reference, dependencies: [] };
  }
}
