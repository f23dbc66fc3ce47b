// Stands between the solver and the registries, so that solving again is free and a slow registry holds nobody up.
import { type Catalog, Pending } from '../../model/solver/resolution.ts';
import { messageOf } from '../../util/errors.ts';
import { sameJson } from '../../util/hash.ts';

type Answer<T> = { readonly value: T } | { readonly error: unknown };

interface Lookup<T> {
  readonly ask: () => Promise<T>;
  /** Whether an answer may be different a moment later. */
  readonly isVolatile: (value: T) => boolean;
  answer?: Answer<T>;
  answeredAt: number;
  inFlight: boolean;
  /** A round has gone on without it. */
  missed: boolean;
}

/** One solve's view of the catalog. */
export interface Round {
  readonly catalog: Catalog;
  /** Says how it went, and forgets what it had no use for. So the cache never outgrows one solve. */
  finish(): { readonly asked: boolean; readonly pending: boolean; readonly failed: boolean };
}

/** Even a release can change, when its tag is pushed again. */
const RELEASE_LIFETIME_MS = 600_000;

export class CatalogCache {
  readonly #lookups = new Map<string, Lookup<unknown>>();
  readonly #catalog: Catalog;
  readonly #onNews: () => void;

  /** `onNews` is called when an answer comes that the last round did not have. */
  constructor(catalog: Catalog, onNews: () => void) {
    this.#catalog = catalog;
    this.#onNews = onNews;
  }

  /** A question that is still open when `deadline` settles is rejected with Pending, and goes on in the background. */
  round(deadline: Promise<unknown>): Round {
    const used = new Set<Lookup<unknown>>();
    const recall = async <T>(key: unknown[], ask: () => Promise<T>, isVolatile: (value: T) => boolean): Promise<T> => {
      const text = JSON.stringify(key);
      const known = this.#lookups.get(text) as Lookup<T> | undefined;
      const lookup = known ?? { ask, isVolatile, answeredAt: 0, inFlight: false, missed: false };
      this.#lookups.set(text, lookup as Lookup<unknown>);
      used.add(lookup as Lookup<unknown>);
      if (!known) await Promise.race([this.#send(lookup), deadline]);
      const { answer } = lookup;
      lookup.missed ||= !answer;
      if (answer && 'value' in answer) return answer.value;
      throw answer ? answer.error : new Pending();
    };
    const inner = this.#catalog;
    return {
      catalog: {
        tags: (...args) =>
          recall(
            ['tags', ...args],
            () => inner.tags(...args),
            () => true,
          ),
        release: (...args) =>
          recall(
            ['release', ...args],
            () => inner.release(...args),
            (release) => !release,
          ),
        crds: (...args) =>
          recall(
            ['crds', ...args],
            async () => (await inner.crds?.(...args)) ?? [],
            () => false,
          ),
      },
      finish: () => {
        for (const [key, lookup] of this.#lookups) if (!used.has(lookup)) this.#lookups.delete(key);
        const answers = [...used].map(({ answer }) => answer);
        const failed = answers.some((answer) => answer && 'error' in answer);
        return { asked: used.size > 0, pending: [...used].some(({ missed }) => missed), failed };
      },
    };
  }

  /** Asks again whatever may have changed. The old answers stand meanwhile, so that no status flickers. */
  refresh(): void {
    for (const lookup of this.#lookups.values()) {
      const { answer, inFlight, answeredAt, isVolatile } = lookup;
      if (!answer || inFlight) continue;
      const isOld = performance.now() - answeredAt > RELEASE_LIFETIME_MS;
      if ('error' in answer || isVolatile(answer.value) || isOld) void this.#send(lookup);
    }
  }

  /** For when the same questions would now go elsewhere. */
  clear(): void {
    this.#lookups.clear();
  }

  async #send<T>(lookup: Lookup<T>): Promise<void> {
    lookup.inFlight = true;
    const answer = await lookup.ask().then(
      (value) => ({ value }),
      (error: unknown) => ({ error }),
    );
    const isNews = lookup.answer ? !sameJson(gistOf(lookup.answer), gistOf(answer)) : lookup.missed;
    Object.assign(lookup, { answer, answeredAt: performance.now(), inFlight: false, missed: false });
    if (isNews) this.#onNews();
  }
}

function gistOf(answer: Answer<unknown>): unknown {
  return 'error' in answer ? messageOf(answer.error) : answer;
}
