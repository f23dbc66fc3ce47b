// Unpacks a layer. Its first bytes tell how, since media types are often wrong about it.
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { ByteReader } from './byte-reader.ts';

const GZIP = /^1f8b08/;
const ZSTD = /^(28b52ffd|5.2a4d18)/;

/** Gzip, zstd or as it is. Nothing is unpacked far ahead of the reader, so a bomb costs no memory. */
export async function* decompress(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const reader = new ByteReader(chunks);
  const magic = (await reader.peek(4)).toString('hex');
  if (GZIP.test(magic)) {
    const packed = Readable.from(reader.rest(), { objectMode: false });
    yield* pipeline(packed, createGunzip({ chunkSize: 128 * 1024 }), () => {});
  } else if (ZSTD.test(magic)) {
    const { unzstd } = await import('./zstd.ts');
    yield* unzstd(reader);
  } else {
    yield* reader.rest();
  }
}
