// Reconciles a provider's runtime: certificates, Service, ServiceAccount and Deployment. It has no queue of its own.
// The package loop calls it, and runs again when an object that it read changes.
import pLimit from 'p-limit';
import {
  CONFIG_MAPS,
  DEPLOYMENTS,
  PODS,
  SECRETS,
  SERVICE_ACCOUNTS,
  SERVICES,
  type Deployment,
  type Pod,
} from '../../../apis/builtin.ts';
import { FAMILIES } from '../../../apis/family.ts';
import { IMAGE_CONFIGS } from '../../../apis/image-config.ts';
import { controllerOf, isBeingCollected, isDeleting } from '../../../apis/kubernetes.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { PROVIDER_REVISIONS } from '../../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { converge, remove } from '../../client/kube/converge.ts';
import { isRefusal } from '../../client/kube/errors.ts';
import { readResourceHealth, type ReadResources } from '../../cluster/resource-health.ts';
import { readLastLogLine } from '../../cluster/start-check.ts';
import type { ImageVerifier } from '../../format/xpkg/content.ts';
import type { Webhooks } from '../../model/lifecycle/render.ts';
import { judgeAvailability, isAvailable } from '../../model/runtime/availability.ts';
import { WEBHOOK_PORT, nextService, serviceHosts } from '../../model/runtime/deployment.ts';
import {
  changesPodSpec,
  replacesPods,
  wantedDeployment,
  type WantedDeployment,
  type ZeroReplicaReasons,
} from '../../model/runtime/drift.ts';
import { findPredecessorWorkload, listPackageServices, usableSettings } from '../../model/runtime/ownership.ts';
import { describePodFailure, runtimeContainerStatus } from '../../model/runtime/pods.ts';
import type { ResourceBaseline, ResourceHealth } from '../../model/runtime/resource-health.ts';
import {
  hasNothingToRun,
  replicasOf,
  runtimeSettings,
  serviceName,
  type RuntimeSettings,
  deploymentName,
} from '../../model/runtime/settings.ts';
import { describeStop, findStop, STOPS, parseStops, type Stop } from '../../model/runtime/stops.ts';
import { ExpiringCache } from '../../util/expiring-cache.ts';
import type { Context } from '../context.ts';
import type { RuntimeInput, Runtimes, Scaling, Wait, ResourceReading } from '../ports.ts';
import { Certificates } from './certificates.ts';
import { createAccountReconciler, reconcileDeployment, stopDeployment, trackSpecGenerations } from './deployments.ts';
import { Preconditions } from './preconditions.ts';

/** When to retry a refused Deployment. xfam does not watch the admission policies that may have refused it. */
const REFUSAL_RETRY_MS = 60_000;

type RunResult = Awaited<ReturnType<Runtimes['run']>>;

export async function startRuntimes(
  context: Context,
  verifier: ImageVerifier,
  readResources: ReadResources,
): Promise<Runtimes> {
  await context.cluster.watch([
    PROVIDERS,
    PROVIDER_REVISIONS,
    RUNTIME_CONFIGS,
    IMAGE_CONFIGS,
    DEPLOYMENTS,
    PODS,
    SERVICES,
    SERVICE_ACCOUNTS,
    SECRETS,
    CONFIG_MAPS,
  ]);
  const certificates = new Certificates(context);
  // An error here recurs, and is reported, when the first package needs a certificate.
  await certificates.ensureAuthority().catch(() => {});
  return new RuntimeReconciler(context, certificates, new Preconditions(context, verifier, readResources));
}

class RuntimeReconciler implements Runtimes {
  readonly #context: Context;
  readonly #external: boolean;
  readonly #certificates: Certificates;
  readonly #preconditions: Preconditions;
  readonly #readings = new ExpiringCache<ResourceHealth>(() => this.#context.now());
  /** By package: the pod whose crash was last announced in an Event, and its last log line then. */
  readonly #announcedFailures = new Map<string, { readonly uid?: string; readonly line?: string }>();
  /**
   * Limits concurrent Service creates. The API server allocates cluster IPs serially, so more would only hold
   * connections.
   */
  readonly #serviceLimit = pLimit(2);
  readonly #reconcileAccount: ReturnType<typeof createAccountReconciler>;
  readonly #specGeneration: (deployment: Deployment) => number;

