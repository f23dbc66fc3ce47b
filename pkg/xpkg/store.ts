// Packages by digest, through the cache. Documents are cached by the hash of their bytes, so one that an upgrade
// leaves as it was is neither parsed nor stored again.
import type { Unstructured } from '../../apis/kubernetes.ts';
import { META_GROUP, type PackageMeta } from '../../apis/package-meta.ts';
import { enforce } from '../oci/limits.ts';
import { digestOf, type BlobSource } from '../oci/manifest.ts';
import { UserError } from '../util/errors.ts';
import { Flights } from '../util/flights.ts';
import { parseJson } from '../util/json.ts';
import { Recent } from '../util/recent.ts';
import { assemble, nameOf, soleMeta, type Inventory } from './assemble.ts';
import type { Cache } from './cache.ts';
import type { PackagedObject } from './content.ts';
import { checkDocument, type Summary } from './document.ts';
import { PACKAGE_LIMITS } from './limits.ts';
import { readDocuments } from './read.ts';
import type { RawDocument } from './yaml.ts';

/** Where to get what the cache lacks. */
export interface Origin {
  /** Equal for origins that would fare alike, which then share a download. */
  readonly id: string;
  readonly blobs: BlobSource;
}

export interface StoredPackage extends Inventory {
  /** The cache key of each object, by `nameOf`. */
  readonly keys: Readonly<Record<string, string>>;
}

/** How many bytes of summaries stay at hand: those of about 20,000 CRDs. */
const RECENT_BYTES = 12_000_000;

export class PackageStore {
  readonly #cache: Cache;
  readonly #recent = new Recent<{ stored: StoredPackage; bytes: number }>(RECENT_BYTES, ({ bytes }) => bytes);
  readonly #downloads = new Flights<StoredPackage>();
  readonly #scans = new Flights<PackageMeta>();

  constructor(cache: Cache) {
    this.#cache = cache;
  }

  async cached(digest: string): Promise<StoredPackage | undefined> {
    const recent = this.#recent.get(digest);
    if (recent) return recent.stored;
    const entry = await this.#cache.get(`package ${digest}`);
    return entry && this.#remember(digest, entry.toString());
  }

  async load(digest: string, origin: Origin, signal?: AbortSignal): Promise<StoredPackage> {
    return (await this.cached(digest)) ?? this.#download(digest, origin, signal);
  }

  /** Downloads the same layer as `load`, and parses only what can be the meta document. */
  async meta(digest: string, origin: Origin, signal?: AbortSignal): Promise<PackageMeta> {
    const entry = this.#recent.get(digest) ? undefined : await this.#cache.get(`meta ${digest}`);
    const known = entry ? (JSON.parse(entry.toString()) as PackageMeta) : (await this.cached(digest))?.meta;
    return known ?? this.#scans.run(`${digest} ${origin.id}`, signal, (shared) => this.#scan(digest, origin, shared));
  }

  async read(digest: string, object: PackagedObject, origin: Origin, signal?: AbortSignal): Promise<Unstructured> {
    const key = (await this.load(digest, origin, signal)).keys[nameOf(object)];
    if (key === undefined) throw new UserError(`the package has no ${nameOf(object)}`);
    const entry =
      (await this.#cache.get(key)) ?? (await this.#download(digest, origin, signal).then(() => this.#cache.get(key)));
    if (!entry) throw new UserError('the package does not fit in the cache; check --cache-dir and --cache-size');
    return parseJson(entry.toString('utf8', entry.indexOf('\n') + 1)) as Unstructured;
  }

  #download(digest: string, origin: Origin, signal: AbortSignal | undefined): Promise<StoredPackage> {
    return this.#downloads.run(`${digest} ${origin.id}`, signal, async (shared) => {
      const summaries: Summary[] = [];
      const keys: Record<string, string> = {};
      let bytes = 0;
      const visit = async (document: RawDocument) => {
        const key = `document ${digestOf(document.bytes)}`;
        const text = await this.#summaryOf(key, document);
        enforce(PACKAGE_LIMITS.summaries, (bytes += text.length));
        // Parsed from text, a summary shares no string with its document, which can then be freed.
        const summary = JSON.parse(text) as Summary;
        summaries.push(summary);
        if (summary.role === 'object') keys[nameOf(summary.object)] ??= key;
      };
      await readDocuments(this.#withManifests(origin.blobs), digest, visit, shared);

      const text = JSON.stringify({ ...assemble(summaries), keys } satisfies StoredPackage);
      await this.#cache.put(`package ${digest}`, text);
      return this.#remember(digest, text);
    });
  }

  /** A document's entry is two lines of JSON: its summary, and the object. */
  async #summaryOf(key: string, document: RawDocument): Promise<string> {
    const entry = await this.#cache.get(key);
    if (entry) return entry.toString('utf8', 0, entry.indexOf('\n'));
    const { summary, json } = checkDocument(document);
    const text = JSON.stringify(summary);
    if (json !== undefined) await this.#cache.put(key, `${text}\n${json}`);
    return text;
  }

  async #scan(digest: string, origin: Origin, signal: AbortSignal): Promise<PackageMeta> {
    const metas: Summary[] = [];
    const visit = (document: RawDocument) => {
      const summary = document.bytes.includes(META_GROUP) ? checkDocument(document).summary : undefined;
      if (summary?.role === 'meta' && metas.length < 2) metas.push(summary);
    };
    await readDocuments(this.#withManifests(origin.blobs), digest, visit, signal);
    // The group may be written with escapes. A full read finds it then, or says what is wrong.
    if (metas.length !== 1) return (await this.#download(digest, origin, signal)).meta;

    const text = JSON.stringify(soleMeta(metas));
    await this.#cache.put(`meta ${digest}`, text);
    return JSON.parse(text) as PackageMeta;
  }

  #remember(digest: string, text: string): StoredPackage {
    const stored = JSON.parse(text) as StoredPackage;
    this.#recent.set(digest, { stored, bytes: text.length });
    return stored;
  }

  /** A manifest counts against pull quotas, so each is fetched once. */
  #withManifests(blobs: BlobSource): BlobSource {
    return {
      blob: (descriptor, signal) => blobs.blob(descriptor, signal),
      manifest: async (digest, signal) => {
        const bytes = await this.#cache.get(`manifest ${digest}`);
        if (bytes) return { bytes };
        const found = await blobs.manifest(digest, signal);
        if (found) await this.#cache.put(`manifest ${digest}`, found.bytes);
        return found;
      },
    };
  }
}
