// Connects the package loops to the solver: holds the release that each package requests, and the solver's latest
// outcome for it.
import { keyOf, type Package } from '../../../apis/package.ts';
import {
  type Installation,
  type Outcome,
  Pending,
  type Release,
  type Resolution,
} from '../../model/solver/resolution.ts';
import { installationKey } from '../../model/solver/slot.ts';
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

  /**
   * Records the release that a package wants, which queues a solve if it changed. Returns the outcome for that release,
   * or `unknown` until it is solved.
   */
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

  /** The release that the package requested, unless the package was recreated or its spec.package has changed since. */
  wantedRelease(pkg: Package): Release | undefined {
    const request = this.#requests.get(keyOf(pkg));
    const isCurrent = request?.uid === pkg.metadata.uid && request?.release.reference === pkg.spec.package;
    return isCurrent ? request.release : undefined;
  }

  forget(key: string): void {
    this.#requests.delete(key);
    this.#results.delete(key);
  }

  /**
   * Stores a solve's outcomes, and wakes the packages whose outcome changed. `writeErrors` holds the errors of refused
   * changes, by package key.
   */
  publish(
    installations: readonly Installation[],
    resolution: Resolution,
    writeErrors: ReadonlyMap<string, string>,
  ): void {
    const before = this.#results;
    const changes = new Map(resolution.changes.map((change) => [installationKey(change), change]));
    const toResult = (installation: Installation): [string, Result] => {
      const key = installationKey(installation);
      // The outcome of a package that is about to be moved is about its next release, so it is not published.
      const isMoving = (changes.get(key)?.reference ?? installation.reference) !== installation.reference;
      const outcome = isMoving ? UNKNOWN : (resolution.outcomes.get(key) ?? UNKNOWN);
      return [key, { release: installation.wanted, outcome: withWriteErrors(outcome, writeErrors) }];
    };
    this.#results = new Map(installations.map(toResult));
    for (const [key, result] of this.#results) {
      if (!sameJson(comparableResult(before.get(key)), comparableResult(result)))
        for (const wake of this.#listeners) wake(key);
    }
  }
}

/** Reports a pending registry lookup as `unknown`, and a dependency that could not be written as `unavailable`. */
function withWriteErrors(outcome: Outcome, writeErrors: ReadonlyMap<string, string>): Outcome {
  if (outcome.state === 'unavailable' && outcome.cause instanceof Pending) return UNKNOWN;
  const edges = outcome.state === 'resolved' ? outcome.edges : [];
  const message = edges.map(({ key }) => writeErrors.get(key)).find((text) => text !== undefined);
  return message === undefined ? outcome : { state: 'unavailable', message, cause: undefined };
}

function comparableResult(result: Result | undefined): unknown {
  return { release: result?.release, ...(result?.outcome ?? UNKNOWN), cause: undefined };
}
