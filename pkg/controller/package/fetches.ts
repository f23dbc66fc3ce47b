// One package's downloads. They run in the background, so that a slow registry delays no repair and no other package.
import { loadProblem } from '../../cluster/source.ts';
import type { PackageContent, PackageSource } from '../../format/xpkg/content.ts';
import { hashOf } from '../../util/hash.ts';
import type { Fetch, FetchRequest } from './ports.ts';

/** How often a tag is resolved again under the pull policy Always. */
const ALWAYS_MS = 60_000;
/** How often a side-loaded package is read again, since a new build replaces it under the same name. */
const SIDE_LOADED_MS = 5000;
const FIRST_RETRY_MS = 1000;
const LAST_RETRY_MS = 20_000;

interface Entry {
  /** A hash of the request without its digest. */
  readonly origin: string;
  result: Fetch;
  failures: number;
  /** When to fetch again. Infinite once the result is final. */
  dueAt: number;
  /** Whether `get` has asked for this entry since the last sweep. */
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

  /**
   * Returns the latest result at once, and starts a download if one is due. `settings` are the ImageConfig settings
   * that apply; a change to them starts a new download.
   */
  get(request: FetchRequest, settings: unknown): Fetch {
    const { reference, digest, pullSecrets, pullPolicy } = request;
    const origin = hashOf([reference, pullSecrets, pullPolicy, settings]);
    const key = `${origin}@${digest ?? ''}`;
    const entry = this.#entries.get(key) ?? this.#add(key, origin, digest);
    entry.wanted = true;
    if (!entry.loading && entry.dueAt <= this.#options.now().getTime()) void this.#load(entry, request);
    return entry.result;
  }

  /** The package of this digest, if it has been downloaded and is still in use. */
  contentOf(digest: string | undefined): PackageContent | undefined {
    const results = [...this.#entries.values()].map(({ result }) => result);
    return results
      .flatMap((result) => (result.state === 'ready' ? result.content : []))
      .find((one) => one.digest === digest);
  }

  /** Forgets the entries that `get` has not asked for since the last sweep. Returns the delay to the next due download. */
  sweep(): number | undefined {
    let dueAt = Infinity;
    for (const [key, entry] of this.#entries) {
      if (!entry.wanted) this.#entries.delete(key);
      else if (!entry.loading) dueAt = Math.min(dueAt, entry.dueAt);
      entry.wanted = false;
    }
    return dueAt === Infinity ? undefined : Math.max(0, dueAt - this.#options.now().getTime());
  }

  /** Makes every download due again, after a pull secret or key has changed. A running download is repeated when it ends. */
  expire(): void {
    for (const entry of this.#entries.values()) entry.dueAt = 0;
  }

  /** Adds an entry. A request by digest reuses the result of a request by tag that resolved to that digest. */
  #add(key: string, origin: string, digest: string | undefined): Entry {
    const byTag = [...this.#entries.values()].find(
      ({ origin: other, result }) => other === origin && result.state === 'ready' && result.content.digest === digest,
    );
    const entry: Entry = byTag
      ? { ...byTag, loading: false, dueAt: byTag.dueAt === 0 || byTag.loading ? 0 : Infinity }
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
      const followsTag = pullPolicy === 'Always' && digest === undefined && !reference.includes('@');
      if (followsTag) dueIn(ALWAYS_MS);
      const isSideLoaded = digest === undefined && reference.includes('@') && !reference.endsWith(content.digest);
      if (isSideLoaded) dueIn(SIDE_LOADED_MS);
    } catch (error) {
      entry.result = { state: 'failed', problem: loadProblem(error) };
      dueIn(Math.min(LAST_RETRY_MS, FIRST_RETRY_MS * 2 ** entry.failures++));
    }
    // If `expire` was called during the first download, its signature may have been checked with a revoked key.
    if (entry.dueAt === 0 && wasPending) entry.result = { state: 'pending' };
    entry.loading = false;
    wake();
  }
}
