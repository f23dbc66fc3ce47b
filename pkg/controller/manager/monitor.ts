// What the manager shows of itself: whether it is ready, and its metrics.
import { Registry } from 'prom-client';
import { CRDS } from '../../../apis/builtin.ts';
import { CONFIGURATIONS, PROVIDERS } from '../../../apis/package.ts';
import type { Telemetry } from '../../kube/telemetry.ts';
import type { Context } from '../context.ts';
import type { Gates } from '../gates.ts';
import type { Page, Pages } from './endpoints.ts';
import type { ManagerState } from './manager.ts';
import {
  clusterMetrics,
  kubeMetrics,
  managerMetrics,
  processMetrics,
  sourceMetrics,
  type ClusterView,
} from './metrics.ts';

export class Monitor {
  readonly telemetry: Telemetry;
  readonly #registry = new Registry();
  readonly sourceHooks = sourceMetrics(this.#registry);
  #state: ManagerState = { phase: 'connecting', jobs: new Map() };
  #reachable = true;
  #cluster: ClusterView | undefined;

  /** The process is alive if it answers at all. A restart would not bring an API server back. */
  readonly probes: Pages = { '/healthz': () => ({ ok: true, text: 'ok\n' }), '/readyz': () => this.#readiness() };

  readonly metrics: Pages = {
    '/metrics': async () => ({
      ok: true,
      text: await this.#registry.metrics(),
      contentType: this.#registry.contentType,
    }),
  };

  constructor(gates: Gates) {
    processMetrics(this.#registry);
    managerMetrics(this.#registry, gates, () => this.#state);
    clusterMetrics(this.#registry, () => this.#cluster);
    const counted = kubeMetrics(this.#registry);
    this.telemetry = {
      ...counted,
      request: (method, status) => {
        this.#reachable = status !== 0 && status !== 401;
        counted.request(method, status);
      },
    };
  }

  report(state: ManagerState): void {
    this.#state = state;
  }

  /** Reports on packages and CRDs from the controllers' own caches, for as long as this term lasts. */
  async observe({ caches, signal }: Context): Promise<void> {
    const [providers, configurations, crds] = await Promise.all([
      caches.objects(PROVIDERS),
      caches.objects(CONFIGURATIONS),
      caches.metadata(CRDS),
    ]);
    if (signal.aborted) return;
    this.#cluster = { packages: () => [...providers.list(), ...configurations.list()], crds: () => crds.list() };
    signal.addEventListener('abort', () => (this.#cluster = undefined));
  }

  /** A replica that waits for the lease is ready, or a rolling update could never finish. */
  #readiness(): Page {
    const { phase } = this.#state;
    if (!this.#reachable) return { ok: false, text: 'cannot reach the cluster\n' };
    return { ok: phase !== 'connecting' && phase !== 'starting', text: `${phase}\n` };
  }
}
