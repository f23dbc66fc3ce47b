// The Runtimes port. It has no queue: the package's loop calls it, and is woken when what it read has changed.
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
import type { Webhooks } from '../../model/lifecycle/render.ts';
import { availabilityOf } from '../../model/runtime/availability.ts';
import { WEBHOOK_PORT } from '../../model/runtime/deployment.ts';
import { predecessorOf, servicesOf, usableSettings } from '../../model/runtime/ownership.ts';
import { podFailureOf } from '../../model/runtime/pods.ts';
import { nextService, serviceHosts } from '../../model/runtime/service.ts';
import {
  hasNothingToRun,
  replicasOf,
  runtimeSettings,
  serviceName,
  type RuntimeSettings,
} from '../../model/runtime/settings.ts';
import { describeStop, stopOf, STOPS, stopsIn, type Stop } from '../../model/runtime/stops.ts';
import type { Context } from '../context.ts';
import type { Readiness, RuntimeInput, Runtimes, Scaling } from '../ports.ts';
import { accountKeeper } from './accounts.ts';
import { Certificates } from './certificates.ts';
import { type Halt, keepDeployment, stopDeployment, trackSpecGenerations } from './deployments.ts';
import { checkStart } from './start-check.ts';

/** An admission policy may refuse a Deployment too, and no watch tells when that changes. */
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
  // A failure here comes up again, and is reported, on the first package that needs a certificate.
  await certificates.ensureAuthority().catch(() => {});
  return new RuntimeKeeper(context, certificates);
}

class RuntimeKeeper implements Runtimes {
  readonly #context: Context;
  readonly #external: boolean;
  readonly #certificates: Certificates;
  /** The API server hands out addresses one by one, and Services that queue there would tie up the connections. */
  readonly #serviceLimit = pLimit(2);
  readonly #keepAccount: ReturnType<typeof accountKeeper>;
  readonly #specGeneration: (deployment: Deployment) => number;

  constructor(context: Context, certificates: Certificates) {
    this.#context = context;
    this.#external = context.cluster.state.environment.externalRuntime ?? false;
    this.#certificates = certificates;
    this.#keepAccount = accountKeeper(context);
    this.#specGeneration = trackSpecGenerations(context.cluster.cacheOf(DEPLOYMENTS));
  }

  checkStart(request: RuntimeInput): ReturnType<Runtimes['checkStart']> {
    return checkStart(this.#context, request);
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

  /** Gives the Service's name. While the settings are unusable, which `run` reports, webhooks stay where they are. */
  async #prepareService(request: RuntimeInput): Promise<string> {
    const { state, revision, provider } = request;
    const settings = this.#external ? runtimeSettings(revision, state) : usableSettings(state, revision, provider);
    // The Service goes on selecting the pods of a predecessor for as long as they answer.
    const isInUse =
      typeof settings !== 'string' && state.get(SERVICES, serviceName(settings)) && predecessorOf(state, revision);
    if (isInUse) return serviceName(settings);
    try {
      if (typeof settings !== 'string') return await this.#keepService(request, settings);
    } catch (error) {
      if (!isRefusal(error)) throw error;
    }
    return servicesOf(state, packageKeyOf(revision))[0]?.metadata.name ?? serviceName({ revision });
  }

  async #keepService({ revision, provider }: RuntimeInput, settings: RuntimeSettings): Promise<string> {
    const name = serviceName(settings);
    if (this.#external || isBeingCollected(revision)) return name;
    const services = this.#context.cluster.cacheOf(SERVICES);
    const keep = () => converge(services, name, (live) => nextService(live, settings, provider));
    await (services.get(name) ? keep() : this.#serviceLimit(keep));
    return name;
  }

  async #deploy(request: RuntimeInput, { suspended, idle = false }: Scaling): Promise<RunResult> {
    const { state, revision, provider } = request;
    const settings = usableSettings(state, revision, provider);
    const isHeldAtZero = suspended !== undefined || idle;
    const wantsPods = !isHeldAtZero && typeof settings !== 'string' && replicasOf(settings) > 0;
    const stop = await this.#stopOf(request, wantsPods);
    const reason = stop ? describeStop(stop) : suspended;
    const readiness =
      typeof settings === 'string'
        ? { ready: false, message: settings }
        : await this.#apply(request, settings, { stopped: stop !== undefined, suspended: isHeldAtZero }, idle);
    if (reason === undefined) return readiness;

    // A halt must hold even where the Deployment could not be rendered.
    for (const { metadata, spec } of state.deploymentsOf(revision)) {
      if (spec?.replicas !== 0)
        await this.#context.cluster.cacheOf(DEPLOYMENTS).patch(metadata.name, { spec: { replicas: 0 } });
    }
    return { ready: false, halted: true, message: `The deployment is scaled to zero. ${reason}` };
  }

  async #apply(request: RuntimeInput, settings: RuntimeSettings, halt: Halt, idle: boolean): Promise<Readiness> {
    const { state } = request;
    try {
      await this.#keepService(request, settings);
      const note = await this.#keepAccount(settings, state);
      const kept = await keepDeployment(this.#context, state, settings, halt);
      if (idle && !('ready' in kept)) return { ready: true, message: note };
      const [failure] = state.podsOf(request.revision).flatMap((pod) => {
        const cause = !isDeleting(pod) && podFailureOf(pod, state);
        return cause ? `pod ${pod.metadata.name} ${cause}` : [];
      });
      const { ready, message } = 'ready' in kept ? kept : availabilityOf(kept, this.#specGeneration(kept), failure);
      return { ready, message: [note, message].filter(Boolean).join(' ') || undefined };
    } catch (error) {
      if (!isRefusal(error)) throw error;
      const message = `The deployment that DeploymentRuntimeConfig ${settings.config.metadata.name} leads to was refused: ${error.message}`;
      return { ready: false, message, retryAfterMs: REFUSAL_RETRY_MS };
    }
  }

  async #removeServices({ state, revision }: RuntimeInput, except?: string): Promise<void> {
    if (this.#external) return;
    for (const service of servicesOf(state, packageKeyOf(revision))) {
      if (service.metadata.name !== except) await remove(this.#context.cluster.cacheOf(SERVICES), service);
    }
  }

  async #stopOf({ state, revision }: RuntimeInput, wantsPods: boolean): Promise<Stop | undefined> {
    const current = () => stopOf(stopsIn(state.get(CONFIG_MAPS, STOPS)), revision, state);
    // `xfam stop` records its stop and then scales down, but the two watches may deliver them in the other order.
    const wouldScaleUp =
      wantsPods && !current() && state.deploymentsOf(revision).some(({ spec }) => spec?.replicas === 0);
    if (wouldScaleUp) await this.#context.cluster.cacheOf(CONFIG_MAPS).refresh(STOPS);
    return current();
  }
}
