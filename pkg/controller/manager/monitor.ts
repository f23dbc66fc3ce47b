// The manager's health probes and metrics page.
import { Registry } from 'prom-client';
import { FUNCTIONS } from '../../../apis/package.ts';
import type { Telemetry } from '../../client/kube/api.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import type { Context } from '../context.ts';
import type { Gates } from '../gates.ts';
import type { Guard } from '../guard/index.ts';
import type { Packages } from '../package/index.ts';
import type { HttpPage, HttpPages } from './endpoints.ts';
import type { ManagerState } from './manager.ts';
import {
  sleepMetrics,
  clusterMetrics,
  guardMetrics,
  kubeMetrics,
  managerMetrics,
  processMetrics,
  sourceMetrics,
} from './metrics.ts';

export class Monitor {
  readonly telemetry: Telemetry;
  readonly #registry = new Registry();
  readonly sourceHooks = sourceMetrics(this.#registry);
  #packages: Packages | undefined;
  #state: ManagerState = { phase: 'connecting', jobs: new Map() };
  #reachable = true;
  #guard: Guard | undefined;
  #cluster: ClusterState | undefined;

  /** `/healthz` passes whenever the process answers, since a restart would not bring an unreachable API server back. */
  readonly probes: HttpPages = { '/healthz': () => ({ ok: true, text: 'ok\n' }), '/readyz': () => this.#readiness() };

  readonly metrics: HttpPages = {
    '/metrics': async () => ({
      ok: true,
      text: await this.#registry.metrics(),
      contentType: this.#registry.contentType,
    }),
  };

  constructor(gates: Gates) {
    processMetrics(this.#registry);
    managerMetrics(this.#registry, gates, () => this.#state);
    // Only the guard watches Functions.
    clusterMetrics(
      this.#registry,
      () => this.#cluster,
      () => this.#guard?.state.list(FUNCTIONS) ?? [],
    );
    sleepMetrics(
      this.#registry,
      () => this.#cluster,
      () => this.#packages?.sleepersWithObjects() ?? [],
    );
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

  /** Reports on packages and CRDs from the controllers' own caches, until their signal fires. */
  observe({ cluster, signal }: Context, packages?: Packages): void {
    if (signal.aborted) return;
    this.#cluster = cluster.state;
    this.#packages = packages;
    signal.addEventListener('abort', () => (this.#cluster = this.#packages = undefined));
  }

  /** Makes readiness wait for the deletion guard, and adds its metric. */
  observeGuard(guard: Guard): void {
    this.#guard = guard;
    guardMetrics(this.#registry, guard);
  }

  /** A replica that waits for the lease is ready, or a rolling update could never finish. */
  #readiness(): HttpPage {
    const { phase } = this.#state;
    if (!this.#reachable) return { ok: false, text: 'cannot reach the cluster\n' };
    if (this.#guard?.isReady() === false) return { ok: false, text: 'the deletion guard is starting\n' };
    return { ok: phase !== 'connecting' && phase !== 'starting', text: `${phase}\n` };
  }
}
