// Caches the solver's registry requests, so that solving again sends none, and limits how long a solve waits for a slow
// registry.
import { type Catalog, Pending } from '../../model/solver/resolution.ts';
import { messageOf } from '../../util/errors.ts';
import { sameJson } from '../../util/hash.ts';

type Answer<T> = { readonly value: T } | { readonly error: unknown };

interface Lookup<T> {
  readonly ask: () => Promise<T>;
  /** True for an answer that can change at any time, such as a list of tags or a missing image. */
  readonly isVolatile: (value: T) => boolean;
  answer?: Answer<T>;
  answeredAt: number;
  inFlight: boolean;
  /** True if a solve timed out waiting for this lookup. */
  timedOut: boolean;
}

/** One solve's view of the catalog. */
export interface Round {
  readonly catalog: Catalog;
  /**
   * Reports whether the solve made lookups, and whether any is pending or failed. Evicts the lookups that the solve did
   * not use.
   */
  finish(): { readonly asked: boolean; readonly pending: boolean; readonly failed: boolean };
}

/** How long a release stays cached, since its tag can be pushed again. */
const RELEASE_LIFETIME_MS = 600_000;

export class CatalogCache {
  readonly #lookups = new Map<string, Lookup<unknown>>();
  readonly #catalog: Catalog;
  readonly #onNewAnswer: () => void;

  /** `onNewAnswer` is called when a lookup that timed out finishes, or when a repeated lookup gives another answer. */
  constructor(catalog: Catalog, onNewAnswer: () => void) {
    this.#catalog = catalog;
    this.#onNewAnswer = onNewAnswer;
  }

  /**
   * Starts one solve. A lookup that is unfinished when `deadline` settles rejects with Pending, and continues in the
   * background.
   */
  round(deadline: Promise<unknown>): Round {
    const used = new Set<Lookup<unknown>>();
    const lookUp = async <T>(key: unknown[], ask: () => Promise<T>, isVolatile: (value: T) => boolean): Promise<T> => {
      const text = JSON.stringify(key);
      const known = this.#lookups.get(text) as Lookup<T> | undefined;
      const lookup = known ?? { ask, isVolatile, answeredAt: 0, inFlight: false, timedOut: false };
      this.#lookups.set(text, lookup as Lookup<unknown>);
      used.add(lookup as Lookup<unknown>);
      if (!known) await Promise.race([this.#send(lookup), deadline]);
      const { answer } = lookup;
      lookup.timedOut ||= !answer;
      if (answer && 'value' in answer) return answer.value;
      throw answer ? answer.error : new Pending();
    };
    const inner = this.#catalog;
    return {
      catalog: {
        tags: (...args) =>
          lookUp(
            ['tags', ...args],
            () => inner.tags(...args),
            () => true,
          ),
        release: (...args) =>
          lookUp(
            ['release', ...args],
            () => inner.release(...args),
            (release) => !release,
          ),
        crds: (...args) =>
          lookUp(
            ['crds', ...args],
            async () => (await inner.crds?.(...args)) ?? [],
            () => false,
          ),
      },
      finish: () => {
        for (const [key, lookup] of this.#lookups) if (!used.has(lookup)) this.#lookups.delete(key);
        const answers = [...used].map(({ answer }) => answer);
        const failed = answers.some((answer) => answer && 'error' in answer);
        return { asked: used.size > 0, pending: [...used].some(({ timedOut }) => timedOut), failed };
      },
    };
  }

  /**
   * Repeats the failed, volatile and old lookups. Their previous answers are served meanwhile, so that no status
   * flickers.
   */
  refresh(): void {
    for (const lookup of this.#lookups.values()) {
      const { answer, inFlight, answeredAt, isVolatile } = lookup;
      if (!answer || inFlight) continue;
      const isOld = performance.now() - answeredAt > RELEASE_LIFETIME_MS;
      if ('error' in answer || isVolatile(answer.value) || isOld) void this.#send(lookup);
    }
  }

  /** Empties the cache. Called when an ImageConfig or alias may send the same lookups to another registry. */
  clear(): void {
    this.#lookups.clear();
  }

  async #send<T>(lookup: Lookup<T>): Promise<void> {
    lookup.inFlight = true;
    const answer = await lookup.ask().then(
      (value) => ({ value }),
      (error: unknown) => ({ error }),
    );
    const hasChanged = lookup.answer
      ? !sameJson(comparableAnswer(lookup.answer), comparableAnswer(answer))
      : lookup.timedOut;
    Object.assign(lookup, { answer, answeredAt: performance.now(), inFlight: false, timedOut: false });
    if (hasChanged) this.#onNewAnswer();
  }
}

function comparableAnswer(answer: Answer<unknown>): unknown {
  return 'error' in answer ? messageOf(answer.error) : answer;
}
