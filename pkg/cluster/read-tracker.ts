/** Remembers which keys each reader has read, and wakes it when one of them changes. */
export class ReadTracker {
  readonly #wake: (reader: string) => void;
  readonly #keysByReader = new Map<string, Set<string>>();
  readonly #readersByKey = new Map<string, Set<string>>();

  constructor(wake: (reader: string) => void) {
    this.#wake = wake;
  }

  /** Forgets what `reader` has read. Returns the function that notes a key as read. */
  renew(reader: string): (key: string) => void {
    this.forget(reader);
    const keys = new Set<string>();
    this.#keysByReader.set(reader, keys);
    return (key) => {
      if (keys.has(key)) return;
      keys.add(key);
      this.#readersByKey.set(key, (this.#readersByKey.get(key) ?? new Set<string>()).add(reader));
    };
  }

  forget(reader: string): void {
    for (const key of this.#keysByReader.get(reader) ?? []) {
      const readers = this.#readersByKey.get(key);
      if (readers?.delete(reader) && readers.size === 0) this.#readersByKey.delete(key);
    }
    this.#keysByReader.delete(reader);
  }

  notify(keys: readonly string[]): void {
    for (const reader of new Set(keys.flatMap((key) => [...(this.#readersByKey.get(key) ?? [])]))) this.#wake(reader);
  }
}
