// The interfaces through which the rest of xfam uses the Kubernetes API.
import type { KubeObject, Resource } from '../../../apis/kubernetes.ts';

export interface RequestOptions {
  /** Ignored for cluster-scoped kinds. A list without one covers all namespaces. */
  readonly namespace?: string;
  readonly signal?: AbortSignal;
}

export interface ListOptions extends RequestOptions {
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  /** Objects per request; 500 unless given. */
  readonly pageSize?: number;
}

export interface WriteOptions extends RequestOptions {
  readonly dryRun?: boolean;
  readonly subresource?: string;
}

export interface DeleteOptions extends RequestOptions {
  readonly dryRun?: boolean;
  /** Background unless given. */
  readonly propagation?: 'Background' | 'Foreground' | 'Orphan';
  readonly preconditions?: { readonly uid?: string; readonly resourceVersion?: string };
}

/** A JSON merge patch. With `metadata.resourceVersion` in it, it fails with 409 if the object has changed. */
export type MergePatch = Readonly<Record<string, unknown>>;

/** An object to send, or its metadata with its JSON where the object is already serialized. */
export type Body<T> = T | { readonly metadata: KubeObject['metadata']; readonly json: string | Buffer };

/** Every call rejects with an ApiError for an answer of 400 or more, after waiting out 429s. */
export interface Objects<T extends KubeObject, Out extends KubeObject = T> {
  /** Undefined when the object, or its kind, does not exist. */
  get(name: string, options?: RequestOptions): Promise<Out | undefined>;
  /** A consistent list, a page at a time, so that memory stays bounded. */
  pages(options?: ListOptions): AsyncIterable<readonly Out[]>;
  list(options?: ListOptions): Promise<Out[]>;
  create(body: Body<T>, options?: WriteOptions): Promise<Out>;
  update(body: Body<T>, options?: WriteOptions): Promise<Out>;
  patch(name: string, patch: MergePatch, options?: WriteOptions): Promise<Out>;
  /** Server-side apply, forced. */
  apply(body: T, options?: WriteOptions & { readonly fieldManager?: string }): Promise<Out>;
  /** Resolves to the object if finalizers keep it from going, and to undefined if it is gone or was gone already. */
  delete(name: string, options?: DeleteOptions): Promise<Out | undefined>;
}

export interface WatchEvent {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: KubeObject;
}

export interface Kube {
  /** The API server's URL, for messages. */
  readonly server: string;
  objects<T extends KubeObject>(resource: Resource<T>): Objects<T>;
  /** The same calls, answered with metadata alone. `apiVersion` and `kind` are those of `resource`. */
  metadata<T extends KubeObject>(resource: Resource<T>): Objects<T, KubeObject>;
  /** The kinds served in one group and version, subresources aside. Empty when there are none. */
  discover(apiVersion: string, options?: RequestOptions): Promise<Resource[]>;
  /** Every served kind in every served version, a group's preferred version first, from one request. */
  discoverAll(options?: RequestOptions): Promise<Resource[]>;
  /** The metadata of one object of a kind, if it has any, and the resourceVersion from which to watch for changes. */
  listOne(resource: Resource, options?: RequestOptions): Promise<{ resourceVersion: string; object?: KubeObject }>;
  /** One watch of a kind's metadata, which takes little memory. Its events end after some minutes, or with the connection. */
  watchMetadata(resource: Resource, resourceVersion: string, options: ListOptions): Promise<AsyncIterable<WatchEvent>>;
  /** The last lines of a container's log. With `previous`, of its run before the last restart. */
  podLog(pod: KubeObject, options: { readonly container: string; readonly previous: boolean }): Promise<string>;
  close(): Promise<void>;
}

/** `before` is undefined for a new object, `after` for one that is gone. */
export type Listener<T> = (after: T | undefined, before: T | undefined) => void;

/**
 * A watched copy of one kind's objects, in one namespace or cluster-scoped. A write through the cache is visible to the
 * next read, and an older watch event never replaces the written object. Listeners are called once for each change.
 */
export interface Cache<T extends KubeObject, Out extends KubeObject = T> extends Pick<
  Objects<T, Out>,
  'create' | 'update' | 'patch' | 'delete'
> {
  get(name: string): Out | undefined;
  list(): Out[];
  /** Adds an index, and returns the function that looks objects up in it. */
  index(keysOf: (object: Out) => readonly string[]): (key: string) => Out[];
  /** Returns the function that ends the subscription. */
  subscribe(listener: Listener<Out>): () => void;
  /** Reads one object from the API server into the cache: for use after a conflict, or before a step with no undo. */
  refresh(name: string): Promise<Out | undefined>;
}

export interface WatchOptions<T> {
  /** Required for a namespaced kind. */
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  /** Keep `metadata.managedFields`, which is dropped otherwise. */
  readonly managedFields?: boolean;
  /** Removes fields from each object before it is cached. A cache with this option is not shared. */
  readonly trim?: (object: T) => T;
  /** Ends the watch before the process does. A cache with this option is not shared. */
  readonly signal?: AbortSignal;
  /**
   * Called with the error when the list or watch fails, and with undefined when it works again. A cache with this
   * option is not shared.
   */
  readonly onFailure?: (failure: unknown) => void;
}

/**
 * Opens caches, and gives callers with the same kind and options the same cache. Each promise resolves once the first
 * list has arrived. The cache of a kind that is not served is empty and sends no request until the kind's CRD appears.
 */
export interface Caches {
  objects<T extends KubeObject>(resource: Resource<T>, options?: WatchOptions<T>): Promise<Cache<T>>;
  /** Keeps only about 2 KB of each object's labels and of its annotations: see `isAbridged`. */
  metadata<T extends KubeObject>(
    resource: Resource<T>,
    options?: WatchOptions<KubeObject>,
  ): Promise<Cache<T, KubeObject>>;
}

/**
 * Brings one key to its desired state. A rejection is logged and retried with backoff, a 409 silently and soon.
 * Resolving with `retryAfterMs` asks for another reconcile although nothing watched has changed.
 */
export type Reconciler = (key: string) => Promise<{ readonly retryAfterMs?: number } | void>;

/**
 * A work queue. It merges repeated keys and never reconciles one key twice at once. A key that is added during its
 * reconcile is reconciled again.
 */
export interface Queue {
  /** With a delay, the earliest pending time for the key wins. */
  add(key: string, delayMs?: number): void;
}

/** Sends Kubernetes Events in the background. Call it for real changes only. */
export interface Recorder {
  normal(object: KubeObject, reason: string, message: string): void;
  warning(object: KubeObject, reason: string, message: string): void;
}

/** The measurements that the Kubernetes client reports. The manager turns them into metrics. */
export interface Telemetry {
  /** `status` is 0 when no answer came. */
  request(method: string, status: number): void;
  listed(resource: string): void;
  /** A watch began or ceased to fail. */
  watchFailing(resource: string, failing: boolean): void;
  queued(queue: string, waiting: number, running: number): void;
  reconciled(queue: string, result: 'success' | 'conflict' | 'error', seconds: number): void;
}

export const NO_TELEMETRY: Telemetry = { request() {}, listed() {}, watchFailing() {}, queued() {}, reconciled() {} };
