// Streams the documents of a package's image.
import { setImmediate } from 'node:timers/promises';
import { ContentError } from '../../client/oci/errors.ts';
import { readRootFile } from '../../client/oci/files.ts';
import { imageOf, type BlobSource, type Descriptor } from '../../client/oci/manifest.ts';
import { enforce, MIB } from '../../util/limits.ts';
import type { Budget } from '../../util/memory.ts';
import { PACKAGE_LIMITS } from './limits.ts';
import { splitDocuments, type RawDocument } from './yaml.ts';

export const PACKAGE_FILE = 'package.yaml';
export const LAYER_ANNOTATION = 'io.crossplane.xpkg';

export type DocumentVisitor = (document: RawDocument) => Promise<void> | void;

export interface ReadOptions {
  readonly signal?: AbortSignal;
  readonly large?: LargeRead;
}

/** A document above this size counts as a large read. All but a few real CRDs are smaller. */
const LARGE_DOCUMENT = MIB / 2;
/** A zstd window above this size counts as a large read. This is the window of zstd's default level. */
const LARGE_WINDOW = 2 * MIB;
/** A package with more documents than this counts as a large read. The largest real one has about 2,000. */
const MANY_DOCUMENTS = 2500;

function isBaseLayer(layer: Descriptor): boolean {
  return layer.annotations?.[LAYER_ANNOTATION] === 'base';
}

/**
 * Calls `visit` with each document of the package at `digest`, byte for byte and in order. The documents are verified
 * against the layer's digest only once this resolves.
 */
export async function readDocuments(
  source: BlobSource,
  digest: string,
  visit: DocumentVisitor,
  { signal, large }: ReadOptions = {},
): Promise<void> {
  const layers = (await imageOf(source, digest, signal)).layers ?? [];
  const base = layers.find(isBaseLayer);

  const consume = (chunks: AsyncIterable<Uint8Array>) => visitDocuments(chunks, visit, { signal, large });
  const onWindow = async (bytes: number) => (bytes > LARGE_WINDOW ? large?.keep() : undefined);
  const request = { name: PACKAGE_FILE, limit: PACKAGE_LIMITS.content, consume, onWindow, signal };
  if (!(await readRootFile(source, base ? [base] : layers, request))) {
    throw new ContentError(
      `the image is no package: ${base ? 'its base layer' : 'it'} has no ${PACKAGE_FILE} at the root`,
    );
  }
}

/**
 * Splits a package.yaml into documents and calls `visit` with each. It yields to the event loop between documents, so
 * that several packages are read concurrently.
 */
export async function visitDocuments(
  chunks: AsyncIterable<Uint8Array>,
  visit: DocumentVisitor,
  { signal, large }: ReadOptions,
): Promise<void> {
  let documents = 0;
  const onGrowth = (bytes: number) => (bytes > LARGE_DOCUMENT ? large?.begin() : undefined);
  for await (const document of splitDocuments(chunks, onGrowth)) {
    enforce(PACKAGE_LIMITS.documents, ++documents);
    if (documents === MANY_DOCUMENTS) await large?.keep();
    await visit(document);
    large?.pause();
    await setImmediate(undefined, { signal });
  }
}

/**
 * Lets only one download at a time hold a large document, a large decompression window or the summaries of very many
 * documents in memory. This is one download's hold
 * on the shared budget, which has a single slot so that downloads cannot deadlock. Small downloads never wait.
 */
export class LargeRead {
  readonly #budget: Budget;
  #taken: Promise<() => void> | undefined;
  #untilEnd = false;
  #ended = false;

  constructor(budget: Budget) {
    this.#budget = budget;
  }

  /** Takes the slot for a large document, until `pause`. */
  async begin(): Promise<void> {
    if (!this.#ended) await (this.#taken ??= this.#budget.take(1));
  }

  /** Takes the slot for a decompression window or for many summaries, until `end`. */
  keep(): Promise<void> {
    this.#untilEnd = true;
    return this.begin();
  }

  /** Returns the slot between documents, unless `keep` was called. */
  pause(): void {
    if (this.#untilEnd) return;
    void this.#taken?.then((giveBack) => giveBack());
    this.#taken = undefined;
  }

  end(): void {
    [this.#ended, this.#untilEnd] = [true, false];
    this.pause();
  }
}
