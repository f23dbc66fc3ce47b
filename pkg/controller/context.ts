// What every controller is given. `cmd/run.ts` builds it.
import type { KubeObject, Resource } from '../../apis/kubernetes.ts';
import type { Cache, Kube } from '../kube/api.ts';
import type { Logger } from '../util/logger.ts';
import type { Gates } from './gates.ts';

export interface WatchOptions<T> {
  /** Required for a namespaced kind. */
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  /** Keep `metadata.managedFields`, which is dropped otherwise. */
  readonly managedFields?: boolean;
  /** Drops what no reader needs, before an object is cached. A cache with this is not shared. */
  readonly trim?: (object: T) => T;
}

/**
 * Caches, shared by all who ask for the same thing. Each promise resolves once its cache is filled. A kind that is
 * not served gives an empty cache, which fills when its CRD appears and sends nothing meanwhile.
 */
export interface Caches {
  objects<T extends KubeObject>(resource: Resource<T>, options?: WatchOptions<T>): Promise<Cache<T>>;
  metadata<T extends KubeObject>(
    resource: Resource<T>,
    options?: WatchOptions<KubeObject>,
  ): Promise<Cache<T, KubeObject>>;
}

/**
 * Brings one key to its desired state. A rejection is logged and retried with backoff, a 409 silently and soon.
 * Resolving with `retryAfterMs` asks for another turn although nothing watched has changed.
 */
export type Reconciler = (key: string) => Promise<{ readonly retryAfterMs?: number } | void>;

/** Merges repeats, and never runs one key twice at once. A key added while it runs, runs again. */
export interface Queue {
  /** With a delay, the earliest pending time for the key wins. */
  add(key: string, delayMs?: number): void;
}

/** Sends Kubernetes Events in the background. Call it for real changes only. */
export interface Recorder {
  normal(object: KubeObject, reason: string, message: string): void;
  warning(object: KubeObject, reason: string, message: string): void;
}

export interface Context {
  /** Refuses every write once `signal` has fired. */
  readonly kube: Kube;
  readonly caches: Caches;
  readonly namespace: string;
  /** The manager's own account, whose pull secrets reach every package. */
  readonly serviceAccount: string;
  readonly gates: Gates;
  readonly log: Logger;
  readonly events: Recorder;
  /** Fires when this job must stop: on shutdown, on a lost lease, or because Crossplane came back. */
  readonly signal: AbortSignal;
  now(): Date;
  queue(name: string, reconcile: Reconciler, options?: { readonly concurrency?: number }): Queue;
}
