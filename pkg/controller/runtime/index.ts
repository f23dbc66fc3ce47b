// The Runtimes port. It has no queue: it wakes the package concerned, whose loop then calls it.
import pLimit from 'p-limit';
import { packageNameOf, type ProviderRevision } from '../../../apis/revision.ts';
import { converge, remove } from '../../kube/converge.ts';
import { hasStatus, type ApiError } from '../../kube/errors.ts';
import { WEBHOOK_PORT } from '../../runtime/deployment.ts';
import { isBeingCollected } from '../../runtime/metadata.ts';
import { nextService, serviceHosts } from '../../runtime/service.ts';
import { hasNothingToRun, replicasOf, serviceName, type RuntimeSettings } from '../../runtime/settings.ts';
import { describeStop, stopOf, STOPS, stopsIn, type Stop } from '../../runtime/stops.ts';
import { hashOf } from '../../util/hash.ts';
import type { Context } from '../context.ts';
import type { Readiness, Runtimes, RuntimeSubject, WebhookTarget } from '../ports.ts';
import { accountKeeper } from './accounts.ts';
import { Certificates } from './certificates.ts';
import { nameClash, servicesOf } from './claims.ts';
import { keepDeployment, type Halt } from './deployments.ts';
import { watchRuntimes, type Watched } from './watches.ts';

/** An admission policy may refuse a Deployment too, and no watch tells when that changes. */
const REFUSAL_RETRY_MS = 60_000;

type Outcome = Awaited<ReturnType<Runtimes['run']>>;

/** With `external`, another controller makes the Deployment, the Service and the account. */
export async function startRuntimes(context: Context, options: { readonly external: boolean }): Promise<Runtimes> {
  const listeners: ((packageKey: string) => void)[] = [];
  const watched = await watchRuntimes(context, (key) => listeners.forEach((wake) => wake(key)));
  const certificates = new Certificates(context, watched);
  // A failure here comes up again, and is reported, on the first package that needs a certificate.
  await certificates.ensureAuthority().catch(() => {});
  const keeper = new RuntimeKeeper(context, watched, certificates, options.external);
  return {
    subscribe: (wake) => void listeners.push(wake),
    obstacle: (subject) => keeper.obstacle(subject),
    prepare: (subject) => keeper.prepare(subject),
    confirm: (subject, target) => keeper.confirm(subject, target),
    run: (subject, suspended) => keeper.run(subject, suspended),
    hasDeployment: (revision) => !options.external && watched.deploymentsOf(revision).length > 0,
    stop: (revision) => keeper.stop(revision),
  };
}

class RuntimeKeeper {
  readonly #context: Context;
  readonly #watched: Watched;
  readonly #external: boolean;
  readonly #certificates: Certificates;
  /** The API server hands out addresses one by one, and Services that queue there would tie up the connections. */
  readonly #serviceTurn = pLimit(2);
  readonly #keepAccount: ReturnType<typeof accountKeeper>;
  /** By package: settings that the API server refused for one revision, and would refuse for its successor. */
  readonly #refusals = new Map<string, { readonly uid?: string; readonly inputs: string; readonly message: string }>();

  constructor(context: Context, watched: Watched, certificates: Certificates, external: boolean) {
    this.#context = context;
    this.#watched = watched;
    this.#external = external;
    this.#certificates = certificates;
    this.#keepAccount = accountKeeper(context, watched);
  }

