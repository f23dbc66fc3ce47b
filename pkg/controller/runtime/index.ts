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
} from '../../../apis/builtin.ts';
import { IMAGE_CONFIGS } from '../../../apis/image-config.ts';
import { isBeingCollected, isDeleting } from '../../../apis/kubernetes.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { converge, remove } from '../../client/kube/converge.ts';
import { isRefusal } from '../../client/kube/errors.ts';
import { checkStart } from '../../cluster/start-check.ts';
import type { Webhooks } from '../../model/lifecycle/render.ts';
import { judgeAvailability } from '../../model/runtime/availability.ts';
import { WEBHOOK_PORT } from '../../model/runtime/deployment.ts';
import { findPredecessorWorkload, listPackageServices, usableSettings } from '../../model/runtime/ownership.ts';
import { describePodFailure } from '../../model/runtime/pods.ts';
import { nextService, serviceHosts } from '../../model/runtime/service.ts';
import {
  hasNothingToRun,
  replicasOf,
  runtimeSettings,
  serviceName,
  type RuntimeSettings,
} from '../../model/runtime/settings.ts';
import { describeStop, findStop, STOPS, parseStops, type Stop } from '../../model/runtime/stops.ts';
import type { Context } from '../context.ts';
import type { Readiness, RuntimeInput, Runtimes, Scaling } from '../ports.ts';
import { Certificates } from './certificates.ts';
import {
  createAccountReconciler,
  type ZeroReplicaReasons,
  reconcileDeployment,
  stopDeployment,
  trackSpecGenerations,
} from './deployments.ts';

/** When to retry a refused Deployment. xfam does not watch the admission policies that may have refused it. */
const REFUSAL_RETRY_MS = 60_000;

type RunResult = Awaited<ReturnType<Runtimes['run']>>;

export async function startRuntimes(context: Context): Promise<Runtimes> {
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
  return new RuntimeReconciler(context, certificates);
}

class RuntimeReconciler implements Runtimes {
  readonly #context: Context;
  readonly #external: boolean;
  readonly #certificates: Certificates;
  /**
   * Limits concurrent Service creates. The API server allocates cluster IPs serially, so more would only hold
   * connections.
   */
  readonly #serviceLimit = pLimit(2);
  readonly #reconcileAccount: ReturnType<typeof createAccountReconciler>;
  readonly #specGeneration: (deployment: Deployment) => number;

  constructor(context: Context, certificates: Certificates) {
    this.#context = context;
    this.#external = context.cluster.state.environment.externalRuntime ?? false;
    this.#certificates = certificates;
    this.#reconcileAccount = createAccountReconciler(context);
    this.#specGeneration = trackSpecGenerations(context.cluster.cacheOf(DEPLOYMENTS));
  }

  async checkStart({ state, provider, revision }: RuntimeInput): ReturnType<Runtimes['checkStart']> {
    const context = this.#context;
    if (!context.gates.StartCheck || !provider) return undefined;
    // Reading the pods through `state` wakes the package when they change.
    state.startChecksOf(revision);
    const { problem, skipped, retryAfterMs } = await checkStart(
      context,
      { pkg: provider, revision },
      state,
      context.now(),
    );
    if (skipped)
      context.events.warning(provider, 'StartCheckSkipped', `${revision.spec.image} was not tried: ${skipped}`);
    return { problem, msLeft: retryAfterMs };
  }

  async endStartCheck({ state, revision }: RuntimeInput): Promise<void> {
    for (const pod of state.startChecksOf(revision)) await remove(this.#context.cluster.cacheOf(PODS), pod);
  }

  async prepare(request: RuntimeInput): Promise<Webhooks | undefined> {
    if (hasNothingToRun(request.revision)) return undefined;
    const { namespace } = this.#context;
    const service = await this.#prepareService(request);
    const caBundle = await this.#certificates.prepare(request, serviceHosts(service, namespace));
    return { service, namespace, port: WEBHOOK_PORT.containerPort, caBundle };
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
    const result = this.#external ? { ready: true } : await this.#deploy(request, scaling);
    return { retryAfterMs: this.#certificates.nextCheckMs(revision), ...result };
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
  async #deploy(request: RuntimeInput, { suspended, idle = false }: Scaling): Promise<RunResult> {
    const { state, revision, provider } = request;
    const settings = usableSettings(state, revision, provider);
    const isHeldAtZero = suspended !== undefined || idle;
    const wantsPods = !isHeldAtZero && typeof settings !== 'string' && replicasOf(settings) > 0;
    const stop = await this.#findEmergencyStop(request, wantsPods);
    const reason = stop ? describeStop(stop) : suspended;
    const readiness =
      typeof settings === 'string'
        ? { ready: false, message: settings }
        : await this.#applyRuntimeObjects(
            request,
            settings,
            { stopped: stop !== undefined, suspended: isHeldAtZero },
            idle,
          );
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
    idle: boolean,
  ): Promise<Readiness> {
    const { state } = request;
    try {
      await this.#reconcileService(request, settings);
      const note = await this.#reconcileAccount(settings, state);
      const kept = await reconcileDeployment(this.#context, state, settings, zero);
      if (idle && !('ready' in kept)) return { ready: true, message: note };
      const [failure] = state.podsOf(request.revision).flatMap((pod) => {
        const cause = !isDeleting(pod) && describePodFailure(pod, (name) => state.get(SECRETS, name) !== undefined);
        return cause ? `pod ${pod.metadata.name} ${cause}` : [];
      });
      const { ready, message } = 'ready' in kept ? kept : judgeAvailability(kept, this.#specGeneration(kept), failure);
      return { ready, message: [note, message].filter(Boolean).join(' ') || undefined };
    } catch (error) {
      if (!isRefusal(error)) throw error;
      const message = `The deployment that DeploymentRuntimeConfig ${settings.config.metadata.name} leads to was refused: ${error.message}`;
      return { ready: false, message, retryAfterMs: REFUSAL_RETRY_MS };
    }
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
