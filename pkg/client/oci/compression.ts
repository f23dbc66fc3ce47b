// Decompresses a layer. The format is told from the layer's first bytes, because media types are often wrong.
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { ByteReader } from './byte-reader.ts';
import type { WindowListener } from './zstd.ts';

const GZIP = /^1f8b08/;
const ZSTD = /^(28b52ffd|5.2a4d18)/;

/** The compression that the first bytes of a stream indicate, or an empty string for none. */
export function compressionOf(head: Uint8Array): 'gzip' | 'zstd' | '' {
  const magic = Buffer.from(head.subarray(0, 4)).toString('hex');
  return GZIP.test(magic) ? 'gzip' : ZSTD.test(magic) ? 'zstd' : '';
}

/**
 * Decompresses a gzip or zstd stream, and passes any other through. It works only as fast as the reader consumes, so a
 * decompression bomb takes no memory.
 */
export async function* decompress(
  chunks: AsyncIterable<Uint8Array>,
  onWindow?: WindowListener,
): AsyncGenerator<Uint8Array> {
  const reader = new ByteReader(chunks);
  const compression = compressionOf(await reader.peek(4));
  if (compression === 'gzip') {
    const packed = Readable.from(reader.rest(), { objectMode: false });
    yield* pipeline(packed, createGunzip({ chunkSize: 128 * 1024 }), () => {});
  } else if (compression === 'zstd') {
    const { unzstd } = await import('./zstd.ts');
    yield* unzstd(reader, onWindow);
  } else {
    yield* reader.rest();
  }
}
