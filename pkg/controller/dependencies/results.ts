// What each package has asked for, and what it was last told.
import { keyOf, type Package } from '../../../apis/package.ts';
import {
  type Installation,
  type Outcome,
  Pending,
  type Release,
  type Resolution,
} from '../../model/solver/resolution.ts';
import { keyOfInstallation } from '../../model/solver/slot.ts';
import { sameJson } from '../../util/hash.ts';
import type { Dependencies } from '../ports.ts';

const UNKNOWN: Outcome = { state: 'unknown' };

interface Result {
  readonly release: Release | undefined;
  readonly outcome: Outcome;
}

export class ResolutionResults implements Dependencies {
  readonly #requests = new Map<string, { readonly uid: string | undefined; readonly release: Release }>();
  readonly #listeners: ((key: string) => void)[] = [];
  readonly #onRequest: () => void;
  #results = new Map<string, Result>();

  constructor(onRequest: () => void) {
    this.#onRequest = onRequest;
  }

  subscribe(wake: (key: string) => void): void {
    this.#listeners.push(wake);
  }

  request(pkg: Package, wanted: Release | undefined): Outcome {
    const key = keyOf(pkg);
    const request = wanted && { uid: pkg.metadata.uid, release: wanted };
    if (!sameJson(this.#requests.get(key), request)) {
      if (request) this.#requests.set(key, request);
      else this.#requests.delete(key);
      this.#onRequest();
    }
    const result = this.#results.get(key);
    return result && sameJson(result.release, wanted) ? result.outcome : UNKNOWN;
  }

  outcomeOf(key: string): Outcome {
    return this.#results.get(key)?.outcome ?? UNKNOWN;
  }

  /** A request lapses with the spec that it was made for. */
  wantedOf(pkg: Package): Release | undefined {
    const request = this.#requests.get(keyOf(pkg));
    const stands = request?.uid === pkg.metadata.uid && request?.release.reference === pkg.spec.package;
    return stands ? request.release : undefined;
  }

  forget(key: string): void {
    this.#requests.delete(key);
    this.#results.delete(key);
  }

  /** Wakes the packages whose answer has changed. `unwritten` holds the errors of changes that failed, by key. */
  publish(
    installations: readonly Installation[],
    resolution: Resolution,
    unwritten: ReadonlyMap<string, string>,
  ): void {
    const before = this.#results;
    const changes = new Map(resolution.changes.map((change) => [keyOfInstallation(change), change]));
    const rule = (installation: Installation): [string, Result] => {
      const key = keyOfInstallation(installation);
      // The outcome of a package that is about to move speaks of its next release.
      const isMoving = (changes.get(key)?.reference ?? installation.reference) !== installation.reference;
      const outcome = isMoving ? UNKNOWN : (resolution.outcomes.get(key) ?? UNKNOWN);
      return [key, { release: installation.wanted, outcome: asReported(outcome, unwritten) }];
    };
    this.#results = new Map(installations.map(rule));
    for (const [key, result] of this.#results) {
      if (!sameJson(gistOf(before.get(key)), gistOf(result))) for (const wake of this.#listeners) wake(key);
    }
  }
}

function asReported(outcome: Outcome, unwritten: ReadonlyMap<string, string>): Outcome {
  if (outcome.state === 'unavailable' && outcome.cause instanceof Pending) return UNKNOWN;
  const edges = outcome.state === 'resolved' ? outcome.edges : [];
  const message = edges.map(({ key }) => unwritten.get(key)).find((text) => text !== undefined);
  return message === undefined ? outcome : { state: 'unavailable', message, cause: undefined };
}

function gistOf(result: Result | undefined): unknown {
  return { release: result?.release, ...(result?.outcome ?? UNKNOWN), cause: undefined };
}
