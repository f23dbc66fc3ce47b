// The Prometheus metrics. State is read when it is scraped, so that an idle manager does no work for it.
import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import { conditionOf, isConditionTrue } from '../../../apis/conditions.ts';
import { namesOf } from '../../../apis/kubernetes.ts';
import { annotationOf, ASLEEP, labelOf, OWNER_LABEL } from '../../../apis/metadata.ts';
import { type Package, keyOf } from '../../../apis/package.ts';
import { VERSION } from '../../../apis/version.ts';
import type { Telemetry } from '../../client/kube/api.ts';
import { CRD_BUDGET } from '../../format/crd/counts.ts';
import { isTrialRunning, readTrial } from '../../model/runtime/trial.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { GATE_NAMES, GATES, type Gates } from '../gates.ts';
import type { Guard } from '../guard/index.ts';
import type { WatchedSourceOptions } from '../source.ts';
import type { ManagerState } from './manager.ts';

type Sample = readonly [labels: Record<string, string>, value: number | boolean];

const SECONDS = [0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300];

/** A gauge whose samples are computed at each scrape. */
function addSampledGauge(
  registry: Registry,
  name: string,
  help: string,
  labelNames: string[],
  read: () => Sample[],
): void {
  const gauge: Gauge = new Gauge({
    name,
    help,
    labelNames,
    registers: [registry],
    collect() {
      gauge.reset();
      for (const [labels, value] of read()) gauge.set(labels, Number(value));
    },
  });
}

function metricFactories(registry: Registry) {
  const registers = [registry];
  return {
    counter: (name: string, help: string, ...labelNames: string[]) =>
      new Counter({ name, help, labelNames, registers }),
    gauge: (name: string, help: string, ...labelNames: string[]) => new Gauge({ name, help, labelNames, registers }),
    seconds: (name: string, help: string, ...labelNames: string[]) =>
      new Histogram({ name, help, labelNames, registers, buckets: SECONDS }),
  };
}

/**
 * Registers a few process metrics. prom-client's default set samples the event loop a hundred times a second, even when
 * idle.
 */
export function processMetrics(registry: Registry): void {
  const single = (name: string, help: string, read: () => number) =>
    addSampledGauge(registry, name, help, [], () => [[{}, read()]]);
  single('process_start_time_seconds', 'When the process started.', () => Math.round(performance.timeOrigin / 1000));
  single('process_resident_memory_bytes', 'Resident memory.', () => process.memoryUsage.rss());
  single('nodejs_heap_size_used_bytes', 'JavaScript heap in use.', () => process.memoryUsage().heapUsed);
  const cpu: Counter = new Counter({
    name: 'process_cpu_seconds_total',
    help: 'User and system CPU time.',
    registers: [registry],
    collect() {
      const { user, system } = process.cpuUsage();
      cpu.reset();
      cpu.inc((user + system) / 1e6);
    },
  });
}

export function managerMetrics(registry: Registry, gates: Gates, state: () => ManagerState): void {
  addSampledGauge(registry, 'xfam_build_info', "xfam's version.", ['version'], () => [[{ version: VERSION }, 1]]);
  addSampledGauge(registry, 'xfam_feature_enabled', '1 for a feature gate that is on.', ['name', 'stage'], () =>
    GATE_NAMES.map((name) => [{ name, stage: GATES[name].stage }, gates[name]]),
  );
  addSampledGauge(
    registry,
    'xfam_job_active',
    'On the leader: 1 for a job that runs, 0 for one that stands by.',
    ['task'],
    () =>
      [...state().jobs].flatMap(([task, mode]): Sample[] =>
        state().phase === 'starting' ? [] : [[{ task }, mode === 'active']],
      ),
  );
}

export function sleepMetrics(
  registry: Registry,
  state: () => ClusterState | undefined,
  withObjects: () => string[],
): void {
  const sleepers = () => namesOf(state()?.packages.filter((pkg) => annotationOf(pkg, ASLEEP)) ?? []);
  const samples = (names: () => string[]) => () => names().map((name): Sample => [{ name }, 1]);
  addSampledGauge(registry, 'xfam_provider_asleep', '1 for a Provider that sleeps.', ['name'], samples(sleepers));
  const help = '1 for a Provider that has objects and could not be woken yet.';
  addSampledGauge(registry, 'xfam_provider_asleep_with_objects', help, ['name'], samples(withObjects));
}

