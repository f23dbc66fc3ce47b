// Bytes by key, each with a checksum. Whatever goes wrong with the folder, the worst outcome is a miss.
import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { MIB } from '../../util/limits.ts';
import { messageOf } from '../../util/errors.ts';
import type { Logger } from '../../util/logger.ts';
import { CacheFolder } from './cache-folder.ts';

export type CacheEvent = 'hit' | 'miss' | 'damaged' | 'evicted' | 'unwritable';

export interface CacheOptions {
  /** Without one, or when it cannot be written, entries are kept in memory, compressed. */
  readonly cacheDir?: string;
  /** 1 GiB unless given. */
  readonly cacheBytes?: number;
  /** Hears of each entry. A package has one for every document, and a few more. */
  readonly onCache?: (event: CacheEvent) => void;
  readonly log?: Logger;
  readonly now?: () => number;
}

/** Change it along with the meaning of any entry, such as the rules by which documents are checked. */
const FORMAT = 'xfam-1';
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

  /** Never rejects. */
  async put(key: string, value: Buffer | string): Promise<void> {
    const name = fileNameOf(key);
    const bytes = typeof value === 'string' ? Buffer.from(value) : value;
    this.#memory.delete(name);
    // The copy lets go of the larger buffer that zlib's result is a view of.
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
      if (!this.#warned) log?.warn('The cache folder takes no more; keeping packages in memory', fields);
      this.#warned = true;
      return false;
    }
  }
}

function fileNameOf(key: string): string {
  return createHash('sha256').update(`${FORMAT} ${key}`).digest('hex');
}

/** Covers the name too, so that one entry cannot pass for another. */
function checksumOf(name: string, bytes: Buffer): Buffer {
  return createHash('sha256').update(name).update(bytes).digest();
}
