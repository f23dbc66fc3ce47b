// Decides which Providers change hands beside a running Crossplane, and marks them. `handover.ts` does the rest.
import { ALIASES } from '../../../apis/alias.ts';
import { CONFIG_MAPS, DEPLOYMENTS } from '../../../apis/builtin.ts';
import { conditionOf, mergeConditions } from '../../../apis/conditions.ts';
import { FAMILIES } from '../../../apis/family.ts';
import { IMAGE_CONFIGS } from '../../../apis/image-config.ts';
import { LOCKS } from '../../../apis/lock.ts';
import { HANDOVER_CONDITION, isHandedOver } from '../../../apis/metadata.ts';
import { REVISION_RESOURCES } from '../../../apis/package-kinds.ts';
import { keyOf, nameInKey, PROVIDERS, type Provider } from '../../../apis/package.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import type { Queue } from '../../client/kube/api.ts';
import { withAccountBindings } from '../../cluster/account-bindings.ts';
import { PACKAGE_STATE } from '../../cluster/kinds.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import { editOf, type Edit } from '../../model/lifecycle/edits.ts';
import { FENCE, fencePolicy } from '../../model/sharing/fence.ts';
import { changeManagerEdit, type Selection, selectProviders } from '../../model/sharing/selection.ts';
import type { ManageProviders } from '../../model/state/managers.ts';
import { ExpiringCache } from '../../util/expiring-cache.ts';
import type { Context } from '../context.ts';
import { isLastingRefusal, PolicyKeeper, REFUSAL_RETRY_MS, waitUntilFenced } from './fence.ts';

/** Every reconcile reads every Provider, so the delay before one grows with their number. */
const DELAY_PER_PROVIDER_MS = 3;
const QUEUE_KEY = 'providers';

/** The value of a Provider's condition `HandedOver`, which is present only while the manager cannot change. */
interface HandoverProblem {
  readonly reason: 'HandoverRefused' | 'HandbackBlocked';
  readonly message: string;
}

export async function startSharing(context: Context, mode: ManageProviders): Promise<void> {
  const { cluster } = context;
  const inputs = [...REVISION_RESOURCES, FAMILIES, LOCKS, ALIASES, IMAGE_CONFIGS, RUNTIME_CONFIGS, CONFIG_MAPS];
  await cluster.watch([...PACKAGE_STATE, ...inputs, DEPLOYMENTS]);
  const controller = new SharingController(context, mode);
  cluster.subscribe([PROVIDERS], () => controller.wake());
  cluster.onSpecChange([...inputs, DEPLOYMENTS], () => controller.wake());
  controller.wake();
}

class SharingController {
  readonly #context: Context;
  readonly #mode: ManageProviders;
  readonly #queue: Queue;
  readonly #fence: PolicyKeeper;
  /** Why the fence could not be written at the last attempt. A failure is cached, and a success is not. */
  readonly #fenceFailures: ExpiringCache<string | undefined>;

  constructor(context: Context, mode: ManageProviders) {
    this.#context = context;
    this.#mode = mode;
    this.#fenceFailures = new ExpiringCache(() => context.now());
    this.#queue = context.queue('sharing', () => this.#reconcile());
    this.#fence = new PolicyKeeper(context, FENCE, () => this.wake());
  }

  wake(): void {
    this.#queue.add(QUEUE_KEY, DELAY_PER_PROVIDER_MS * this.#context.cluster.state.list(PROVIDERS).length);
  }

