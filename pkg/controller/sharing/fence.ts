// Keeps the fence's admission policies in the cluster, and tests that the API server enforces them.
import {
  ADMISSION_POLICIES,
  ADMISSION_POLICY_BINDINGS,
  type AdmissionPolicy,
  type AdmissionPolicyBinding,
} from '../../../apis/builtin.ts';
import { apiVersionOf, type KubeObject, type Resource } from '../../../apis/kubernetes.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../../apis/revision.ts';
import type { Cache, Kube } from '../../client/kube/api.ts';
import { converge, remove } from '../../client/kube/converge.ts';
import { ApiError, hasStatus, UnreachableError } from '../../client/kube/errors.ts';
import { poll } from '../../cluster/poll.ts';
import { FENCE, type FencePolicy, fenceProbe, LABEL_FENCE, labelFencePolicy } from '../../model/sharing/fence.ts';
import type { CrossplaneInstall } from '../../model/state/managers.ts';
import { UserError } from '../../util/errors.ts';
import type { Context } from '../context.ts';

/** No watch shows that an API server was upgraded, or that xfam's own permissions changed. */
export const REFUSAL_RETRY_MS = 30_000;
/** The API server begins to enforce a policy within a second or two. */
const ENFORCEMENT_TIMEOUT_MS = 15_000;
const NEEDED = 'xfam needs a ValidatingAdmissionPolicy to keep Crossplane off its Providers';

/** Keeps one policy and its binding. `onChange` is called when either object changes. */
export class PolicyKeeper {
  readonly #context: Context;
  readonly #name: string;
  readonly #onChange: () => void;
  #caches: readonly [Cache<AdmissionPolicy>, Cache<AdmissionPolicyBinding>] | undefined;

  constructor(context: Context, name: string, onChange: () => void) {
    this.#context = context;
    this.#name = name;
    this.#onChange = onChange;
  }

  /** Writes what `build` gives, or without it deletes the policy. A UserError says why there can be no policy. */
  async keep(build: ((crossplane: CrossplaneInstall) => FencePolicy) | undefined): Promise<void> {
    const [policies, bindings] = (this.#caches ??= await this.#watch());
    if (!build) {
      for (const binding of bindings.list()) await remove(bindings, binding);
      for (const policy of policies.list()) await remove(policies, policy);
      return;
    }
    const { policy, binding } = build(requireCrossplane(this.#context));
    await converge(policies, this.#name, (live) => withLiveMetadata(policy, live));
    await converge(bindings, this.#name, (live) => withLiveMetadata(binding, live));
  }

  async #watch() {
    const { kube, caches } = this.#context;
    if (!(await isServed(kube, ADMISSION_POLICIES)))
      throw new UserError(`${NEEDED}, and this API server has none. Upgrade to Kubernetes 1.30 or later.`);
    const options = { fieldSelector: `metadata.name=${this.#name}` };
    // A cache that is forbidden would retry for ever, so a plain list tests the permission first.
    await Promise.all([
      kube.metadata(ADMISSION_POLICIES).list(options),
      kube.metadata(ADMISSION_POLICY_BINDINGS).list(options),
    ]);
    const both = await Promise.all([
      caches.objects(ADMISSION_POLICIES, options),
      caches.objects(ADMISSION_POLICY_BINDINGS, options),
    ]);
    for (const cache of both) cache.subscribe(this.#onChange);
    return both;
  }
}

/** Keeps the policy that covers newly labelled Providers. It must exist before any label, so also during standby. */
export function startLabelFence(context: Context): void {
  const { kube, cluster, log } = context;
  const keeper = new PolicyKeeper(context, LABEL_FENCE, () => queue.add(LABEL_FENCE));
  let logged: string | undefined;
  const queue = context.queue('label-fence', async () => {
    try {
      // A policy whose parameter kind is not served denies every request that it matches.
      if (!(await isServed(kube, PROVIDERS))) return { retryAfterMs: 5000 };
      await keeper.keep(cluster.state.crossplaneTraits.allowsHandover ? labelFencePolicy : undefined);
      return {};
    } catch (error) {
      if (!isLastingRefusal(error)) throw error;
      if (error.message !== logged) log.warn('Labelled Providers are not protected', { why: error.message });
      logged = error.message;
      return { retryAfterMs: REFUSAL_RETRY_MS };
    }
  });
  queue.add(LABEL_FENCE);
}

/** Resolves once the API server enforces `FENCE` for the Provider of that name. */
export async function waitUntilFenced(kube: Kube, provider: string): Promise<void> {
  const isProbeDenied = async () => {
    try {
      await kube.objects(PROVIDER_REVISIONS).create(fenceProbe(provider), { dryRun: true });
      return false;
    } catch (error) {
      if (hasStatus(error, 422) && error.message.includes(FENCE)) return true;
      throw error;
    }
  };
  if (await poll(ENFORCEMENT_TIMEOUT_MS, isProbeDenied)) return;
  throw new UserError(
    `${NEEDED}, and the API server does not enforce ${FENCE}. Enable its admission plugin ValidatingAdmissionPolicy.`,
  );
}

/** Whether a quick retry would meet the same error. It would not if the API server is only busy or restarting. */
export function isLastingRefusal(error: unknown): error is UserError {
  if (error instanceof ApiError) return [400, 403, 422].some((status) => hasStatus(error, status));
  return error instanceof UserError && !(error instanceof UnreachableError);
}

/** The policies name Crossplane's ServiceAccount, and xfam must run the providers' pods where Crossplane ran them. */
function requireCrossplane({ namespace, cluster }: Context): CrossplaneInstall {
  const { crossplane } = cluster.state.environment;
  if (crossplane?.namespace === namespace) return crossplane;
  throw new UserError(
    crossplane
      ? `Crossplane runs its providers in ${crossplane.namespace}, and xfam would move them to ${namespace}. Install xfam in ${crossplane.namespace}.`
      : `Crossplane has no Deployment in ${namespace}, so its account is unknown. Install xfam in Crossplane's namespace.`,
  );
}

async function isServed(kube: Kube, resource: Resource<KubeObject>): Promise<boolean> {
  return (await kube.discover(apiVersionOf(resource))).some(({ kind }) => kind === resource.kind);
}

function withLiveMetadata<T extends KubeObject>(wanted: T, live: T | undefined): T {
  return live ? { ...live, ...wanted, metadata: live.metadata } : wanted;
}
