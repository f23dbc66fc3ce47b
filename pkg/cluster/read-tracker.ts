/** Remembers which keys each reader has read, and wakes it when one of them changes. */
export class ReadTracker {
  readonly #wake: (reader: string) => void;
  /** By reader: the number of its present run, and for each key the number of the last run that read it. */
  readonly #readers = new Map<string, { run: number; readonly lastRunByKey: Map<string, number> }>();
  readonly #readersByKey = new Map<string, Set<string>>();

  constructor(wake: (reader: string) => void) {
    this.#wake = wake;
  }

  /**
   * Starts a new run of `reader`, in which earlier reads wake it no longer. Returns the function that notes a key as
   * read. The keys of the last run stay registered, because most runs read the same keys again.
   */
  renew(reader: string): (key: string) => void {
    const reads = this.#readers.get(reader) ?? { run: 0, lastRunByKey: new Map<string, number>() };
    this.#readers.set(reader, reads);
    reads.lastRunByKey.forEach((run, key) => run < reads.run && this.#unregister(reader, key));
    reads.run++;
    return (key) => {
      if (!reads.lastRunByKey.has(key))
        this.#readersByKey.set(key, (this.#readersByKey.get(key) ?? new Set<string>()).add(reader));
      reads.lastRunByKey.set(key, reads.run);
    };
  }

  forget(reader: string): void {
    for (const key of this.#readers.get(reader)?.lastRunByKey.keys() ?? []) this.#unregister(reader, key);
    this.#readers.delete(reader);
  }

  notify(keys: readonly string[]): void {
    const woken = new Set<string>();
    for (const key of keys) {
      for (const reader of this.#readersByKey.get(key) ?? []) {
        const reads = this.#readers.get(reader);
        if (reads && reads.lastRunByKey.get(key) === reads.run) woken.add(reader);
      }
    }
    for (const reader of woken) this.#wake(reader);
  }

  #unregister(reader: string, key: string): void {
    this.#readers.get(reader)?.lastRunByKey.delete(key);
    const readers = this.#readersByKey.get(key);
    if (readers?.delete(reader) && readers.size === 0) this.#readersByKey.delete(key);
  }
}
