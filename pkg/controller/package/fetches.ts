// One package's downloads. They run in the background, so that a slow registry delays no repair and no other package.
import { loadProblem } from '../../cluster/source.ts';
import { hashOf } from '../../util/hash.ts';
import type { PackageSource } from '../../format/xpkg/source.ts';
import type { Fetch, FetchRequest } from './ports.ts';

const ALWAYS_MS = 60_000;
const SIDE_LOADED_MS = 5000;
const FIRST_RETRY_MS = 1000;
const LAST_RETRY_MS = 20_000;

interface Entry {
  /** Everything about the request but its digest. */
  readonly origin: string;
  result: Fetch;
  failures: number;
  /** When to fetch again. Infinite once the result is final. */
  dueAt: number;
  wanted: boolean;
  loading?: boolean;
}

export interface FetchesOptions {
  readonly source: PackageSource;
  readonly now: () => Date;
  readonly wake: () => void;
  readonly signal: AbortSignal;
}

export class Fetches {
  readonly #options: FetchesOptions;
  readonly #entries = new Map<string, Entry>();

  constructor(options: FetchesOptions) {
    this.#options = options;
  }

  /** `settings` is whatever else the result depends on. While a fetch is repeated, its last result stands. */
  get(request: FetchRequest, settings: unknown): Fetch {
    const { reference, digest, pullSecrets, pullPolicy } = request;
    const origin = hashOf([reference, pullSecrets, pullPolicy, settings]);
    const key = `${origin}@${digest ?? ''}`;
    const entry = this.#entries.get(key) ?? this.#add(key, origin, digest);
    entry.wanted = true;
    if (!entry.loading && entry.dueAt <= this.#options.now().getTime()) void this.#load(entry, request);
    return entry.result;
  }

  /** Forgets what no `get` has asked for since the last sweep. Returns when the next fetch is due, if one is. */
  sweep(): number | undefined {
    let dueAt = Infinity;
    for (const [key, entry] of this.#entries) {
      if (!entry.wanted) this.#entries.delete(key);
      else if (!entry.loading) dueAt = Math.min(dueAt, entry.dueAt);
      entry.wanted = false;
    }
    return dueAt === Infinity ? undefined : Math.max(0, dueAt - this.#options.now().getTime());
  }

  /** Makes everything due, as when a credential or a key has changed. A fetch that is under way is repeated after it. */
  expire(): void {
    for (const entry of this.#entries.values()) entry.dueAt = 0;
  }

  /** What a tag has just resolved to need not be fetched again by its digest. */
  #add(key: string, origin: string, digest: string | undefined): Entry {
    const twin = [...this.#entries.values()].find(
      ({ origin: other, result }) => other === origin && result.state === 'ready' && result.content.digest === digest,
    );
    const entry: Entry = twin
      ? { ...twin, loading: false, dueAt: twin.dueAt === 0 || twin.loading ? 0 : Infinity }
      : { origin, result: { state: 'pending' }, failures: 0, dueAt: 0, wanted: true };
    this.#entries.set(key, entry);
    return entry;
  }

  async #load(entry: Entry, { reference, digest, pullSecrets, pullPolicy }: FetchRequest): Promise<void> {
    const { source, signal, now, wake } = this.#options;
    const wasPending = entry.result.state === 'pending';
    Object.assign(entry, { dueAt: Infinity, loading: true });
    const dueIn = (ms: number) => (entry.dueAt = Math.min(entry.dueAt, now().getTime() + ms));
    try {
      const content = await source.load(reference, { digest, pullSecrets, cacheOnly: pullPolicy === 'Never', signal });
      Object.assign(entry, { result: { state: 'ready', content }, failures: 0 });
      const floats = pullPolicy === 'Always' && digest === undefined && !reference.includes('@');
      if (floats) dueIn(ALWAYS_MS);
      const isSideLoaded = digest === undefined && reference.includes('@') && !reference.endsWith(content.digest);
      if (isSideLoaded) dueIn(SIDE_LOADED_MS);
    } catch (error) {
      entry.result = { state: 'failed', problem: loadProblem(error) };
      dueIn(Math.min(LAST_RETRY_MS, FIRST_RETRY_MS * 2 ** entry.failures++));
    }
    // A result that was outdated on arrival may rest on a key that no longer counts, so the first is never used.
    if (entry.dueAt === 0 && wasPending) entry.result = { state: 'pending' };
    entry.loading = false;
    wake();
  }
}
