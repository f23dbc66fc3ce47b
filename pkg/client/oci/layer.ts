// Packs layers, so that the same files give the same digest on any machine.
import { createHash, type Hash } from 'node:crypto';
import { pipeline, Readable } from 'node:stream';
import { createGzip } from 'node:zlib';
import type { Blob } from './artifact.ts';
import { Descriptor } from './manifest.ts';
import { Spool } from './spool.ts';
import { type TarFile, writeTar } from './tar.ts';

export const OCI_LAYER = 'application/vnd.oci.image.layer.v1.tar';

export interface Layer extends Blob {
  readonly mediaType: string;
  /** The digest of the unpacked archive. */
  readonly diffId: string;
  readonly annotations?: Descriptor['annotations'];
}

export function buildLayer(files: readonly TarFile[], spool: Spool): Promise<Layer> {
  return compressLayer(writeTar(files), spool);
}

/** Gzips a tar archive into `spool`, and computes the digests of the compressed and the uncompressed bytes. */
export async function compressLayer(archive: AsyncIterable<Uint8Array>, spool: Spool): Promise<Layer> {
  const [plain, packed] = [createHash('sha256'), createHash('sha256')];
  const tar = Readable.from(inEvenChunks(hashed(archive, plain)), { objectMode: true, highWaterMark: 2 });
  const gzip = pipeline(tar, createGzip({ chunkSize: 64 * 1024 }), () => {});
  const bytes = await spool.keep(hashed(withoutOsByte(gzip), packed));
  const [diffId = '', digest = ''] = [plain, packed].map((hash) => `sha256:${hash.digest('hex')}`);
  return { ...bytes, mediaType: `${OCI_LAYER}+gzip`, digest, diffId };
}

async function* hashed(chunks: AsyncIterable<Uint8Array>, hash: Hash): AsyncGenerator<Uint8Array> {
  for await (const chunk of chunks) {
    hash.update(chunk);
    yield chunk;
  }
}

/**
 * Regroups a stream into chunks of one size. zlib's output depends on how its input is cut, and the layer's digest must
 * not.
 */
async function* inEvenChunks(chunks: AsyncIterable<Uint8Array>, size = 256 * 1024): AsyncGenerator<Uint8Array> {
  let [even, filled] = [Buffer.allocUnsafe(size), 0];
  for await (let chunk of chunks) {
    while (chunk.length > 0) {
      const taken = chunk.subarray(0, size - filled);
      even.set(taken, filled);
      [chunk, filled] = [chunk.subarray(taken.length), filled + taken.length];
      if (filled < size) continue;
      yield even;
      [even, filled] = [Buffer.allocUnsafe(size), 0];
    }
  }
  yield even.subarray(0, filled);
}

/**
 * Sets byte 9 of a gzip stream, which names the operating system, to 255 ("unknown"), so that every machine gives the
 * same digest.
 */
async function* withoutOsByte(chunks: AsyncIterable<Buffer>): AsyncGenerator<Uint8Array> {
  let offset = 0;
  for await (const chunk of chunks) {
    if (offset <= 9 && offset + chunk.length > 9) chunk[9 - offset] = 255;
    offset += chunk.length;
    yield chunk;
  }
}
