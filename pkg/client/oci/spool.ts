// Keeps bytes on disk, so that memory stays flat however large a package is.
import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { open, rm, type FileHandle } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Content that can be read any number of times. */
export interface Bytes {
  readonly size: number;
  open(): AsyncIterable<Uint8Array>;
}

const CHUNK = 256 * 1024;

export function bytesOf(content: Uint8Array | string): Bytes {
  const buffer = Buffer.from(content);
  return {
    size: buffer.length,
    async *open() {
      yield buffer;
    },
  };
}

export function bytesInFile(path: string, size: number, start = 0): Bytes {
  if (size === 0) return bytesOf('');
  return { size, open: () => createReadStream(path, { start, end: start + size - 1, highWaterMark: CHUNK }) };
}

export function joinBytes(parts: readonly Bytes[]): Bytes {
  return {
    size: parts.reduce((sum, { size }) => sum + size, 0),
    async *open() {
      for (const part of parts) yield* part.open();
    },
  };
}

export class Spool {
  readonly #file: FileHandle;
  #end = 0;

  private constructor(file: FileHandle) {
    this.#file = file;
  }

  /** The file loses its name at once, so nothing is left behind even when the process is killed. */
  static async during<T>(work: (spool: Spool) => Promise<T>): Promise<T> {
    const path = join(tmpdir(), `xfam-${randomUUID()}`);
    const file = await open(path, 'wx+', 0o600);
    try {
      await rm(path);
      return await work(new Spool(file));
    } finally {
      await file.close();
    }
  }

  /** Several streams may be written at once. */
  async keep(chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<Bytes> {
    const parts: Bytes[] = [];
    for await (const chunk of chunks) {
      const [start, size] = [this.#end, chunk.length];
      this.#end += size;
      for (let done = 0; done < size;) {
        done += (await this.#file.write(chunk, done, size - done, start + done)).bytesWritten;
      }
      parts.push(this.#range(start, size));
    }
    return joinBytes(parts);
  }

  #range(position: number, size: number): Bytes {
    const file = this.#file;
    return {
      size,
      async *open() {
        const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(size), { position });
        yield buffer.subarray(0, bytesRead);
      },
    };
  }
}