export function clusterMetrics(
  registry: Registry,
  state: () => ClusterState | undefined,
  functions: () => readonly Package[],
): void {
  const perPackage = (includes: (pkg: Package) => boolean, sample: (pkg: Package) => Sample) => () =>
    (state()?.packages.concat(functions()) ?? []).filter(includes).map((pkg): Sample => {
      const [labels, value] = sample(pkg);
      return [{ kind: pkg.kind, name: pkg.metadata.name, ...labels }, value];
    });
  // Only xfam writes the condition Ready, so a package of Crossplane's would count as not ready for ever.
  const hasReady = (pkg: Package) => state()?.managerOf(keyOf(pkg)) === 'xfam';
  const healthy = perPackage(
    () => true,
    (pkg) => [{}, isConditionTrue(pkg, 'Healthy')],
  );
  const ready = perPackage(hasReady, (pkg) => [
    { reason: conditionOf(pkg, 'Ready')?.reason ?? '' },
    isConditionTrue(pkg, 'Ready'),
  ]);
  addSampledGauge(registry, 'xfam_package_healthy', "A package's Healthy condition.", ['kind', 'name'], healthy);
  addSampledGauge(
    registry,
    'xfam_package_ready',
    "A package's Ready condition, with its reason.",
    ['kind', 'name', 'reason'],
    ready,
  );

  const help = "During a trial: a provider's resources that were Synced before it, are not Synced, and have regressed.";
  addSampledGauge(registry, 'xfam_trial_resources', help, ['name', 'state'], () => {
    const cluster = state();
    return (cluster?.packages ?? []).flatMap((pkg) => {
      const trial = readTrial(cluster?.committedRevision(keyOf(pkg)));
      if (!trial || !isTrialRunning(trial, new Date())) return [];
      const counts = { synced_before: trial.baseline.synced, not_synced: trial.notSynced, regressed: trial.regressed };
      return Object.entries(counts).map(([label, n]): Sample => [{ name: pkg.metadata.name, state: label }, n ?? 0]);
    });
  });

  addSampledGauge(registry, 'xfam_crds', "The cluster's CRDs, by whether a package installed them.", ['origin'], () => {
    const crds = state()?.crds;
    if (!crds) return [];
    const packaged = crds.filter((crd) => labelOf(crd, OWNER_LABEL) !== undefined).length;
    return Object.entries({ package: packaged, other: crds.length - packaged }).map(([origin, n]) => [{ origin }, n]);
  });
  addSampledGauge(registry, 'xfam_crd_budget', 'How many CRDs a control plane serves comfortably.', [], () => [
    [{}, CRD_BUDGET],
  ]);
}

/** Each scrape sends one dry run through the API server, as only that shows a blocked network path or a bad caBundle. */
export function guardMetrics(registry: Registry, guard: Guard): void {
  const gauge: Gauge = new Gauge({
    name: 'xfam_guard_working',
    help: '1 if the API server gets an answer from the deletion guard.',
    registers: [registry],
    collect: async () => gauge.set(Number(await guard.isWorking())),
  });
}

export function kubeMetrics(registry: Registry): Telemetry {
  const { counter, gauge, seconds } = metricFactories(registry);
  const requests = counter(
    'xfam_kube_requests_total',
    'Requests to the API server; code 0 is no answer.',
    'method',
    'code',
  );
  const lists = counter('xfam_watch_lists_total', 'Full lists made to fill or repair a cache.', 'resource');
  const failing = gauge('xfam_watches_failing', 'Watches that cannot be opened now.', 'resource');
  const depth = gauge('xfam_queue_depth', 'Keys that wait for a worker.', 'controller');
  const workers = gauge('xfam_queue_running', 'Keys being reconciled.', 'controller');
  const reconciles = counter('xfam_reconciles_total', 'Reconciles, by result.', 'controller', 'result');
  const durations = seconds('xfam_reconcile_duration_seconds', 'How long a reconcile takes.', 'controller');
  return {
    request: (method, code) => requests.inc({ method, code }),
    listed(resource) {
      lists.inc({ resource });
      failing.inc({ resource }, 0);
    },
    watchFailing: (resource, began) => failing.inc({ resource }, began ? 1 : -1),
    queued(controller, waiting, running) {
      depth.set({ controller }, waiting);
      workers.set({ controller }, running);
    },
    reconciled(controller, result, took) {
      reconciles.inc({ controller, result });
      durations.observe({ controller }, took);
    },
  };
}

export function sourceMetrics(registry: Registry): Pick<WatchedSourceOptions, 'onRequest' | 'onCache'> {
  const { counter, seconds } = metricFactories(registry);
  const requests = counter(
    'xfam_registry_requests_total',
    'Requests to registries; code 0 is no answer.',
    'registry',
    'code',
  );
  const durations = seconds(
    'xfam_registry_request_duration_seconds',
    'How long a registry takes to answer.',
    'registry',
  );
  const events = counter('xfam_cache_events_total', 'What happened in the package cache.', 'event');
  return {
    onRequest({ registry: host, status = 0, seconds: took }) {
      requests.inc({ registry: host, code: status });
      durations.observe({ registry: host }, took);
    },
    onCache: (event) => events.inc({ event }),
  };
}
