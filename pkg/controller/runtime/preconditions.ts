// What must hold before xfam replaces a provider's running pod: the new pod's images are verified, the new pod is
// known to start, and the running pod has no create in flight.
import { CREATE_DEADLINE, VERIFIED_IMAGES } from '../../../apis/metadata.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { PROVIDER_REVISIONS, type ProviderRevision } from '../../../apis/revision.ts';
import type { ReadResources } from '../../cluster/resource-health.ts';
import { loadProblem } from '../../cluster/source.ts';
import { checkStart } from '../../cluster/start-check.ts';
import type { ImageVerifier } from '../../format/xpkg/content.ts';
import { isAvailable } from '../../model/runtime/availability.ts';
import { unverifiedImages } from '../../model/runtime/images.ts';
import { describeCreates, type ResourceBaseline } from '../../model/runtime/resource-health.ts';
import { runtimeSettings } from '../../model/runtime/settings.ts';
import { trialSettings } from '../../model/runtime/trial.ts';
import { ExpiringCache } from '../../util/expiring-cache.ts';
import type { Context } from '../context.ts';
import type { RuntimeInput, Wait } from '../ports.ts';

const VERIFY_TIMEOUT_MS = 30_000;
const VERIFY_RETRY_MS = 15_000;
const CREATES_RETRY_MS = 2000;

interface CreatesWait extends Wait {
  /** When the wait began. */
  readonly since: number;
  readonly baseline?: ResourceBaseline;
}

export class Preconditions {
  readonly #context: Context;
  readonly #verifier: ImageVerifier;
  readonly #readResources: ReadResources;
  /** By image key: its digest, or why it failed verification. */
  readonly #verifications = new ExpiringCache<string | Problem>(() => this.#context.now());
  /** By revision UID. */
  readonly #creates = new ExpiringCache<CreatesWait>(() => this.#context.now());

  constructor(context: Context, verifier: ImageVerifier, readResources: ReadResources) {
    this.#readResources = readResources;
    this.#context = context;
    this.#verifier = verifier;
  }

  /** Verifies the runtime config's images that a signature policy covers, and records their digests on the revision. */
  async verifyImages({ state, revision }: RuntimeInput): Promise<Wait & { readonly revision: ProviderRevision }> {
    const settings = runtimeSettings(revision, state);
    if (typeof settings === 'string' || unverifiedImages(settings.images).length === 0) return { revision };
    const secrets = revision.spec.packagePullSecrets?.map(({ name }) => name) ?? [];
    const pullSecrets = settings.pullSecret ? [...secrets, settings.pullSecret] : secrets;
    const digests: Record<string, string> = {};
    for (const { key, digest, settings: image } of settings.images.policed) {
      const verify = () =>
        this.#verifier
          .verifyImage(image, { pullSecrets, signal: AbortSignal.timeout(VERIFY_TIMEOUT_MS) })
          .catch(loadProblem);
      const result = digest ?? (await this.#verifications.getOrLoad(key, verify, () => VERIFY_RETRY_MS));
      if (typeof result !== 'string') {
        const message = `${result.message} DeploymentRuntimeConfig ${settings.config.metadata.name} names that image.`;
        return { revision, problem: { ...result, message }, retryAfterMs: VERIFY_RETRY_MS };
      }
      digests[key] = result;
    }
    const patch = { metadata: { annotations: { [VERIFIED_IMAGES]: JSON.stringify(digests) } } };
    return { revision: await this.#context.cluster.cacheOf(PROVIDER_REVISIONS).patch(revision.metadata.name, patch) };
  }

  /** Runs the start check for the pod that the revision would now have. */
  async checkStart({ state, provider, revision }: RuntimeInput): Promise<Wait> {
    const context = this.#context;
    if (!context.gates.StartCheck || !provider) return {};
    // Reading the check's pods through `state` makes a change to them wake the package.
    state.startCheckPodsOf(revision);
    const { skipped, ...wait } = await checkStart(context, { pkg: provider, revision }, state, context.now());
    if (skipped)
      context.events.warning(provider, 'StartCheckSkipped', `${revision.spec.image} was not tried: ${skipped}`);
    return wait;
  }

  /**
   * Waits until the revision's pod has no create in flight, or the deadline has passed. The result then holds the state
   * of the revision's resources. `maxWaitMs` shortens the Provider's deadline.
   */
  async awaitCreates(request: RuntimeInput, maxWaitMs = Infinity): Promise<Omit<CreatesWait, 'since'>> {
    const key = request.revision.metadata.uid ?? '';
    const { problem, baseline } = await this.#creates.getOrLoad(
      key,
      (earlier) => this.#findCreates(request, maxWaitMs, earlier?.problem && earlier.since),
      (wait, tookMs) => (wait.problem ? Math.max(CREATES_RETRY_MS, tookMs) : 0),
    );
    return problem ? { problem, retryAfterMs: this.#creates.msLeft(key) + 1 } : { baseline };
  }

  async #findCreates(
    { state, provider, revision }: RuntimeInput,
    maxWaitMs: number,
    since = this.#context.now().getTime(),
  ): Promise<CreatesWait> {
    const context = this.#context;
    const health = await this.#readResources(revision);
    const done = { since, baseline: health.baseline };
    if (health.creating.count === 0 || !state.deploymentsOf(revision).some(isAvailable)) return done;

    const deadlineMs = Math.min(maxWaitMs, trialSettings(provider).createDeadlineMs);
    if (context.now().getTime() - since < deadlineMs) {
      const message = `waiting up to ${deadlineMs / 1000}s for ${describeCreates(health)} before the pod is replaced. The annotation ${CREATE_DEADLINE} sets that time.`;
      return { since, problem: { reason: 'Installing', message } };
    }
    const warning = `The pod is replaced with ${describeCreates(health)}. Check that those resources become Synced.`;
    context.events.warning(provider ?? revision, 'CreatesInterrupted', warning);
    return done;
  }
}
