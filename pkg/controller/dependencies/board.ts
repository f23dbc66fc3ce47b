// What each package has asked for, and what it was last told.
import { keyOf, type Package } from '../../../apis/package.ts';
import type { Installation, Outcome, Release, Resolution } from '../../solver/resolution.ts';
import { keyOfInstallation } from '../../solver/slot.ts';
import { sameJson } from '../../util/hash.ts';
import type { Dependencies } from '../ports.ts';
import { Pending } from './memo.ts';

const UNKNOWN: Outcome = { state: 'unknown' };

interface Ruling {
  readonly release: Release | undefined;
  readonly outcome: Outcome;
}

export class Board implements Dependencies {
  readonly #offers = new Map<string, { readonly uid: string | undefined; readonly release: Release }>();
  readonly #listeners: ((key: string) => void)[] = [];
  readonly #onOffer: () => void;
  #rulings = new Map<string, Ruling>();

  constructor(onOffer: () => void) {
    this.#onOffer = onOffer;
  }

  subscribe(wake: (key: string) => void): void {
    this.#listeners.push(wake);
  }

  offer(pkg: Package, wanted: Release | undefined): Outcome {
    const key = keyOf(pkg);
    const offer = wanted && { uid: pkg.metadata.uid, release: wanted };
    if (!sameJson(this.#offers.get(key), offer)) {
      if (offer) this.#offers.set(key, offer);
      else this.#offers.delete(key);
      this.#onOffer();
    }
    const ruling = this.#rulings.get(key);
    return ruling && sameJson(ruling.release, wanted) ? ruling.outcome : UNKNOWN;
  }

  outcomeOf(key: string): Outcome {
    return this.#rulings.get(key)?.outcome ?? UNKNOWN;
  }

  /** An offer lapses with the spec that it was made for. */
  wantedOf(pkg: Package): Release | undefined {
    const offer = this.#offers.get(keyOf(pkg));
    const stands = offer?.uid === pkg.metadata.uid && offer?.release.reference === pkg.spec.package;
    return stands ? offer.release : undefined;
  }

  forget(key: string): void {
    this.#offers.delete(key);
    this.#rulings.delete(key);
  }

  /** Wakes the packages whose answer has changed. `unwritten` holds the errors of changes that failed, by key. */
  publish(
    installations: readonly Installation[],
    resolution: Resolution,
    unwritten: ReadonlyMap<string, string>,
  ): void {
    const before = this.#rulings;
    const changes = new Map(resolution.changes.map((change) => [keyOfInstallation(change), change]));
    const rule = (installation: Installation): [string, Ruling] => {
      const key = keyOfInstallation(installation);
      // The outcome of a package that is about to move speaks of its next release.
      const isMoving = (changes.get(key)?.reference ?? installation.reference) !== installation.reference;
      const outcome = isMoving ? UNKNOWN : (resolution.outcomes.get(key) ?? UNKNOWN);
      return [key, { release: installation.wanted, outcome: asReported(outcome, unwritten) }];
    };
    this.#rulings = new Map(installations.map(rule));
    for (const [key, ruling] of this.#rulings) {
      if (!sameJson(gistOf(before.get(key)), gistOf(ruling))) for (const wake of this.#listeners) wake(key);
    }
  }
}

function asReported(outcome: Outcome, unwritten: ReadonlyMap<string, string>): Outcome {
  if (outcome.state === 'unavailable' && outcome.cause instanceof Pending) return UNKNOWN;
  const edges = outcome.state === 'resolved' ? outcome.edges : [];
  const message = edges.map(({ key }) => unwritten.get(key)).find((text) => text !== undefined);
  return message === undefined ? outcome : { state: 'unavailable', message, cause: undefined };
}

function gistOf(ruling: Ruling | undefined): unknown {
  return { release: ruling?.release, ...(ruling?.outcome ?? UNKNOWN), cause: undefined };
}
