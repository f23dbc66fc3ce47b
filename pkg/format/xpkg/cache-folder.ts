// The files of the package cache. Each is written under a temporary name and then renamed, so a crash leaves no partial
// file. Reads and writes are synchronous, because the entries are small and the thread pool would cost more CPU than
// the I/O.
import { randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { readdir, rm, stat, utimes } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { codeOf } from '../../util/errors.ts';

/** The names of cache entries and of their temporary files. Other files in the folder are never counted or removed. */
const OWN_FILE = /^[0-9a-f]{64}(\.[0-9a-f-]{36})?$/;
/** A file used this recently may belong to an install that is under way, and is not evicted. */
const IN_USE_MS = 300_000;
const BLOCK = 4096;

interface Entry {
  readonly size: number;
  readonly usedAt: number;
}

export class CacheFolder {
  readonly #path: string;
  readonly #capacity: number;
  readonly #now: () => number;
  readonly #onEviction: () => void;
  /** The least recently used first. */
  readonly #entries = new Map<string, Entry>();
  #size = 0;
  #scanned: Promise<void> | undefined;

  constructor(path: string, capacity: number, now: () => number, onEviction: () => void) {
    this.#path = path;
    this.#capacity = capacity;
    this.#now = now;
    this.#onEviction = onEviction;
  }

  read(name: string): Buffer | undefined {
    const file = join(this.#path, name);
    const bytes = readIfPossible(file);
    if (!bytes) return undefined;
    // The file's modification time records its last use, so that the order of eviction survives a restart.
    const now = this.#now();
    const isStale = now - (this.#entries.get(name)?.usedAt ?? 0) > IN_USE_MS;
    this.#record(name, { size: sizeOnDisk(bytes.length), usedAt: now });
    if (isStale) utimes(file, now / 1000, now / 1000).catch(() => {});
    return bytes;
  }

  /** Rejects when the folder is full or cannot be written. */
  async write(name: string, bytes: Buffer): Promise<void> {
    await (this.#scanned ??= this.#scan());
    const file = join(this.#path, name);
    const temporary = `${file}.${randomUUID()}`;
    this.#record(name, { size: sizeOnDisk(bytes.length), usedAt: this.#now() });
    try {
      await this.#evictDownTo(this.#capacity);
      if (this.#size > this.#capacity) throw new RangeError('all of its space is in use');
      writeCreating(temporary, bytes);
      renameSync(temporary, file);
    } catch (error) {
      this.#record(name, undefined);
      await Promise.all([remove(temporary), remove(file)]);
      // The volume may be smaller than the capacity. Make room for later entries.
      if (codeOf(error) === 'ENOSPC') await this.#evictDownTo(this.#size / 2);
      throw error;
    }
  }

  #record(name: string, entry: Entry | undefined): void {
    this.#size += (entry?.size ?? 0) - (this.#entries.get(name)?.size ?? 0);
    this.#entries.delete(name);
    if (entry) this.#entries.set(name, entry);
  }

  async #evictDownTo(size: number): Promise<void> {
    for (const [name, { usedAt }] of this.#entries) {
      if (this.#size <= size || this.#now() - usedAt < IN_USE_MS) return;
      this.#record(name, undefined);
      this.#onEviction();
      await remove(join(this.#path, name));
    }
  }

  /**
   * Reads the size and last use of the existing files. It runs at the first write, so that a start with a warm cache
   * does not wait for it.
   */
  async #scan(): Promise<void> {
    const names = (await readdir(this.#path).catch(() => [])).filter((name) => OWN_FILE.test(name));
    const found = new Map<string, Entry>();
    for (let start = 0; start < names.length; start += 256) {
      const batch = names.slice(start, start + 256).map(async (name) => {
        const stats = await stat(join(this.#path, name)).catch(() => undefined);
        if (stats) found.set(name, { size: sizeOnDisk(stats.size), usedAt: stats.mtimeMs });
      });
      await Promise.all(batch);
    }
    const entries = [...new Map([...found, ...this.#entries])].sort(([, a], [, b]) => a.usedAt - b.usedAt);
    for (const [name, entry] of entries) this.#record(name, entry);
  }
}

function sizeOnDisk(length: number): number {
  return Math.ceil(length / BLOCK) * BLOCK;
}

function readIfPossible(file: string): Buffer | undefined {
  try {
    return readFileSync(file);
  } catch {
    return undefined;
  }
}

/**
 * Writes a file that only this user can read, as packages may be private. Creates the folder first, since users may
 * delete it at any time.
 */
function writeCreating(file: string, bytes: Buffer): void {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  writeFileSync(file, bytes, { flag: 'wx', mode: 0o600 });
}

function remove(file: string): Promise<void> {
  return rm(file, { force: true, recursive: true }).catch(() => {});
}
