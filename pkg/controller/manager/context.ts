// Builds the `Context` that the controllers share. It lasts for as long as this process runs one set of jobs.
import type { Telemetry } from '../../client/kube/api.ts';
import { createCaches } from '../../client/kube/caches.ts';
import { kubeOver } from '../../client/kube/client.ts';
import { createQueue } from '../../client/kube/queue.ts';
import { createRecorder } from '../../client/kube/recorder.ts';
import { withAbortSignal, type Transport } from '../../client/kube/transport.ts';
import { backingOff } from '../../client/kube/undone-writes.ts';
import { ClusterWatch } from '../../cluster/watch.ts';
import type { ClusterEnvironment } from '../../model/state/cluster-state.ts';
import type { Context } from '../context.ts';

export interface ContextOptions extends Pick<Context, 'namespace' | 'serviceAccount' | 'gates' | 'log' | 'signal'> {
  readonly waitForRbac?: boolean;
  readonly telemetry?: Telemetry;
  readonly environment?: ClusterEnvironment;
  /** An upper bound on every queue's concurrency. */
  readonly maxConcurrency?: number;
}

const DEFAULT_CONCURRENCY = 4;

export function createContext(transport: Transport, options: ContextOptions): Context {
  const { namespace, serviceAccount, gates, log, signal, telemetry, maxConcurrency = Infinity } = options;
  const kube = kubeOver(withAbortSignal(transport, signal));
  const caches = createCaches(backingOff(transport), { signal, log, telemetry });
  return {
    namespace,
    serviceAccount,
    gates,
    waitForRbac: options.waitForRbac ?? false,
    log,
    signal,
    kube,
    caches,
    cluster: new ClusterWatch(caches, namespace, options.environment),
    events: createRecorder(kube, log),
    now: () => new Date(),
    queue: (name, reconcile, { concurrency = DEFAULT_CONCURRENCY } = {}) =>
      createQueue(name, reconcile, { concurrency: Math.min(concurrency, maxConcurrency), signal, log, telemetry }),
  };
}
