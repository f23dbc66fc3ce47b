// Writes reproducible tar archives, and reads archives without extracting them, so that no name in an archive ever
// becomes a path on disk.
import { createReadStream } from 'node:fs';
import { open } from 'node:fs/promises';
import { posix } from 'node:path';
import { pipeline, promises, Readable } from 'node:stream';
import { extract, pack } from 'tar-stream';
import { messageOf, UserError } from '../../util/errors.ts';
import { enforce } from '../../util/limits.ts';
import { ByteReader } from './byte-reader.ts';
import { decompress } from './compression.ts';
import { ContentError, excerpt } from './errors.ts';
import { REGISTRY_LIMITS } from './limits.ts';
import { bytesInFile, type Bytes, type Spool } from './spool.ts';

export interface TarFile {
  readonly name: string;
  readonly content: Bytes;
  readonly mode?: number;
}

export interface TarEntry {
  /** Relative to the root, and never above it. */
  readonly name: string;
  readonly type: string;
  readonly size: number;
  /** For a link: the name of what it points to. */
  readonly target: string;
  /** Where its content starts in the unpacked archive. */
  readonly start: number;
  /** The entry's bytes. They can be read only until the next entry is requested. */
  readonly content: AsyncIterable<Uint8Array>;
}

const BLOCK = 512;

/** Streams a tar archive of `files`, with no timestamps and no owners. */
export function writeTar(files: readonly TarFile[]): AsyncIterable<Uint8Array> {
  const archive = pack();
  async function fill(): Promise<void> {
    for (const { name, content, mode = 0o644 } of files) {
      const entry = archive.entry({ name, size: content.size, mode, mtime: new Date(0) });
      await promises.pipeline(Readable.from(content.open(), { objectMode: false }), entry);
    }
    archive.finalize();
  }
  fill().catch((error: Error) => archive.destroy(error));
  return archive as AsyncIterable<Uint8Array>;
}

/** The entries of an archive that may be compressed. */
export async function* readTar(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<TarEntry> {
  const source = chunks[Symbol.asyncIterator]();
  const entries = extract();
  const unpacked = decompress({ [Symbol.asyncIterator]: () => source });
  pipeline(Readable.from(unpacked, { objectMode: false }), entries, () => {});
  let seen = 0;
  try {
    for await (const entry of entries) {
      enforce(REGISTRY_LIMITS.files, ++seen);
      const { name, type, size, linkname } = entry.header;
      const base = type === 'symlink' && !linkname.startsWith('/') ? posix.dirname(name) : '';
      const target = posix.join('/', base, linkname || '').slice(1);
      const content = entry as AsyncIterable<Uint8Array>;
      yield { name: posix.join('/', name).slice(1), type, size, target, start: entry.offset + BLOCK, content };
      entry.resume();
    }
  } catch (error) {
    if (error instanceof UserError) throw error;
    throw new ContentError(`it is no whole tar archive (${excerpt(messageOf(error))})`);
  } finally {
    source.return?.().catch(() => {});
  }
}

/** Whether the file, once unpacked, starts like a tar archive. */
export async function isTar(path: string): Promise<boolean> {
  const stream = createReadStream(path);
  try {
    return hasTarMagic(await new ByteReader(decompress(stream)).peek(BLOCK));
  } finally {
    stream.destroy();
  }
}

function hasTarMagic(head: Buffer): boolean {
  return head.toString('latin1', 257, 262) === 'ustar';
}

/**
 * The files of a tar archive, by name. A plain archive is read in place, and a compressed one is unpacked into `spool`.
 */
export async function filesOfTar(path: string, spool: Spool): Promise<Map<string, Bytes>> {
  const file = await open(path);
  const { buffer: head } = await file.read(Buffer.alloc(BLOCK)).finally(() => file.close());
  const files = new Map<string, Bytes>();
  const links = new Map<string, string>();
  for await (const { name, type, size, target, start, content } of readTar(createReadStream(path))) {
    if (type === 'symlink' || type === 'link') links.set(name, target);
    if (type !== 'file') continue;
    enforce(REGISTRY_LIMITS.unpacked, size);
    files.set(name, hasTarMagic(head) ? bytesInFile(path, size, start) : await spool.keep(content));
  }
  // `docker save` links a layer that it has written once already.
  for (const [name, target] of links) {
    const linked = files.get(target);
    if (linked) files.set(name, linked);
  }
  return files;
}
