// Puts empty providers to sleep and wakes them. It sets and removes the Provider's `asleep` annotation, from which the
// package loop takes the number of pods. It has its own queue, so that no slow upgrade check can delay a wake-up.
import { DEPLOYMENTS } from '../../../apis/builtin.ts';
import { timestamp } from '../../../apis/conditions.ts';
import { crdNameOf } from '../../../apis/crd.ts';
import { isWebhookConfiguration } from '../../../apis/installed.ts';
import { type KubeObject, namesOf } from '../../../apis/kubernetes.ts';
import { annotationOf, ASLEEP, isPaused, SLEEP_AFTER, stateAnnotations } from '../../../apis/metadata.ts';
import { keyOf, type Package, PROVIDERS } from '../../../apis/package.ts';
import { linkedAbortController } from '../../client/kube/timing.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import { readAdmissionRules } from '../../cluster/sleep.ts';
import { currentReplicas, scaleUpSleeper } from '../../model/lifecycle/replicas.ts';
import {
  type AdmissionRule,
  controlledCrds,
  decideSleep,
  kindsNeedingWebhooks,
  type Occupancy,
  sleepAfterMs,
} from '../../model/lifecycle/sleep.ts';
import { isReturning } from '../../model/sharing/marks.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { ExpiringCache } from '../../util/expiring-cache.ts';
import { hashOf } from '../../util/hash.ts';
import { SingleFlight } from '../../util/single-flight.ts';
import { listOf } from '../../util/text.ts';
import type { Context, Queue } from '../context.ts';
import { OccupancyWatch } from './occupancy.ts';

/** The CRDs of an installation or an upgrade change one by one. They are listed once they have been unchanged this long. */
const CRDS_SETTLED_MS = 500;
const RULES_LIFETIME_MS = 3_600_000;
const MARK_AWAKE = { metadata: { annotations: { [ASLEEP]: null } } };

interface Watched {
  /** Changes when one of the provider's CRDs is added, removed or rewritten. */
  readonly crdsHash: string;
  readonly watch: OccupancyWatch;
  readonly life: AbortController;
}

export class SleepController {
  readonly #context: Context;
  readonly #queue: Queue;
  readonly #reads: ReturnType<Context['cluster']['track']>;
  readonly #watched = new Map<string, Watched>();
  readonly #discovery = new SingleFlight<Awaited<ReturnType<Context['kube']['discoverAll']>>>();
  readonly #rules: ExpiringCache<AdmissionRule[] | undefined>;

  /** Starts at once. The packages job must already watch Providers, their revisions and their objects. */
  constructor(context: Context) {
    this.#context = context;
    this.#rules = new ExpiringCache(() => context.now());
    this.#queue = context.queue('sleep', (key) => this.#reconcile(key), { concurrency: 20 });
    this.#reads = context.cluster.track((key) => this.#queue.add(key));
    const enqueue = (pkg: Package | undefined) => pkg && concernsSleep(pkg) && this.#queue.add(keyOf(pkg));
    context.cluster.subscribe([PROVIDERS], (after, before) => {
      // Whoever woke the provider, it stays awake for the whole of its sleep-after time.
      if (after && annotationOf(before, ASLEEP) && !annotationOf(after, ASLEEP))
        this.#watched.get(keyOf(after))?.watch.restartTimer();
      enqueue(after);
    });
    context.cluster.state.list(PROVIDERS).forEach(enqueue);
  }