  obstacle(subject: RuntimeSubject): string | undefined {
    const { revision } = subject;
    if (this.#external || hasNothingToRun(revision)) return undefined;
    const settings = this.#usableSettings(subject);
    if (typeof settings === 'string') return settings;
    const refusal = this.#refusals.get(packageNameOf(revision));
    const inherited = refusal && refusal.uid !== revision.metadata.uid && refusal.inputs === inputsOf(settings);
    return inherited ? refusal.message : undefined;
  }

  async prepare(subject: RuntimeSubject): Promise<WebhookTarget | undefined> {
    if (hasNothingToRun(subject.revision)) return undefined;
    const { namespace } = this.#context;
    const service = await this.#prepareService(subject);
    const caBundle = await this.#certificates.prepare(subject, serviceHosts(service, namespace));
    return { service, namespace, port: WEBHOOK_PORT.containerPort, caBundle };
  }

  async confirm(subject: RuntimeSubject, { service, caBundle }: WebhookTarget): Promise<void> {
    await this.#certificates.promote(subject.revision, caBundle);
    await this.#removeServices(subject, service);
  }

  async run(subject: RuntimeSubject, suspended?: string): Promise<Outcome> {
    const { revision } = subject;
    if (hasNothingToRun(revision)) {
      await this.stop(revision);
      await this.#removeServices(subject);
      return { ready: true };
    }
    if (isBeingCollected(revision)) {
      return { ready: false, message: 'The deployment waits for the garbage collector to finish with this revision.' };
    }
    const outcome = this.#external ? { ready: true } : await this.#deploy(subject, suspended);
    return { retryAfterMs: this.#certificates.nextCheckMs(revision), ...outcome };
  }

  async stop(revision: ProviderRevision): Promise<boolean> {
    if (this.#external) return true;
    const { deployments, deploymentsOf, podsOf } = this.#watched;
    for (const deployment of deploymentsOf(revision)) await remove(deployments, deployment);
    return deploymentsOf(revision).length === 0 && podsOf(revision).length === 0;
  }

  /** Gives the Service's name. While the settings are unusable, which `run` reports, webhooks stay where they are. */
  async #prepareService(subject: RuntimeSubject): Promise<string> {
    const { revision } = subject;
    const settings = this.#external ? this.#watched.settingsOf(revision) : this.#usableSettings(subject);
    try {
      if (typeof settings !== 'string') return await this.#keepService(subject, settings);
    } catch (error) {
      if (!isRefusal(error)) throw error;
    }
    return servicesOf(this.#watched, subject)[0]?.metadata.name ?? serviceName({ revision });
  }

  async #keepService({ revision, provider }: RuntimeSubject, settings: RuntimeSettings): Promise<string> {
    const name = serviceName(settings);
    if (this.#external || isBeingCollected(revision)) return name;
    const keep = () => converge(this.#watched.services, name, (live) => nextService(live, settings, provider));
    await (this.#watched.services.get(name) ? keep() : this.#serviceTurn(keep));
    return name;
  }

  async #deploy(subject: RuntimeSubject, suspended: string | undefined): Promise<Outcome> {
    const settings = this.#usableSettings(subject);
    const wantsPods = suspended === undefined && typeof settings !== 'string' && replicasOf(settings) > 0;
    const stop = await this.#stopOf(subject, wantsPods);
    const reason = stop ? describeStop(stop) : suspended;
    const readiness =
      typeof settings === 'string'
        ? { ready: false, message: settings }
        : await this.#apply(subject, settings, { stopped: stop !== undefined, suspended: suspended !== undefined });
    if (reason === undefined) return readiness;

    // A halt must hold even where the Deployment could not be rendered.
    for (const { metadata, spec } of this.#watched.deploymentsOf(subject.revision)) {
      if (spec?.replicas !== 0) await this.#watched.deployments.patch(metadata.name, { spec: { replicas: 0 } });
    }
    return { ready: false, halted: true, message: `The deployment is scaled to zero. ${reason}` };
  }

  async #apply(subject: RuntimeSubject, settings: RuntimeSettings, halt: Halt): Promise<Readiness> {
    const { revision, config } = settings;
    try {
      await this.#keepService(subject, settings);
      const note = await this.#keepAccount(settings);
      const { ready, message } = await keepDeployment(this.#context, this.#watched, settings, halt);
      this.#refusals.delete(packageNameOf(revision));
      return { ready, message: [note, message].filter(Boolean).join(' ') || undefined };
    } catch (error) {
      if (!isRefusal(error)) throw error;
      const message = `The deployment that DeploymentRuntimeConfig ${config.metadata.name} leads to was refused: ${error.message}`;
      this.#refusals.set(packageNameOf(revision), { uid: revision.metadata.uid, inputs: inputsOf(settings), message });
      return { ready: false, message, retryAfterMs: REFUSAL_RETRY_MS };
    }
  }

  async #removeServices(subject: RuntimeSubject, except?: string): Promise<void> {
    if (this.#external) return;
    for (const service of servicesOf(this.#watched, subject)) {
      if (service.metadata.name !== except) await remove(this.#watched.services, service);
    }
  }

  async #stopOf({ revision, provider }: RuntimeSubject, wantsPods: boolean): Promise<Stop | undefined> {
    const { stops, deploymentsOf } = this.#watched;
    const cached = stopOf(stopsIn(stops.get(STOPS)), revision, provider);
    // `xfam stop` records its stop and then scales down, but the two watches may deliver them in the other order.
    const wouldScaleUp = wantsPods && deploymentsOf(revision).some(({ spec }) => spec?.replicas === 0);
    return cached ?? (wouldScaleUp ? stopOf(stopsIn(await stops.refresh(STOPS)), revision, provider) : undefined);
  }

  #usableSettings({ provider, revision }: RuntimeSubject): RuntimeSettings | string {
    const legacy = provider?.kind === 'Provider' && provider.spec.controllerConfigRef;
    if (legacy) {
      return `The deployment is left as it is, as it would lose the settings of ControllerConfig ${legacy.name}. Convert them with xfam doctor --fix.`;
    }
    const settings = this.#watched.settingsOf(revision);
    return typeof settings === 'string' ? settings : (nameClash(this.#watched, settings) ?? settings);
  }
}

function isRefusal(error: unknown): error is ApiError {
  return hasStatus(error, 400, 422);
}

/** All that a user can get wrong in a runtime's objects. */
function inputsOf({ config, revision, pullSecret }: RuntimeSettings): string {
  const { packagePullPolicy, packagePullSecrets } = revision.spec;
  return hashOf([config.metadata.resourceVersion, packagePullPolicy, packagePullSecrets, pullSecret]);
}
