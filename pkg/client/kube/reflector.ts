// Keeps a store equal to the cluster: lists once, then watches, and lists again only when the watch cannot be resumed.
// After etcd is restored from a backup, a watch from a resourceVersion that etcd has not reached is accepted and
// delivers nothing. A restore takes every API server down, so the reflector lists again after an outage, and checks the
// current resourceVersion after an interrupted watch.
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { messageOf } from '../../util/errors.ts';
import type { Logger } from '../../util/logger.ts';
import type { ListOptions, Telemetry } from './api.ts';
import { hasStatus, UnreachableError } from './errors.ts';
import type { Store } from './store.ts';
import { backoff, sleep } from './timing.ts';
import type { Transport } from './transport.ts';
import { openWatch } from './watch.ts';
import { listEach, listPage, qualifiedName, typed, type ResourceView } from './wire.ts';

/** The CRD of a kind, as far as a reflector needs it. */
export interface Definition {
  exists(): boolean;
  /** Resolves at the CRD's next change, or when the reflector is stopped. */
  changed(): Promise<void>;
}

export interface ReflectorOptions<T extends KubeObject> {
  readonly transport: Transport;
  readonly view: ResourceView;
  readonly scope: ListOptions & { readonly signal: AbortSignal; readonly silenceMs?: number };
  readonly store: Store<T>;
  /** Throws for an object that cannot be read. */
  readonly read: (raw: KubeObject) => T;
  readonly definition: () => Promise<Definition>;
  /** Called without an argument when the store is current, and with the error when the list or watch fails. */
  readonly report: (failure?: unknown) => void;
  readonly log: Logger;
  readonly telemetry: Telemetry;
}

/**
 * How often a 404 is retried while the kind's CRD exists. A new CRD is served within moments, or after five seconds
 * with several API servers.
 */
const TRIES_WHILE_DEFINED = 8;
/** A watch that ends sooner than this is not reopened at once. */
const SHORT_WATCH_MS = 1000;
const LONGEST_RETRY_MS = 5000;
/** Each watch asks the API server for a timeout between this and twice this. */
const WATCH_SECONDS = 300;
const TIMEOUT_TOLERANCE_MS = 5000;

export class Reflector<T extends KubeObject> {
  readonly #options: ReflectorOptions<T>;
  readonly #name: string;
  /** Where the next watch starts. Undefined when a list is due. */
  #resourceVersion: string | undefined;
  /** Whether the last watch ended otherwise than at its timeout. */
  #interrupted = false;
  #retries = 0;
  #notFound = 0;
  #failure: string | undefined;

  constructor(options: ReflectorOptions<T>) {
    this.#options = options;
    this.#name = qualifiedName(options.view.resource);
  }