  /** The names of the Providers that have objects and could not be woken yet. */
  sleepersWithObjects(): string[] {
    return [...this.#watched].flatMap(([key, { watch }]) => {
      const pkg = this.#context.cluster.state.packageOf(key);
      return pkg && annotationOf(pkg, ASLEEP) && watch.occupancy.state === 'occupied' ? pkg.metadata.name : [];
    });
  }

  async #reconcile(key: string): Promise<{ retryAfterMs?: number }> {
    const state = this.#reads.stateFor(key);
    const pkg = state.packageOf(key);
    if (!pkg || !concernsSleep(pkg)) {
      this.#stopWatching(key);
      this.#reads.forget(key);
      return {};
    }
    const obstacle = await this.#whyAwake(pkg, state);
    if (obstacle) this.#stopWatching(key);
    const occupancy = obstacle ? undefined : this.#watchKinds(key, state).occupancy;
    const { asleep, retryAfterMs } = occupancy ? decideSleep(pkg, occupancy, this.#context.now()) : { asleep: false };
    const wasAsleep = annotationOf(pkg, ASLEEP) !== undefined;
    if (wasAsleep && !asleep) await this.#wake(pkg, state, obstacle ?? describeWakeUp(occupancy));
    if (!wasAsleep && asleep && !isPaused(pkg)) await this.#putToSleep(pkg);
    return { retryAfterMs };
  }

  /** Why the provider may not sleep however long its kinds are empty, or undefined if it may. */
  async #whyAwake(pkg: Package, state: ClusterState): Promise<string | undefined> {
    const key = keyOf(pkg);
    if (sleepAfterMs(pkg) === undefined) return `${SLEEP_AFTER} is no longer set to a duration`;
    if (state.managerOf(key) !== 'xfam' || isReturning(pkg) || state.environment.externalRuntime)
      return 'xfam no longer manages its Deployment';
    const revision = state.committedRevision(key);
    if (!revision) return 'it has no active revision';
    const configurations = state.ownedObjects(key).filter(isWebhookConfiguration);
    const rules = await this.#rules.getOrLoad(
      hashGenerations(configurations),
      async () => (configurations.length > 0 ? readAdmissionRules(this.#context.kube, key) : undefined),
      () => RULES_LIFETIME_MS,
    );
    const kinds = kindsNeedingWebhooks(revision, state, rules);
    return kinds?.length === 0 ? undefined : `its webhooks are needed for ${listOf(kinds ?? ['its kinds'], 3)}`;
  }

  /** The watch of the provider's kinds. It starts anew when a CRD has changed, as the served versions may have. */
  #watchKinds(key: string, state: ClusterState): OccupancyWatch {
    const { kube, signal } = this.#context;
    const crds = controlledCrds(key, state);
    const crdsHash = hashGenerations(crds);
    const present = this.#watched.get(key);
    if (present?.crdsHash === crdsHash) return present.watch;
    this.#stopWatching(key);
    const life = linkedAbortController(signal);
    const names = namesOf(crds);
    const watch = new OccupancyWatch({
      kube,
      delayMs: present ? CRDS_SETTLED_MS : 0,
      resources: () => this.#discover(names, life.signal),
      now: () => this.#context.now(),
      onChange: () => this.#queue.add(key),
      signal: life.signal,
    });
    this.#watched.set(key, { crdsHash, watch, life });
    return watch;
  }

  #stopWatching(key: string): void {
    this.#watched.get(key)?.life.abort();
    this.#watched.delete(key);
  }

  /** Where the CRDs' objects are served. Providers that ask at the same time share one discovery request. */
  async #discover(crdNames: readonly string[], signal: AbortSignal) {
    const served = await this.#discovery.run('all', signal, (shared) =>
      this.#context.kube.discoverAll({ signal: shared }),
    );
    const byName = new Map(served.toReversed().map((resource) => [crdNameOf(resource), resource]));
    return crdNames.map((name) => {
      const resource = byName.get(name);
      if (!resource) throw new Error(`${name} is not served`);
      return resource;
    });
  }

  async #putToSleep(pkg: Package): Promise<void> {
    const { cluster, events } = this.#context;
    const annotations = stateAnnotations({ [ASLEEP]: timestamp(this.#context.now()) });
    await patchIfUnchanged(cluster.cacheOf(PROVIDERS), { object: pkg, patch: { metadata: { annotations } } });
    const message = `Its kinds have been empty for ${annotationOf(pkg, SLEEP_AFTER)}, so it has no pod until an object is created.`;
    events.normal(pkg, 'Asleep', message);
  }

  /** Also scales the Deployment up itself, because the package loop may be busy, or may leave a paused revision alone. */
  async #wake(pkg: Package, state: ClusterState, why: string): Promise<void> {
    const { cluster, events } = this.#context;
    const edits = scaleUpSleeper(keyOf(pkg), state);
    await cluster.cacheOf(PROVIDERS).patch(pkg.metadata.name, MARK_AWAKE);
    for (const { object, patch } of edits) await cluster.cacheOf(DEPLOYMENTS).patch(object.metadata.name, patch);
    events.normal(pkg, 'Woken', `Its pod starts, because ${why}.`);
  }
}

/**
 * Marks the sleepers as awake whose Deployment was scaled up while no manager ran, by hand or by `xfam uninstall`. Call it
 * before the package loop starts, which would otherwise stop their pods until their objects have been listed.
 */
export async function markScaledUpSleepersAwake({ cluster }: Context): Promise<void> {
  const { state } = cluster;
  for (const pkg of state.list(PROVIDERS)) {
    if (annotationOf(pkg, ASLEEP) && currentReplicas(state.committedRevision(keyOf(pkg)), state) > 0)
      await cluster.cacheOf(PROVIDERS).patch(pkg.metadata.name, MARK_AWAKE);
  }
}

function concernsSleep(pkg: Package): boolean {
  return (annotationOf(pkg, SLEEP_AFTER) ?? annotationOf(pkg, ASLEEP)) !== undefined;
}

/** Changes when one of the objects is added, removed or recreated, or its spec is changed. */
function hashGenerations(objects: readonly KubeObject[]): string {
  return hashOf(objects.map(({ metadata }) => `${metadata.uid}/${metadata.generation}`).sort());
}

function describeWakeUp(occupancy: Occupancy | undefined): string {
  if (occupancy?.state === 'unreadable') return `its kinds cannot be watched: ${occupancy.message}`;
  return occupancy?.state === 'occupied' ? `${occupancy.crd} has an object` : 'it may no longer sleep';
}
