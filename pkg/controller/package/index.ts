// The packages job: wires the package loop to the cluster and to its neighbours.
import pLimit from 'p-limit';
import { settingsFor } from '../../xpkg/image-configs.ts';
import type { PackageSource } from '../../xpkg/source.ts';
import { startActivationRules } from '../activation/index.ts';
import type { Context } from '../context.ts';
import { startDependencies } from '../dependencies/index.ts';
import { startLock } from '../lock/index.ts';
import type { Grants } from '../ports.ts';
import { startRuntimes } from '../runtime/index.ts';
import { Fetches } from './fetches.ts';
import { ClusterInspector } from './inspector.ts';
import { startPolicyStatus } from './policies.ts';
import type { Ports } from './ports.ts';
import { reconcilePackage } from './reconcile.ts';
import { Reservations } from './reservations.ts';
import { Stopwatches } from './stopwatches.ts';
import { watchCluster } from './watched.ts';
import { writerFor } from './writer.ts';

export interface PackagesOptions {
  readonly source: PackageSource;
  /** Undefined when the RBAC is somebody else's job. */
  readonly grants?: Grants;
  readonly externalRuntime: boolean;
  /** How many objects are written side by side. */
  readonly writesAtOnce?: number;
}

export interface Packages {
  /** Call it when a pull secret or a signing key has changed. */
  fetchAgain(): void;
}

/** A turn mostly waits for its place among the writes, which have their own bound. */
const TURNS_AT_ONCE = 200;

export async function startPackages(
  context: Context,
  { source, grants, externalRuntime, writesAtOnce = 10 }: PackagesOptions,
): Promise<Packages> {
  const { kube, gates, events, signal } = context;
  const now = () => context.now();
  // Until every cache is filled, nothing is woken: the first turns are queued at the end.
  let wake = (_key: string): void => {};
  const [watched, dependencies, runtimes, rules] = await Promise.all([
    watchCluster(context, (key) => wake(key)),
    startDependencies(context, source),
    startRuntimes(context, { external: externalRuntime }),
    startActivationRules(context),
    startPolicyStatus(context),
  ]);
  await startLock(context);
  const [writeLimit, reservations] = [pLimit(writesAtOnce), new Reservations()];
  const remember = (key: string) => ({
    fetches: new Fetches({ source, now, signal, wake: () => wake(key) }),
    inspector: new ClusterInspector(context, watched),
    stopwatches: new Stopwatches(now),
    writer: writerFor(kube, watched, writeLimit),
  });
  const memories = new Map<string, ReturnType<typeof remember>>();

  async function takeTurn(key: string) {
    const memory = memories.get(key) ?? remember(key);
    memories.set(key, memory);
    const { fetches, inspector, stopwatches, writer } = memory;
    const view = watched.viewFor(key);
    const settingsOf = (reference: string) => settingsFor(reference, view.imageConfigs());
    const ports: Ports = {
      view,
      writer,
      inspector,
      dependencies,
      runtimes,
      grants,
      rules,
      gates,
      events,
      now,
      settingsOf,
      fetch: (request) => fetches.get(request, settingsOf(request.reference)),
      exclusionOf: view.exclusionOf,
      resourceVersionOf: view.resourceVersionOf,
      reserve: (objectKeys) => reservations.take(key, objectKeys),
      timeIn: (state) => stopwatches.read(state),
    };
    try {
      const { retryAfterMs = Infinity } = await reconcilePackage(key, ports);
      stopwatches.sweep();
      const next = Math.min(retryAfterMs, fetches.sweep() ?? Infinity);
      if (view.packageOf(key) || view.revisionsOf(key).length > 0)
        return next === Infinity ? {} : { retryAfterMs: next };
      memories.delete(key);
      watched.forget(key);
      return {};
    } finally {
      reservations.release(key);
    }
  }

  const queue = context.queue('packages', takeTurn, { concurrency: TURNS_AT_ONCE });
  wake = (key: string) => queue.add(key);
  for (const neighbour of [dependencies, runtimes, rules, grants]) neighbour?.subscribe(wake);
  watched.keys().forEach(wake);
  return {
    fetchAgain() {
      for (const [key, { fetches }] of memories) {
        fetches.expire();
        wake(key);
      }
    },
  };
}
