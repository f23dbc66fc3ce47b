// Keeps bytes on disk, so that memory stays flat however large a package is, and writes files atomically.
import { randomUUID } from 'node:crypto';
import { createWriteStream, createReadStream } from 'node:fs';
import { mkdir, rename, rm, open, type FileHandle } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';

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

/** A temporary file that holds the content of a build. */
export class Spool {
  readonly #file: FileHandle;
  #end = 0;

  private constructor(file: FileHandle) {
    this.#file = file;
  }

  /**
   * Runs `work` with a new spool. The file is unlinked as soon as it is open, so nothing is left behind even when the
   * process is killed.
   */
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

  /** Appends a stream to the spool, and returns a handle to read it back. Several streams may be appended at once. */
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

/**
 * Writes a file atomically, by way of a hidden temporary file in the folder `drafts`, which must be on the same file
 * system.
 */
export async function writeWhole(
  path: string,
  chunks: AsyncIterable<Uint8Array>,
  drafts = dirname(path),
): Promise<void> {
  const draft = join(drafts, `.draft-${randomUUID()}`);
  await mkdir(dirname(path), { recursive: true });
  try {
    await pipeline(chunks, createWriteStream(draft));
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}
