// Reads one file from the root of an image's layers, as a stream.
import { posix } from 'node:path';
import { pipeline, Readable } from 'node:stream';
import { extract } from 'tar-stream';
import { messageOf, UserError } from '../../util/errors.ts';
import { enforce, LimitError, type Limit } from '../../util/limits.ts';
import { decompress } from './compression.ts';
import { ContentError, excerpt } from './errors.ts';
import { REGISTRY_LIMITS } from './limits.ts';
import type { BlobSource, Descriptor } from './manifest.ts';
import type { WindowListener } from './zstd.ts';

export interface FileRequest {
  readonly name: string;
  readonly limit: Limit;
  /** Receives the file's bytes. They are not verified against the layer's digest until `readRootFile` resolves. */
  consume(chunks: AsyncIterable<Uint8Array>): Promise<void>;
  readonly onWindow?: WindowListener;
  readonly signal?: AbortSignal;
}

/** Room for an entry's headers and alignment. */
const ENTRY_OVERHEAD = 4096;

type SearchResult = 'read' | 'deleted' | 'absent';

/** How much has been read so far in all layers, for the limits. */
interface ReadTotals {
  bytes: number;
  /** The total size that the tar headers so far declare. */
  declared: number;
  files: number;
}

/**
 * Streams one file from the root of an image to `request.consume`, and resolves to whether the file exists. Layers are
 * searched from the top, so those below the file are never downloaded.
 */
export async function readRootFile(
  source: BlobSource,
  layers: readonly Descriptor[],
  request: FileRequest,
): Promise<boolean> {
  const totals = { bytes: 0, declared: 0, files: 0 };
  for (const layer of layers.toReversed()) {
    enforce(REGISTRY_LIMITS.layer, layer.size);
    const result = await searchLayer(source, layer, request, totals);
    if (result !== 'absent') return result === 'read';
  }
  return false;
}

/** Looks for the file in one layer, and then reads the layer to its end to verify its digest. */
async function searchLayer(source: BlobSource, layer: Descriptor, request: FileRequest, totals: ReadTotals) {
  const download = new Download(source.blob(layer, request.signal));
  try {
    const result = await searchArchive(
      withPaddingLimit(decompress(download, request.onWindow), totals),
      request,
      totals,
    );
    await download.finish();
    return result;
  } catch (error) {
    if (error instanceof LimitError || request.signal?.aborted) throw error;
    // A damaged download first shows as bad gzip or YAML. Reading to the end reports a digest mismatch instead, if that
    // is the cause.
    await download.finish();
    if (error instanceof UserError) throw error;
    const problem = `layer ${layer.digest} is no readable tar archive (${excerpt(messageOf(error))})`;
    throw new ContentError(`${request.name} cannot be read: ${problem}`);
  } finally {
    download.cancel();
  }
}

async function searchArchive(
  tar: AsyncIterable<Uint8Array>,
  request: FileRequest,
  totals: ReadTotals,
): Promise<SearchResult> {
  const entries = extract();
  pipeline(Readable.from(tar, { objectMode: false }), entries, () => {});
  let result: SearchResult = 'absent';
  for await (const entry of entries) {
    const { name, type, size } = entry.header;
    const path = posix.join('/', name).slice(1);
    totals.declared += size + ENTRY_OVERHEAD;
    if (path === request.name) {
      if (type !== 'file') throw new ContentError(`${request.name} is not a regular file`);
      enforce(request.limit, size);
      await request.consume(entry as AsyncIterable<Uint8Array>);
      return 'read';
    }
    enforce(REGISTRY_LIMITS.files, ++totals.files);
    enforce(REGISTRY_LIMITS.unpacked, totals.declared);
    // A whiteout hides the file in the layers below, not in its own.
    if (path === `.wh.${request.name}` || path === '.wh..wh..opq') result = 'deleted';
    entry.resume();
  }
  return result;
}

/**
 * Passes the unpacked bytes on, and throws once they exceed the sizes that the tar headers declare by more than the
 * limit on padding.
 */
async function* withPaddingLimit(chunks: AsyncIterable<Uint8Array>, totals: ReadTotals): AsyncGenerator<Uint8Array> {
  for await (const chunk of chunks) {
    enforce(REGISTRY_LIMITS.padding, (totals.bytes += chunk.length) - totals.declared);
    if (chunk.length > 0) yield chunk;
  }
}

/** A blob that stays open when its reader stops early, since the digest is only checked at its end. */
class Download implements AsyncIterable<Uint8Array> {
  readonly #chunks: AsyncIterator<Uint8Array>;
  #latest: Promise<IteratorResult<Uint8Array>> | undefined;

  constructor(blob: AsyncIterable<Uint8Array>) {
    this.#chunks = blob[Symbol.asyncIterator]();
  }

  [Symbol.asyncIterator](): AsyncIterator<Uint8Array> {
    return { next: () => this.#next() };
  }

  async finish(): Promise<void> {
    while (!(await this.#next()).done);
  }

  cancel(): void {
    this.#chunks.return?.().catch(() => {});
  }

  /** Each read waits for the previous one, so that an error in a read-ahead also rejects every later read. */
  #next(): Promise<IteratorResult<Uint8Array>> {
    return (this.#latest = this.#latest?.then(() => this.#chunks.next()) ?? this.#chunks.next());
  }
}
