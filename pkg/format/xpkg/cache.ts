// The package cache: bytes by key, each with a checksum. Any fault of the folder causes only a cache miss.
import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { messageOf } from '../../util/errors.ts';
import { MIB } from '../../util/limits.ts';
import type { Logger } from '../../util/logger.ts';
import { CacheFolder } from './cache-folder.ts';

export type CacheEvent = 'hit' | 'miss' | 'damaged' | 'evicted' | 'unwritable';

export interface CacheOptions {
  /** The cache's folder. If it is not given or cannot be written, entries are kept in memory, compressed. */
  readonly cacheDir?: string;
  /** 1 GiB unless given. */
  readonly cacheBytes?: number;
  /**
   * Called for each hit, miss or other event of an entry. A package has an entry for every document, and a few more.
   */
  readonly onCache?: (event: CacheEvent) => void;
  readonly log?: Logger;
  readonly now?: () => number;
}

/**
 * Part of every file name. Change it when the meaning of any entry changes, as when documents are checked by other
 * rules.
 */
const FORMAT = 'xfam-2';
const CHECKSUM_BYTES = 32;
const MEMORY_BYTES = 64 * MIB;

export class PackageCache {
  readonly #options: CacheOptions;
  readonly #folder: CacheFolder | undefined;
  readonly #memory = new LRUCache<string, Uint8Array>({
    maxSize: MEMORY_BYTES,
    sizeCalculation: (packed) => packed.length + 300,
  });
  #warned = false;

  constructor(options: CacheOptions) {
    const { cacheDir, cacheBytes = 1024 * MIB, now = Date.now, onCache } = options;
    this.#options = options;
    if (cacheDir)
      this.#folder = new CacheFolder(join(cacheDir, 'entries'), cacheBytes, now, () => onCache?.('evicted'));
  }

  get(key: string): Buffer | undefined {
    const name = fileNameOf(key);
    const packed = this.#memory.get(name);
    const found = packed ? inflateRawSync(packed) : this.#fromFolder(name);
    this.#options.onCache?.(found ? 'hit' : 'miss');
    return found;
  }

  /** Stores an entry in the folder, or in memory if that fails. Never rejects. */
  async put(key: string, value: Buffer | string): Promise<void> {
    const name = fileNameOf(key);
    const bytes = typeof value === 'string' ? Buffer.from(value) : value;
    this.#memory.delete(name);
    // zlib's result is a view of a larger buffer, which the copy allows to be freed.
    if (!(await this.#toFolder(name, bytes)))
      this.#memory.set(name, new Uint8Array(deflateRawSync(bytes, { level: 1 })));
  }

  #fromFolder(name: string): Buffer | undefined {
    const stored = this.#folder?.read(name);
    if (!stored) return undefined;
    const bytes = stored.subarray(CHECKSUM_BYTES);
    if (checksumOf(name, bytes).equals(stored.subarray(0, CHECKSUM_BYTES))) return bytes;
    this.#options.onCache?.('damaged');
    return undefined;
  }

  async #toFolder(name: string, bytes: Buffer): Promise<boolean> {
    if (!this.#folder) return false;
    try {
      await this.#folder.write(name, Buffer.concat([checksumOf(name, bytes), bytes]));
      return true;
    } catch (error) {
      const { log, cacheDir, onCache } = this.#options;
      onCache?.('unwritable');
      const fields = { cacheDir, cause: messageOf(error) };
      if (!this.#warned) log?.warn('The cache folder is full or cannot be written; keeping packages in memory', fields);
      this.#warned = true;
      return false;
    }
  }
}

function fileNameOf(key: string): string {
  return createHash('sha256').update(`${FORMAT} ${key}`).digest('hex');
}

/** A checksum of an entry's file name and bytes, so that a file under the wrong name counts as damaged. */
function checksumOf(name: string, bytes: Buffer): Buffer {
  return createHash('sha256').update(name).update(bytes).digest();
}
