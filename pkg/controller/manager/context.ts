// Builds what the controllers are given, for one term of office.
import { createCaches } from '../../kube/caches.ts';
import { kubeOver } from '../../kube/client.ts';
import { createQueue } from '../../kube/queue.ts';
import { createRecorder } from '../../kube/recorder.ts';
import type { Telemetry } from '../../kube/telemetry.ts';
import { fenced, type Transport } from '../../kube/transport.ts';
import type { Context } from '../context.ts';

export interface ContextOptions extends Pick<Context, 'namespace' | 'serviceAccount' | 'gates' | 'log' | 'signal'> {
  readonly telemetry?: Telemetry;
  /** An upper bound on every queue's concurrency. */
  readonly maxConcurrency?: number;
}

const DEFAULT_CONCURRENCY = 4;

export function createContext(transport: Transport, options: ContextOptions): Context {
  const { namespace, serviceAccount, gates, log, signal, telemetry, maxConcurrency = Infinity } = options;
  const kube = kubeOver(fenced(transport, signal));
  return {
    namespace,
    serviceAccount,
    gates,
    log,
    signal,
    kube,
    caches: createCaches(transport, { signal, log, telemetry }),
    events: createRecorder(kube, log),
    now: () => new Date(),
    queue: (name, reconcile, { concurrency = DEFAULT_CONCURRENCY } = {}) =>
      createQueue(name, reconcile, { concurrency: Math.min(concurrency, maxConcurrency), signal, log, telemetry }),
  };
}
