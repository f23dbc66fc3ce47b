// What the package loop remembers between reconciles. None of it has to survive a restart.
import { keyOf, type Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { decideCapacity } from '../../model/lifecycle/capacity.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';

/** Measures how long a package has been in each named state. A state ends when a reconcile does not ask about it. */
export class StateTimers {
  readonly #now: () => Date;
  #startedAt = new Map<string, number>();
  #askedAbout = new Map<string, number>();

  constructor(now: () => Date) {
    this.#now = now;
  }

  /** Milliseconds since the first of the consecutive reconciles that asked about `state`. */
  elapsedMs(state: string): number {
    const now = this.#now().getTime();
    const since = this.#startedAt.get(state) ?? now;
    this.#startedAt.set(state, since);
    this.#askedAbout.set(state, since);
    return now - since;
  }

  /** Called at the end of a reconcile. Forgets the states that the reconcile did not ask about. */
  sweep(): void {
    [this.#startedAt, this.#askedAbout] = [this.#askedAbout, new Map<string, number>()];
  }
}

/** Keeps two packages that are reconciled at once from both finding a CRD unowned and both committing to it. */
export class Reservations {
  readonly #holders = new Map<string, string>();
  readonly #objectsByPackage = new Map<string, readonly string[]>();

  /** Reserves all of the objects for package `key`. If another package has one, reserves none and returns its key. */
  take(key: string, objectKeys: readonly string[]): string | undefined {
    this.drop(key);
    const taken = objectKeys.find((object) => this.#holders.has(object));
    if (taken !== undefined) return this.#holders.get(taken);
    for (const object of objectKeys) this.#holders.set(object, key);
    this.#objectsByPackage.set(key, objectKeys);
    return undefined;
  }

  drop(key: string): void {
    for (const object of this.#objectsByPackage.get(key) ?? []) this.#holders.delete(object);
    this.#objectsByPackage.delete(key);
  }
}

/** Keeps packages that are reconciled at once from all finding room in the same memory. */
export class Admissions {
  readonly #state: ClusterState;
  /** By package key: the size of a revision that is being created. */
  readonly #admitted = new Map<string, number>();
  /** By package key: the release that was refused after its download, so that it is not downloaded again in vain. */
  readonly #refused = new Map<string, { readonly reference: string; readonly size: number }>();

  /** `state` must not track reads, or a change to any revision would wake every package. */
  constructor(state: ClusterState) {
    this.#state = state;
  }

  /** Without `size`, tells whether the download is worthwhile. With it, also holds the room until `drop`. */
  admit(pkg: Package, size?: number): Problem | undefined {
    const [key, reference] = [keyOf(pkg), pkg.spec.package];
    const refused = this.#refused.get(key);
    const knownSize = size ?? (refused?.reference === reference ? refused.size : 0);
    const problem = decideCapacity(pkg, knownSize, this.#state, this.#admitted);
    if (size === undefined) return problem;
    if (problem) this.#refused.set(key, { reference, size });
    else this.#admitted.set(key, size);
    return problem;
  }

  /** Called at the end of a reconcile, when the cache has the revision that was admitted. */
  drop(key: string): void {
    if (this.#admitted.delete(key) || !this.#state.packageOf(key)) this.#refused.delete(key);
  }
}