  /** Resolves when the scope's signal fires. */
  async run(): Promise<void> {
    const { signal } = this.#options.scope;
    while (!signal.aborted) {
      const began = performance.now();
      try {
        await this.#listAndWatch();
      } catch (error) {
        if (signal.aborted) break;
        if (hasStatus(error, 410) || isVersionTooLarge(error)) this.#resourceVersion = undefined;
        else this.#failed(error);
        if (error instanceof UnreachableError) this.#resourceVersion = undefined;
      }
      const lasted = this.#failure === undefined && performance.now() - began > SHORT_WATCH_MS;
      this.#retries = lasted ? 0 : this.#retries + 1;
      if (!lasted) await sleep(Math.min(backoff(this.#retries, 50), LONGEST_RETRY_MS), signal);
    }
    if (this.#failure !== undefined) this.#options.telemetry.watchFailing(this.#name, false);
  }

  async #listAndWatch(): Promise<void> {
    try {
      if (this.#resourceVersion && this.#interrupted && (await this.#isServerBehindStore()))
        this.#resourceVersion = undefined;
      this.#resourceVersion ??= await this.#list();
      await this.#watch(this.#resourceVersion);
    } catch (error) {
      if (!hasStatus(error, 404) || this.#name.startsWith('customresourcedefinitions.')) throw error;
      this.#resourceVersion = undefined;
      await this.#awaitDefinition();
    }
  }

  async #isServerBehindStore(): Promise<boolean> {
    const { transport, view, scope, store, log } = this.#options;
    const seen = store.newestVersion();
    const page = await listPage(transport, { ...view, metadataOnly: true }, { ...scope, pageSize: 1 });
    if (BigInt(page.metadata.resourceVersion) >= seen) return false;
    log.warn('Resource versions went backwards, as after a restore of etcd; listing again', { resource: this.#name });
    return true;
  }

  async #list(): Promise<string> {
    const { transport, view, scope, store, telemetry, report } = this.#options;
    const replace = store.beginList();
    const objects: T[] = [];
    const unreadable = new Set<string>();
    const resourceVersion = await listEach(transport, view, scope, (raw) => {
      const object = this.#read(raw);
      if (object) objects.push(object);
      else unreadable.add(raw.metadata.name);
    });
    replace(objects, resourceVersion, unreadable);
    this.#notFound = 0;
    telemetry.listed(this.#name);
    report();
    return resourceVersion;
  }

  async #watch(from: string): Promise<void> {
    const { transport, view, scope, store } = this.#options;
    const timeoutSeconds = Math.round(WATCH_SECONDS * (1 + Math.random()));
    const due = Date.now() + 1000 * timeoutSeconds;
    this.#interrupted = true;
    const events = await openWatch(transport, view, from, { ...scope, timeoutSeconds });
    this.#recovered();
    for await (const { type, object: raw } of events) {
      const object = (type === 'ADDED' || type === 'MODIFIED') && store.isNewer(raw) ? this.#read(raw) : undefined;
      this.#resourceVersion = raw.metadata.resourceVersion ?? from;
      if (object) store.watched(object);
      else if (type === 'DELETED') store.watchedRemoval(raw);
      else store.advance(this.#resourceVersion);
    }
    this.#interrupted = Math.abs(Date.now() - due) > TIMEOUT_TOLERANCE_MS;
  }

  /**
   * Parses an object. For one that cannot be parsed, the store keeps the last valid copy, because removing the object
   * would look like its deletion.
   */
  #read(raw: KubeObject): T | undefined {
    const { read, view, log } = this.#options;
    try {
      return read(typed(view, raw));
    } catch (error) {
      log.warn('Skipping an object', { resource: this.#name, error: messageOf(error) });
      return undefined;
    }
  }

  /**
   * Handles a 404 for the kind. Once the CRD is known to be absent or unserved, empties the store and sends nothing
   * until the CRD changes.
   */
  async #awaitDefinition(): Promise<void> {
    const { store, report } = this.#options;
    const definition = await this.#options.definition();
    if (definition.exists() && ++this.#notFound < TRIES_WHILE_DEFINED) return;
    store.beginList()([], '0');
    this.#recovered();
    report();
    await definition.changed();
    this.#notFound = this.#retries = 0;
  }

  #failed(error: unknown): void {
    const { log, telemetry, report } = this.#options;
    const message = messageOf(error);
    if (this.#failure === undefined) telemetry.watchFailing(this.#name, true);
    if (this.#failure !== message) log.warn('Cannot watch; trying again', { resource: this.#name, error: message });
    this.#failure = message;
    report(error);
  }

  #recovered(): void {
    if (this.#failure === undefined) return;
    const { log, telemetry, report } = this.#options;
    this.#failure = undefined;
    telemetry.watchFailing(this.#name, false);
    log.info('Watching again', { resource: this.#name });
    report();
  }
}

/** Whether the API server has not reached the requested resourceVersion, as after etcd was restored from a backup. */
function isVersionTooLarge(error: unknown): boolean {
  return hasStatus(error, 504) && /too large resource version/i.test(error.message);
}
