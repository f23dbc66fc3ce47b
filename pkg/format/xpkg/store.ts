// Reads packages by digest, through the cache. Documents are cached by the hash of their bytes, so a document that an
// upgrade does not change is neither parsed nor stored again.
import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Unstructured } from '../../../apis/kubernetes.ts';
import { META_GROUP, type PackageMeta } from '../../../apis/package-meta.ts';
import type { BlobSource } from '../../client/oci/manifest.ts';
import { UserError } from '../../util/errors.ts';
import { parseJson } from '../../util/json.ts';
import { enforce, MIB } from '../../util/limits.ts';
import { Budget, GarbageCollector } from '../../util/memory.ts';
import { SingleFlight } from '../../util/single-flight.ts';
import { assemble, kindAndName, soleMeta, type AssembledPackage } from './assemble.ts';
import type { PackageCache } from './cache.ts';
import type { PackagedObject } from './content.ts';
import { checkDocument, type DocumentSummary } from './document.ts';
import { PACKAGE_LIMITS } from './limits.ts';
import { LargeRead, readDocuments, visitDocuments, type DocumentVisitor } from './read.ts';
import { readSideLoaded, type SideLoadedFile } from './side-load.ts';
import type { RawDocument } from './yaml.ts';

/** Where to get what the cache lacks. */
export interface Origin {
  /** The same for origins with the same repository and pull secrets, which then share one download. */
  readonly id: string;
  readonly blobs: BlobSource;
  /** A side-loaded file. It is read instead of `blobs` when its digest is the one requested. */
  readonly file?: SideLoadedFile;
}

export interface StoredPackage extends AssembledPackage {
  readonly summaryBytes: number;
}

/** How many bytes of package summaries stay in memory: enough for about 15,000 CRDs. */
const RECENT_BYTES = 8_000_000;
/** A summary keeps a CRD's labels and annotations up to this size. Those of real CRDs take under 200 bytes. */
const KEPT_METADATA_BYTES = 512;
const REPEATED_FIELDS: ReadonlySet<string> = new Set([
  'apiVersion',
  'kind',
  'name',
  'group',
  'versions',
  'annotations',
]);
const COMMA = 0x2c;
const OBJECTS_IN_USE_BYTES = 32 * MIB;

