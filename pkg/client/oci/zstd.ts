// Feeds a zstd decoder (RFC 8878) one block at a time. Given a whole frame, the decoder would allocate any window that
// the frame asks for, and could expand a few kilobytes into gigabytes in one synchronous call.
import { setImmediate } from 'node:timers/promises';
import { Decompress } from 'fzstd';
import { enforce } from '../../util/limits.ts';
import type { ByteReader } from './byte-reader.ts';
import { REGISTRY_LIMITS } from './limits.ts';

/** Awaited before a window of so many bytes is allocated. */
export type WindowListener = (bytes: number) => Promise<void>;

const FRAME = 0xfd2fb528;
const SKIPPABLE = 0x184d2a5;
const LARGEST_BLOCK = 128 * 1024;
const RUN_LENGTH_BLOCK = 1;

export async function* unzstd(reader: ByteReader, onWindow?: WindowListener): AsyncGenerator<Uint8Array> {
  while ((await reader.peek(1)).length > 0) {
    const magic = await reader.take(4);
    if (magic.readUInt32LE() === FRAME) yield* frame(reader, magic, onWindow);
    else if (magic.readUInt32LE() >>> 4 === SKIPPABLE) await skip(reader);
    else throw new RangeError('invalid zstd frame');
    await setImmediate();
  }
}

async function skip(reader: ByteReader): Promise<void> {
  let left = (await reader.take(4)).readUInt32LE();
  while (left > 0) left -= (await reader.take(Math.min(left, LARGEST_BLOCK))).length;
}

async function* frame(
  reader: ByteReader,
  magic: Buffer,
  onWindow: WindowListener | undefined,
): AsyncGenerator<Uint8Array> {
  const { header, hasChecksum, window } = await frameHeader(reader);
  await onWindow?.(window);
  const output: Uint8Array[] = [];
  const decoder = new Decompress((block) => output.push(block));
  decoder.push(Buffer.concat([magic, header]));

  for (let last = false; !last;) {
    const fields = (await reader.peek(3)).readUIntLE(0, 3);
    const size = fields >>> 3;
    if (size > LARGEST_BLOCK) throw new RangeError('invalid zstd block');
    last = (fields & 1) === 1;
    const stored = ((fields >>> 1) & 3) === RUN_LENGTH_BLOCK ? 1 : size;
    decoder.push(new Uint8Array(await reader.take(3 + stored + (last && hasChecksum ? 4 : 0))), last);
    yield* output.splice(0);
    await setImmediate();
  }
}

async function frameHeader(reader: ByteReader): Promise<{ header: Buffer; hasChecksum: boolean; window: number }> {
  const flags = (await reader.peek(1)).readUInt8();
  const isOneSegment = (flags & 0x20) !== 0;
  const dictionaryBytes = [0, 1, 2, 4][flags & 3] ?? 0;
  const sizeBytes = [isOneSegment ? 1 : 0, 2, 4, 8][flags >>> 6] ?? 0;
  const header = await reader.take(1 + (isOneSegment ? 0 : 1) + dictionaryBytes + sizeBytes);

  const window = isOneSegment
    ? header.subarray(-sizeBytes).reduceRight((sum, byte) => sum * 256 + byte, 0)
    : 2 ** (10 + (header.readUInt8(1) >>> 3)) * (1 + (header.readUInt8(1) & 7) / 8);
  enforce(REGISTRY_LIMITS.zstdWindow, window);
  return { header, hasChecksum: (flags & 4) !== 0, window };
}