  async #reconcile(): Promise<{ retryAfterMs?: number }> {
    const { state } = this.#context.cluster;
    const fenced = selectProviders(state, this.#mode);
    const fenceFailure = await this.#fenceFailures.getOrLoad(
      FENCE,
      (last) => this.#writeFence(fenced, last),
      (failure) => (failure === undefined ? 0 : REFUSAL_RETRY_MS),
    );
    // A Provider that was labelled while the fence was written is not in it yet, and waits for the next reconcile.
    const latest = selectProviders(state, this.#mode);
    const isHandingBack = latest.returning.size > 0;
    // Users' bindings can block a hand-back. They are not watched, so they are read only when one is asked for.
    const selection = isHandingBack
      ? selectProviders(await withAccountBindings(this.#context.kube, state), this.#mode)
      : latest;
    const providers = state
      .list(PROVIDERS)
      .filter(
        (provider) =>
          fenced.managed.has(keyOf(provider)) ||
          fenced.returning.has(keyOf(provider)) ||
          !selection.managed.has(keyOf(provider)),
      );
    // A failed write to one Provider must not keep the others from being marked.
    const results = await Promise.allSettled(
      providers.map((provider) => this.#mark(provider, selection, fenceFailure)),
    );
    for (const result of results) if (result.status === 'rejected') throw result.reason;
    return fenceFailure === undefined && !isHandingBack ? {} : { retryAfterMs: this.#fenceFailures.msLeft(FENCE) + 1 };
  }

  /** The fence covers a Provider from before its handover until after its hand-back. Resolves to why it cannot. */
  async #writeFence({ managed, returning, refused }: Selection, lastFailure?: string): Promise<string | undefined> {
    const { kube, cluster, log } = this.#context;
    const allBut = this.#mode === 'all' && cluster.state.crossplaneTraits.allowsHandover;
    const names = [...(allBut ? refused.keys() : [...managed, ...returning])].map(nameInKey);
    try {
      await this.#fence.keep(
        allBut || names.length > 0 ? (crossplane) => fencePolicy({ names, allBut }, crossplane) : undefined,
      );
      const newcomer = [...managed].find((key) => !cluster.state.isHandedOver(key));
      if (newcomer !== undefined) await waitUntilFenced(kube, nameInKey(newcomer));
      return undefined;
    } catch (error) {
      if (!isLastingRefusal(error)) throw error;
      if (error.message !== lastFailure) log.warn('Taking no Provider from Crossplane', { why: error.message });
      return error.message;
    }
  }

  /** Annotates a Provider for its handover or hand-back, and reports in its status what prevents either. */
  async #mark(seen: Provider, selection: Selection, fenceFailure: string | undefined): Promise<void> {
    const { cluster, events } = this.#context;
    const key = keyOf(seen);
    const wasTaken = cluster.state.isHandedOver(key);
    const refusal = selection.refused.get(key) ?? (selection.managed.has(key) && !wasTaken ? fenceFailure : undefined);
    if (refusal !== undefined)
      return this.#report(seen, { reason: 'HandoverRefused', message: `It stays with Crossplane. ${refusal}` });

    const provider = await this.#write(seen, changeManagerEdit(seen, selection));
    if (!wasTaken && isHandedOver(provider))
      events.normal(provider, 'HandedOver', 'xfam manages it from now on, and has paused it for Crossplane.');
    const obstacle = selection.blocked.get(key);
    const message = `It stays with xfam. ${obstacle}`;
    await this.#report(provider, obstacle === undefined ? undefined : { reason: 'HandbackBlocked', message });
  }

  /** Sets or removes the condition `HandedOver`, with an Event for a new reason. */
  async #report(provider: Provider, problem: HandoverProblem | undefined): Promise<void> {
    const updates = problem ? [{ type: HANDOVER_CONDITION, status: 'False', ...problem } as const] : [];
    const conditions = mergeConditions(provider.status?.conditions, updates, {
      now: this.#context.now(),
      owned: [HANDOVER_CONDITION],
    });
    await this.#write(provider, editOf(provider, { status: { conditions } }));
    if (problem && problem.reason !== conditionOf(provider, HANDOVER_CONDITION)?.reason)
      this.#context.events.warning(provider, problem.reason, problem.message);
  }

  async #write(provider: Provider, edit: Edit | undefined): Promise<Provider> {
    return edit ? patchIfUnchanged(this.#context.cluster.cacheOf(PROVIDERS), edit) : provider;
  }
}
