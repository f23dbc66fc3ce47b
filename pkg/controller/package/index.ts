// Starts the packages job: connects the package loop to the caches, the solver, the runtimes and the RBAC manager.
import { NAMESPACES } from '../../../apis/builtin.ts';
import { FAMILIES } from '../../../apis/family.ts';
import { INSTALLED_KINDS } from '../../../apis/installed.ts';
import { ANCHOR_NAMESPACE, annotationOf, DIGEST } from '../../../apis/metadata.ts';
import { PACKAGE_RESOURCES, packageKeyOf, REVISION_RESOURCES } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import { PACKAGE_STATE } from '../../cluster/kinds.ts';
import { sharedCompositionReader } from '../../cluster/preflight.ts';
import { readResourceHealth, type ReadResources } from '../../cluster/resource-health.ts';
import type { PackageSource, ImageVerifier } from '../../format/xpkg/content.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';
import { UserError } from '../../util/errors.ts';
import { startActivationRules } from '../activation/index.ts';
import type { Context } from '../context.ts';
import { startDependencies } from '../dependencies/index.ts';
import { startLock } from '../lock/index.ts';
import type { RevisionRoles } from '../ports.ts';
import { startRollouts } from '../rollout/index.ts';
import { startRuntimes } from '../runtime/index.ts';
import { markScaledUpSleepersAwake, SleepController } from '../sleep/index.ts';
import { startReanchoring } from './anchors.ts';
import { CachedChecks } from './checks.ts';
import { Fetches } from './fetches.ts';
import { Admissions, Reservations, StateTimers } from './memory.ts';
import { startPolicyStatus } from './policies.ts';
import type { Ports } from './ports.ts';
import { reconcilePackage } from './reconcile.ts';
import { createWriteLimits, createWriter } from './writer.ts';

export interface PackagesOptions {
  readonly source: PackageSource & ImageVerifier;
  /** Undefined when xfam does not manage RBAC. */
  readonly roles?: RevisionRoles;

  /** How many CRDs and other package objects are written concurrently, over all packages. */
  readonly writesAtOnce?: number;
}

export interface Packages {
  /** Call it when a pull secret or a signing key has changed. */
  fetchAgain(): void;
  /** The names of the Providers that are asleep although they have objects. */
  sleepersWithObjects(): string[];
}

/** Concurrent reconciles. It can be high, because `writesAtOnce` limits the load on the API server. */
const CONCURRENCY = 200;

export async function startPackages(
  context: Context,
  { source, roles, writesAtOnce = 10 }: PackagesOptions,
): Promise<Packages> {
  const { kube, cluster, gates, events, signal } = context;
  const now = () => context.now();
  const memories = new Map<string, ReturnType<typeof newMemory>>();
  const readResources: ReadResources = (revision) => {
    const content = memories.get(packageKeyOf(revision))?.fetches.contentOf(annotationOf(revision, DIGEST));
    const packaged = content?.objects.flatMap(({ crd }) => crd ?? []);
    return readResourceHealth(kube, cluster.state.crdNamesOf(revision), { packaged, signal });
  };
  const [anchor, dependencies, runtimes, rules] = await Promise.all([
    kube.metadata(NAMESPACES).get(ANCHOR_NAMESPACE),
    startDependencies(context, source),
    startRuntimes(context, source, readResources),
    startActivationRules(context),
    startPolicyStatus(context),
    cluster.watch([...PACKAGE_STATE, FAMILIES, ...INSTALLED_KINDS.map(({ resource }) => resource)]),
  ]);
  if (!anchor) throw new UserError(`The namespace ${ANCHOR_NAMESPACE}, which anchors CRDs, does not exist.`);
  cluster.state.index.set(anchor);
  startReanchoring(context);
  await markScaledUpSleepersAwake(context);
  startRollouts(context, readResources);
  await startLock(context);

  const queue = context.queue('packages', reconcile, { concurrency: CONCURRENCY });
  const wake = (key: string) => queue.add(key);
  const reads = cluster.track(wake);
  const [writeLimits, reservations] = [createWriteLimits(writesAtOnce), new Reservations()];
  const admissions = new Admissions(cluster.state);
  const compositions = sharedCompositionReader(kube, cluster.state);
  const newMemory = (key: string) => ({
    fetches: new Fetches({ source, now, signal, wake: () => wake(key) }),
    checks: new CachedChecks(context, compositions),
    timers: new StateTimers(now),
    writer: createWriter(context, writeLimits),
    comparedMetadata: new Map<string, string>(),
  });

  async function reconcile(key: string) {
    const memory = memories.get(key) ?? newMemory(key);
    memories.set(key, memory);
    const { fetches, checks, timers, writer } = memory;
    const state = reads.stateFor(key);
    const ports: Ports = {
      state,
      writer,
      checks,
      comparedMetadata: memory.comparedMetadata,
      dependencies,
      runtimes,
      roles,
      rules,
      gates,
      events,
      now,
      fetch: (request) => fetches.get(request, settingsFor(request.reference, state.imageConfigs)),
      admit: (pkg, size) => admissions.admit(pkg, size),
      reserve: (objectKeys) => reservations.take(key, objectKeys),
      timeIn: (state) => timers.elapsedMs(state),
    };
    try {
      const { retryAfterMs = Infinity } = await reconcilePackage(key, ports);
      timers.sweep();
      const next = Math.min(retryAfterMs, fetches.sweep() ?? Infinity);
      if (state.packageOf(key) || state.revisionsOf(key).length > 0)
        return next === Infinity ? {} : { retryAfterMs: next };
      memories.delete(key);
      reads.forget(key);
      return {};
    } finally {
      reservations.drop(key);
      admissions.drop(key);
    }
  }

  for (const controller of [dependencies, rules]) controller.subscribe(wake);
  cluster.subscribe(PACKAGE_RESOURCES, (after, before) => after && !before && wake(keyOf(after)));
  cluster.subscribe(REVISION_RESOURCES, (after, before) => after && !before && wake(packageKeyOf(after)));
  [...cluster.state.packages.map(keyOf), ...cluster.state.revisions.map(packageKeyOf)].forEach(wake);
  const sleep = new SleepController(context);
  return {
    sleepersWithObjects: () => sleep.sleepersWithObjects(),
    fetchAgain() {
      for (const [key, { fetches }] of memories) {
        fetches.expire();
        wake(key);
      }
    },
  };
}