  constructor(context: Context, certificates: Certificates, preconditions: Preconditions) {
    this.#preconditions = preconditions;
    this.#context = context;
    this.#external = context.cluster.state.environment.externalRuntime ?? false;
    this.#certificates = certificates;
    this.#reconcileAccount = createAccountReconciler(context);
    this.#specGeneration = trackSpecGenerations(context.cluster.cacheOf(DEPLOYMENTS));
  }

  async checkStart(request: RuntimeInput): Promise<Wait> {
    if (this.#external || hasNothingToRun(request.revision)) return {};
    const { revision, ...unverified } = await this.#preconditions.verifyImages(request);
    return unverified.problem ? unverified : this.#preconditions.checkStart({ ...request, revision });
  }

  async endStartCheck(request: RuntimeInput): Promise<void> {
    // A running revision may be checking a change to its runtime config. `run` deletes that pod.
    if (!request.state.deploymentsOf(request.revision).some(isAvailable)) await this.#deleteStartChecks(request);
  }

  awaitCreates(request: RuntimeInput, maxWaitMs?: number): ReturnType<Runtimes['awaitCreates']> {
    return this.#preconditions.awaitCreates(request, maxWaitMs);
  }

  async readResources(
    { revision }: RuntimeInput,
    baseline: ResourceBaseline,
    intervalMs: number,
  ): Promise<ResourceReading> {
    const { kube, signal } = this.#context;
    const key = `${revision.metadata.uid} ${baseline.takenAt}`;
    const read = () => readResourceHealth(kube, baseline.crds, { baseline, signal });
    // With very many resources, reading takes at most half of the time.
    const health = await this.#readings.getOrLoad(key, read, (_health, tookMs) => Math.max(intervalMs, tookMs));
    return { health, retryAfterMs: this.#readings.msLeft(key) + 1 };
  }

  lastLogLine(pod: Pod): Promise<string | undefined> {
    return readLastLogLine(this.#context.kube, pod);
  }

  async prepare(request: RuntimeInput): Promise<Webhooks | undefined> {
    if (hasNothingToRun(request.revision)) return undefined;
    const { namespace } = this.#context;
    const service = await this.#prepareService(request);
    const caBundle = await this.#certificates.prepare(request, serviceHosts(service, namespace));
    return { service, namespace, port: WEBHOOK_PORT.containerPort, caBundle };
  }

  async prepareAccount({ state, revision, provider }: RuntimeInput): Promise<void> {
    const settings = !this.#external && !hasNothingToRun(revision) && usableSettings(state, revision, provider);
    if (typeof settings !== 'object') return;
    // `run` repeats a write that was refused, and reports the refusal.
    await this.#reconcileAccount(settings, state).catch((error: unknown) => isRefusal(error) || Promise.reject(error));
  }

  async confirm(request: RuntimeInput, { service, caBundle }: Webhooks): Promise<void> {
    await this.#certificates.promote(request.revision, caBundle);
    await this.#removeServices(request, service);
  }

  async run(request: RuntimeInput, scaling: Scaling = {}): Promise<RunResult> {
    const { revision } = request;
    if (hasNothingToRun(revision)) {
      await this.stop(request);
      await this.#removeServices(request);
      return { ready: true };
    }
    if (isBeingCollected(revision)) {
      return { ready: false, message: 'The deployment waits for the garbage collector to finish with this revision.' };
    }
    const result: RunResult = this.#external ? { ready: true } : await this.#deploy(request, scaling);
    return { ...result, retryAfterMs: result.retryAfterMs ?? this.#certificates.nextCheckMs(revision) };
  }

  async stop({ state, revision }: RuntimeInput): Promise<boolean> {
    if (this.#external) return true;
    for (const deployment of state.deploymentsOf(revision))
      await stopDeployment(this.#context.cluster.cacheOf(DEPLOYMENTS), deployment, state.podsOf(revision));
    return state.deploymentsOf(revision).length === 0 && state.podsOf(revision).length === 0;
  }

  /**
   * Writes the webhook Service and returns its name. If the runtime config is unusable, the existing Service is kept.
   */
  async #prepareService(request: RuntimeInput): Promise<string> {
    const { state, revision, provider } = request;
    const settings = this.#external ? runtimeSettings(revision, state) : usableSettings(state, revision, provider);
    // The Service keeps selecting the previous revision's pods for as long as they exist.
    const isInUse =
      typeof settings !== 'string' &&
      state.get(SERVICES, serviceName(settings)) &&
      findPredecessorWorkload(state, revision);
    if (isInUse) return serviceName(settings);
    try {
      if (typeof settings !== 'string') return await this.#reconcileService(request, settings);
    } catch (error) {
      if (!isRefusal(error)) throw error;
    }
    return listPackageServices(state, packageKeyOf(revision))[0]?.metadata.name ?? serviceName({ revision });
  }

  async #reconcileService({ revision, provider }: RuntimeInput, settings: RuntimeSettings): Promise<string> {
    const name = serviceName(settings);
    if (this.#external || isBeingCollected(revision)) return name;
    const services = this.#context.cluster.cacheOf(SERVICES);
    const keep = () => converge(services, name, (live) => nextService(live, settings, provider));
    await (services.get(name) ? keep() : this.#serviceLimit(keep));
    return name;
  }

  /** Applies the runtime's objects, with zero replicas if the provider is stopped, suspended or idle. */
  async #deploy(unverified: RuntimeInput, scaling: Scaling): Promise<RunResult> {
    const { revision, ...verification } = await this.#preconditions.verifyImages(unverified);
    const request = { ...unverified, revision };
    const { state, provider } = request;
    const settings = verification.problem?.message ?? usableSettings(state, revision, provider);
    const isHeldAtZero = scaling.suspended !== undefined || scaling.idle === true;
    const wantsPods = !isHeldAtZero && typeof settings !== 'string' && replicasOf(settings) > 0;
    const stop = await this.#findEmergencyStop(request, wantsPods);
    const reason = stop ? describeStop(stop) : scaling.suspended;
    const zero = { stopped: stop !== undefined, suspended: isHeldAtZero };
    const readiness =
      typeof settings === 'string'
        ? { ready: false, message: settings, ...verification }
        : await this.#applyRuntimeObjects(request, settings, zero, scaling);
    if (reason === undefined) return readiness;

    // A stop or suspension must take effect even if the Deployment could not be rendered.
    for (const { metadata, spec } of state.deploymentsOf(revision)) {
      if (spec?.replicas !== 0)
        await this.#context.cluster.cacheOf(DEPLOYMENTS).patch(metadata.name, { spec: { replicas: 0 } });
    }
    return { ready: false, halted: true, message: `The deployment is scaled to zero. ${reason}` };
  }

  /** Writes the Service, ServiceAccount and Deployment, and reports whether the Deployment is available. */
  async #applyRuntimeObjects(
    request: RuntimeInput,
    settings: RuntimeSettings,
    zero: ZeroReplicaReasons,
    { idle, missingPermissions }: Scaling,
  ): Promise<RunResult> {
    const { state } = request;
    try {
      const live = state.get(DEPLOYMENTS, deploymentName(settings));
      const wanted = wantedDeployment(live, settings, this.#context.namespace, zero);
      await this.#reconcileService(request, settings);
      const note = await this.#reconcileAccount(settings, state);
      const wait = await this.#holdRestart(request, wanted, missingPermissions);
      if (wait.problem) return { ready: false, message: wait.problem.message, ...wait };
      await this.#deleteStartChecks(request);

      const kept = await reconcileDeployment(this.#context, state, wanted);
      if (idle && !('ready' in kept)) return { ready: true, message: note };
      const failure = await this.#reportPodFailure(request);
      const { ready, message } = 'ready' in kept ? kept : judgeAvailability(kept, this.#specGeneration(kept), failure);
      return { ready, message: [note, message].filter(Boolean).join(' ') || undefined };
    } catch (error) {
      if (!isRefusal(error)) throw error;
      const message = `The deployment that DeploymentRuntimeConfig ${settings.config.metadata.name} leads to was refused: ${error.message}`;
      return { ready: false, message, retryAfterMs: REFUSAL_RETRY_MS };
    }
  }

  /** Why the revision's available pod must not be replaced yet by one with a changed template, if it must not. */
  async #holdRestart(request: RuntimeInput, wanted: WantedDeployment, missingPermissions?: Problem): Promise<Wait> {
    const running = request.state.deploymentsOf(request.revision).find(isAvailable);
    if (!running || wanted.deployment.spec?.replicas === 0 || !replacesPods(running, wanted)) return {};
    if (changesPodSpec(running, wanted)) {
      const wait = missingPermissions ? { problem: missingPermissions } : await this.#preconditions.checkStart(request);
      if (wait.problem) return wait;
    }
    const { problem, retryAfterMs } = await this.#preconditions.awaitCreates(request);
    return { problem, retryAfterMs };
  }

  /** Describes a pod of the revision that cannot run. The first time that a pod crashes, sends an Event and logs it. */
  async #reportPodFailure({ state, provider, revision }: RuntimeInput): Promise<string | undefined> {
    const hasSecret = (name: string) => state.get(SECRETS, name) !== undefined;
    const pod = state.podsOf(revision).find((one) => !isDeleting(one) && describePodFailure(one, hasSecret));
    if (!pod) return undefined;
    const failure = `pod ${pod.metadata.name} ${describePodFailure(pod, hasSecret)}`;
    const key = packageKeyOf(revision);
    if (!provider || !runtimeContainerStatus(pod)?.restartCount) return failure;
    const { uid } = pod.metadata;
    const announced = this.#announcedFailures.get(key);
    const isNew = announced?.uid !== uid;
    const line = isNew ? await this.lastLogLine(pod) : announced?.line;
    const cause = line ? `${failure}, after it logged "${line}"` : failure;
    if (isNew) {
      this.#announcedFailures.set(key, { uid, line });
      this.#context.events.warning(provider, 'RuntimeCrashing', `The ${cause}.`);
      this.#context.log.warn('A provider is crashing', { package: key, cause: `The ${cause}.` });
    }
    return cause;
  }

  /** A ProviderFamily that is going back to this revision deletes its own check pods, once it has read their results. */
  async #deleteStartChecks({ state, revision }: RuntimeInput): Promise<void> {
    const pods = state.startCheckPodsOf(revision).filter((pod) => controllerOf(pod)?.kind !== FAMILIES.kind);
    for (const pod of pods) await remove(this.#context.cluster.cacheOf(PODS), pod);
  }

  async #removeServices({ state, revision }: RuntimeInput, except?: string): Promise<void> {
    if (this.#external) return;
    for (const service of listPackageServices(state, packageKeyOf(revision))) {
      if (service.metadata.name !== except) await remove(this.#context.cluster.cacheOf(SERVICES), service);
    }
  }

  /**
   * The emergency stop that applies to the revision. Before a scale-up, the stops are read afresh from the API server.
   */
  async #findEmergencyStop({ state, revision }: RuntimeInput, wantsPods: boolean): Promise<Stop | undefined> {
    const current = () => findStop(parseStops(state.get(CONFIG_MAPS, STOPS)), revision, state);
    // `xfam stop` records its stop and then scales down, but the two watches may deliver them in the other order.
    const wouldScaleUp =
      wantsPods && !current() && state.deploymentsOf(revision).some(({ spec }) => spec?.replicas === 0);
    if (wouldScaleUp) await this.#context.cluster.cacheOf(CONFIG_MAPS).refresh(STOPS);
    return current();
  }
}