export class PackageStore {
  readonly #cache: PackageCache;
  readonly #recent = new LRUCache<string, StoredPackage>({
    maxSize: RECENT_BYTES,
    sizeCalculation: ({ summaryBytes }) => summaryBytes,
  });
  readonly #downloads = new SingleFlight<StoredPackage>();
  readonly #scans = new SingleFlight<PackageMeta>();
  readonly #objectsInUse = new Budget(OBJECTS_IN_USE_BYTES);
  readonly #largeReads: Budget;
  readonly #collector = new GarbageCollector();

  /** `largeReads` has a single slot, and is shared with the download of signatures. */
  constructor(cache: PackageCache, largeReads = new Budget(1)) {
    this.#cache = cache;
    this.#largeReads = largeReads;
  }

  /** The package's summaries, if they are in memory or in the cache. */
  cached(digest: string): StoredPackage | undefined {
    const recent = this.#recent.get(digest);
    if (recent) return recent;
    const entry = this.#cache.get(`package ${digest}`);
    return entry && this.#remember(digest, entry.toString());
  }

  async load(digest: string, origin: Origin, signal?: AbortSignal): Promise<StoredPackage> {
    return this.cached(digest) ?? this.#download(digest, origin, signal);
  }

  /**
   * Reads the package's meta document. It downloads the same layer as `load`, but parses only documents that mention
   * the meta API group.
   */
  async meta(digest: string, origin: Origin, signal?: AbortSignal): Promise<PackageMeta> {
    const entry = this.#recent.get(digest) ? undefined : this.#cache.get(`meta ${digest}`);
    const known = entry ? (JSON.parse(entry.toString()) as PackageMeta) : this.cached(digest)?.meta;
    return known ?? this.#scans.run(`${digest} ${origin.id}`, signal, (shared) => this.#scan(digest, origin, shared));
  }

  /** Calls `work` with the parsed object once the memory budget has room for it. `read` returns the object's JSON. */
  async use<T>(read: () => Promise<Buffer>, work: (document: Unstructured) => Promise<T>): Promise<T> {
    let json: Buffer | undefined = await read();
    const memory = estimateParseMemory(json);
    // Many callers may be waiting, so each drops its JSON meanwhile and reads it again afterwards.
    if (!this.#objectsInUse.fits(memory)) json = undefined;
    const giveBack = await this.#objectsInUse.take(memory);
    try {
      return await work(parseJson((json ?? (await read())).toString()) as Unstructured);
    } finally {
      this.#collector.discarded(memory);
      giveBack();
    }
  }

  /** The JSON of one object of the package at `digest`, from the cache or from a new download. */
  async jsonOf(digest: string, object: PackagedObject, origin: Origin, signal?: AbortSignal): Promise<Buffer> {
    if (object.document === undefined) throw new UserError(`the package has no ${kindAndName(object)}`);
    const key = documentKey(object.document);
    const entry =
      this.#cache.get(key) ?? (await this.#download(digest, origin, signal).then(() => this.#cache.get(key)));
    if (!entry) throw new UserError('the package does not fit in the cache; check --cache-dir and --cache-size');
    return entry.subarray(entry.indexOf('\n') + 1);
  }

  #download(digest: string, origin: Origin, signal: AbortSignal | undefined): Promise<StoredPackage> {
    return this.#downloads.run(`${digest} ${origin.id}`, signal, async (shared) => {
      const summaries: DocumentSummary[] = [];
      let bytes = 0;
      const visit = async (document: RawDocument) => {
        const hash = createHash('sha256').update(document.bytes).digest('base64url');
        const text = await this.#summaryOf(documentKey(hash), document);
        enforce(PACKAGE_LIMITS.summaries, (bytes += text.length));
        // Parsed from text, a summary shares no string with its document, which can then be freed.
        const summary = JSON.parse(text) as DocumentSummary;
        summaries.push(
          summary.role === 'object'
            ? { ...summary, object: { ...withoutLargeMetadata(summary.object), document: hash } }
            : summary,
        );
      };
      await this.#visit(digest, origin, visit, shared);

      const text = JSON.stringify(assemble(summaries));
      await this.#cache.put(`package ${digest}`, text);
      return this.#remember(digest, text);
    });
  }

  /**
   * The document's summary as JSON, from the cache or by checking the document. A cache entry is two lines: the
   * summary, and the object.
   */
  async #summaryOf(key: string, document: RawDocument): Promise<string> {
    const entry = this.#cache.get(key);
    if (entry) return entry.toString('utf8', 0, entry.indexOf('\n'));
    const { summary, json } = checkDocument(document);
    const text = JSON.stringify(summary);
    this.#collector.makeRoom(estimateParseMemory(document.bytes));
    if (json !== undefined) await this.#cache.put(key, `${text}\n${json}`);
    return text;
  }

  async #scan(digest: string, origin: Origin, signal: AbortSignal): Promise<PackageMeta> {
    const metas: DocumentSummary[] = [];
    const visit = (document: RawDocument) => {
      const summary = document.bytes.includes(META_GROUP) ? checkDocument(document).summary : undefined;
      if (summary?.role === 'meta' && metas.length < 2) metas.push(summary);
    };
    await this.#visit(digest, origin, visit, signal);
    // The group may be written with escapes. A full read finds it then, or says what is wrong.
    if (metas.length !== 1) return (await this.#download(digest, origin, signal)).meta;

    const text = JSON.stringify(soleMeta(metas));
    await this.#cache.put(`meta ${digest}`, text);
    return JSON.parse(text) as PackageMeta;
  }

  async #visit(digest: string, { blobs, file }: Origin, visit: DocumentVisitor, signal: AbortSignal): Promise<void> {
    const options = { signal, large: new LargeRead(this.#largeReads) };
    const visitOne = async (document: RawDocument) => {
      const memory = estimateParseMemory(document.bytes);
      this.#collector.makeRoom(memory);
      await visit(document);
      this.#collector.discarded(memory);
    };
    try {
      if (file?.digest === digest) await visitDocuments(readSideLoaded(file), visitOne, options);
      else await readDocuments(this.#withManifests(blobs), digest, visitOne, options);
    } finally {
      options.large.end();
    }
  }

  #remember(digest: string, text: string): StoredPackage {
    this.#collector.makeRoom(4 * text.length);
    const stored = { ...(JSON.parse(text, sharingReviver()) as AssembledPackage), summaryBytes: text.length };
    this.#recent.set(digest, stored);
    this.#collector.discarded(4 * text.length);
    return stored;
  }

  /** Caches the manifests of `blobs`, because each fetch of a manifest counts against pull quotas. */
  #withManifests(blobs: BlobSource): BlobSource {
    return {
      blob: (descriptor, signal) => blobs.blob(descriptor, signal),
      manifest: async (digest, signal) => {
        const bytes = this.#cache.get(`manifest ${digest}`);
        if (bytes) return { bytes };
        const found = await blobs.manifest(digest, signal);
        if (found) await this.#cache.put(`manifest ${digest}`, found.bytes);
        return found;
      },
    };
  }
}

function documentKey(hash: string): string {
  return `document ${hash}`;
}

/**
 * A JSON reviver that keeps one copy of each repeated group, kind and list of versions, since summaries stay in memory.
 */
function sharingReviver(): (key: string, value: unknown) => unknown {
  const seen = new Map<string, unknown>();
  return (key, value) => {
    if (!REPEATED_FIELDS.has(key)) return value;
    const text = JSON.stringify(value);
    if (!seen.has(text)) seen.set(text, value);
    return seen.get(text);
  };
}

/** Drops a CRD's labels and annotations from its summary if they are large. The cached document keeps them. */
function withoutLargeMetadata(object: PackagedObject): PackagedObject {
  if (!object.crd) return object;
  const { labels, annotations, ...rest } = object.crd;
  const fits = JSON.stringify([labels, annotations]).length <= KEPT_METADATA_BYTES;
  return fits ? object : { ...object, crd: { ...rest, abridged: true } };
}

/**
 * About how much memory it takes to parse a text and serialize it again: several copies of the text, and a heap object
 * for each value.
 */
function estimateParseMemory(text: Buffer): number {
  let values = 0;
  for (let index = text.indexOf(COMMA); index >= 0; index = text.indexOf(COMMA, index + 1)) values++;
  return 8 * text.length + 64 * values;
}
