// The contents of a cache, with no I/O. An object arrives both from the watch and in the answers to xfam's own
// requests, in either order. The higher resourceVersion wins, so an older copy never replaces a newer one.
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { sameJson } from '../../util/hash.ts';
import type { Listener } from './api.ts';

interface Entry<T> {
  /** Undefined in a tombstone, which stays until the watch reports the removal too. */
  readonly object?: T;
  readonly version: bigint;
  /**
   * The UID of the deleted object. The answer to a delete has no resourceVersion, so late watch events are recognised
   * by UID.
   */
  readonly deletedUid?: string;
  /** The sequence number of the answer that this entry came from. Undefined for an entry from the watch or a list. */
  readonly answer?: number;
}

interface Index<T> {
  readonly keysOf: (object: T) => readonly string[];
  readonly buckets: Map<string, Map<string, T>>;
}

type Change<T> = readonly [after: T | undefined, before: T | undefined];

function resourceVersionNumber({ metadata }: KubeObject): bigint {
  return BigInt(metadata.resourceVersion ?? 0);
}

export class Store<T extends KubeObject> {
  readonly #entries = new Map<string, Entry<T>>();
  readonly #indexes: Index<T>[] = [];
  readonly #listeners = new Set<Listener<T>>();
  /** The watch has delivered everything up to this version. */
  #position = 0n;
  #answers = 0;

  get(name: string): T | undefined {
    return this.#entries.get(name)?.object;
  }

  list(): T[] {
    const objects: T[] = [];
    for (const { object } of this.#entries.values()) if (object) objects.push(object);
    return objects;
  }

  index(keysOf: Index<T>['keysOf']): (key: string) => T[] {
    const index: Index<T> = { keysOf, buckets: new Map() };
    this.#indexes.push(index);
    for (const object of this.list()) reindex(index, object.metadata.name, [object, undefined]);
    return (key) => [...(index.buckets.get(key)?.values() ?? [])];
  }

  subscribe(listener: Listener<T>): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /**
   * Call this before sending a list request, and pass the result to the returned function. The list then replaces the
   * store's contents, except for objects that xfam wrote since the call, and except for the objects named in
   * `unreadable`.
   */
  beginList(): (objects: readonly T[], resourceVersion: string, unreadable?: ReadonlySet<string>) => void {
    const answersBefore = this.#answers;
    return (objects, resourceVersion, unreadable) => {
      this.#position = BigInt(resourceVersion);
      const listed = new Map(objects.map((object) => [object.metadata.name, object]));
      const changes: Change<T>[] = [];
      for (const name of new Set([...this.#entries.keys(), ...listed.keys()])) {
        const entry = this.#entries.get(name);
        const object = listed.get(name);
        const recent = (entry?.answer ?? 0) > answersBefore;
        if (entry && recent && (entry.version > this.#position || isTombstoneOf(entry, object))) continue;
        // After etcd is restored, a version may be ahead of the list's, or be used again for other content.
        if (entry && entry.version > this.#position) this.#entries.set(name, { ...entry, version: this.#position });
        if (unreadable?.has(name) || (object && sameJson(entry?.object, object))) continue;
        changes.push(this.#set(name, object && { object, version: resourceVersionNumber(object) }));
      }
      // Listeners read the cache, so they are called only after the whole list is stored.
      for (const change of changes) this.#notify(change);
    };
  }

  /** The highest version that the API server has shown, through the watch or in an answer. */
  newestVersion(): bigint {
    return [...this.#entries.values()].reduce(
      (newest, { version }) => (version > newest ? version : newest),
      this.#position,
    );
  }

  /** Records a bookmark: the watch has delivered every change up to this resourceVersion. */
  advance(resourceVersion: string): void {
    this.#position = BigInt(resourceVersion);
  }

  /** Stores an object from a watch event, unless the store already has a newer copy. */
  watched(object: T): void {
    const { name } = object.metadata;
    const version = (this.#position = resourceVersionNumber(object));
    if (this.isNewer(object)) this.#notify(this.#set(name, { object, version }));
  }

  /** Removes an object after a DELETED event, unless the store has a newer object of that name. */
  watchedRemoval(object: KubeObject): void {
    const { name } = object.metadata;
    this.#position = resourceVersionNumber(object);
    const entry = this.#entries.get(name);
    if (entry && entry.version <= this.#position) this.#notify(this.#set(name, undefined));
  }

  /**
   * Stores the object from the answer to a request, unless the store has a newer copy. `belongs` is false when the
   * object no longer matches the cache's selectors, which removes it.
   */
  answered(object: T, belongs = true): void {
    const { name } = object.metadata;
    const version = resourceVersionNumber(object);
    if (version <= this.#position || !this.isNewer(object) || (!belongs && !this.get(name))) return;
    this.#notify(this.#set(name, { object: belongs ? object : undefined, version, answer: ++this.#answers }));
  }

  /**
   * Removes an object that the API server has reported as gone, and leaves a tombstone so that a late watch event does
   * not bring it back.
   */
  answeredGone({ metadata: { name, uid } }: KubeObject): void {
    const entry = this.#entries.get(name);
    if (!entry?.object || entry.object.metadata.uid !== uid) return;
    this.#notify(this.#set(name, { version: entry.version, deletedUid: uid, answer: ++this.#answers }));
  }

  /** False if the store has this version of the object or a later one, as when a watch reports xfam's own write. */
  isNewer(object: KubeObject): boolean {
    const entry = this.#entries.get(object.metadata.name);
    return !entry || (resourceVersionNumber(object) > entry.version && !isTombstoneOf(entry, object));
  }

  #set(name: string, entry: Entry<T> | undefined): Change<T> {
    const change = [entry?.object, this.get(name)] as const;
    if (entry) this.#entries.set(name, entry);
    else this.#entries.delete(name);
    for (const index of this.#indexes) reindex(index, name, change);
    return change;
  }

  #notify([after, before]: Change<T>): void {
    if (after !== before) for (const listener of this.#listeners) listener(after, before);
  }
}

function isTombstoneOf(entry: Entry<KubeObject>, object: KubeObject | undefined): boolean {
  return entry.deletedUid !== undefined && entry.deletedUid === object?.metadata.uid;
}

function reindex<T>({ keysOf, buckets }: Index<T>, name: string, [after, before]: Change<T>): void {
  for (const key of before ? keysOf(before) : []) {
    const bucket = buckets.get(key);
    if (bucket?.delete(name) && bucket.size === 0) buckets.delete(key);
  }
  if (!after) return;
  for (const key of keysOf(after)) buckets.set(key, (buckets.get(key) ?? new Map<string, T>()).set(name, after));
}
