// Keeps the admission policy, and finds out whether the API server enforces it.
import {
  ADMISSION_POLICIES,
  ADMISSION_POLICY_BINDINGS,
  type AdmissionPolicy,
  type AdmissionPolicyBinding,
} from '../../../apis/builtin.ts';
import { apiVersionOf, type KubeObject } from '../../../apis/kubernetes.ts';
import { PROVIDER_REVISIONS } from '../../../apis/revision.ts';
import { poll } from '../../cluster/poll.ts';
import type { Cache } from '../../client/kube/api.ts';
import { converge, remove } from '../../client/kube/converge.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { FENCE, fenceBinding, fencePolicy, fenceProbe } from '../../model/sharing/fence.ts';
import { UserError } from '../../util/errors.ts';
import type { Context } from '../context.ts';

/** The API server takes a policy up within a second or two. */
const UPTAKE_MS = 15_000;
const NEEDED = 'xfam needs a ValidatingAdmissionPolicy to keep Crossplane off its Providers';

/** Every call rejects with a UserError that says why there can be no policy. */
export class Fence {
  readonly #context: Context;
  readonly #onChange: () => void;
  #caches: readonly [Cache<AdmissionPolicy>, Cache<AdmissionPolicyBinding>] | undefined;

  constructor(context: Context, onChange: () => void) {
    this.#context = context;
    this.#onChange = onChange;
  }

  /** With no names, there is no policy. */
  async keep(names: readonly string[] | 'all'): Promise<void> {
    const [policies, bindings] = (this.#caches ??= await this.#watch());
    if (names.length === 0) {
      for (const binding of bindings.list()) await remove(bindings, binding);
      for (const policy of policies.list()) await remove(policies, policy);
      return;
    }
    await converge(policies, FENCE, (live) => over(live, fencePolicy(names, this.#crossplane())));
    await converge(bindings, FENCE, (live) => over(live, fenceBinding()));
  }

  /** Resolves once the policy is in force for this Provider. */
  async confirm(provider: string): Promise<void> {
    const revisions = this.#context.kube.objects(PROVIDER_REVISIONS);
    const isInForce = () =>
      revisions.create(fenceProbe(provider), { dryRun: true }).then(
        () => false,
        (error: unknown) => {
          if (hasStatus(error, 422) && error.message.includes(FENCE)) return true;
          throw error;
        },
      );
    if (await poll(UPTAKE_MS, isInForce)) return;
    throw new UserError(
      `${NEEDED}, and the API server does not enforce ${FENCE}. Enable its admission plugin ValidatingAdmissionPolicy.`,
    );
  }

  #crossplane() {
    const { namespace, cluster } = this.#context;
    const { crossplane } = cluster.state.environment;
    if (!crossplane)
      throw new UserError(
        `Crossplane has no Deployment in ${namespace}, so its account is unknown. Install xfam in Crossplane's namespace.`,
      );
    if (crossplane.namespace === namespace) return crossplane;
    throw new UserError(
      `Crossplane runs its providers in ${crossplane.namespace}, and xfam would move them to ${namespace}. Install xfam in ${crossplane.namespace}.`,
    );
  }

  async #watch() {
    const { kube, caches } = this.#context;
    const served = await kube.discover(apiVersionOf(ADMISSION_POLICIES));
    if (!served.some(({ kind }) => kind === ADMISSION_POLICIES.kind))
      throw new UserError(`${NEEDED}, and this API server has none. Upgrade to Kubernetes 1.30 or later.`);
    const options = { fieldSelector: `metadata.name=${FENCE}` };
    // A watch that is forbidden would wait for ever, where a list says so.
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

function over<T extends KubeObject>(live: T | undefined, wanted: T): T {
  if (!live) return wanted;
  const annotations = wanted.metadata.annotations && { ...live.metadata.annotations, ...wanted.metadata.annotations };
  return { ...live, ...wanted, metadata: { ...live.metadata, ...(annotations && { annotations }) } };
}
