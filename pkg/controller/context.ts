// What every controller is given. `manager/context.ts` builds it.
import type { Caches, Kube, Queue, Reconciler, Recorder } from '../client/kube/api.ts';
import type { ClusterWatch } from '../cluster/watch.ts';
import type { Logger } from '../util/logger.ts';
import type { Gates } from './gates.ts';

export type { Caches, Queue, Reconciler, Recorder, WatchOptions } from '../client/kube/api.ts';

export interface Context {
  /** Refuses every write once `signal` has fired. */
  readonly kube: Kube;
  readonly caches: Caches;
  readonly cluster: ClusterWatch;
  readonly namespace: string;
  /** The manager's own account, whose pull secrets reach every package. */
  readonly serviceAccount: string;
  readonly gates: Gates;
  /** True if another xfam process writes the roles, so that the packages job waits for them. */
  readonly waitForRbac: boolean;
  readonly log: Logger;
  readonly events: Recorder;
  /** Fires when this job must stop: on shutdown, on a lost lease, or because Crossplane came back. */
  readonly signal: AbortSignal;
  now(): Date;
  queue(name: string, reconcile: Reconciler, options?: { readonly concurrency?: number }): Queue;
}
