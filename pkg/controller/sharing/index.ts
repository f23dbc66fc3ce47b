// Decides which Providers change hands beside a running Crossplane, and marks them. `handover.ts` does the rest.
import { ALIASES } from '../../../apis/alias.ts';
import { CONFIG_MAPS } from '../../../apis/builtin.ts';
import { conditionOf, mergeConditions } from '../../../apis/conditions.ts';
import { FAMILIES } from '../../../apis/family.ts';
import { IMAGE_CONFIGS } from '../../../apis/image-config.ts';
import { LOCKS } from '../../../apis/lock.ts';
import { HANDOVER_CONDITION, isHandedOver } from '../../../apis/metadata.ts';
import { REVISION_RESOURCES } from '../../../apis/package-kinds.ts';
import { keyOf, nameInKey, PROVIDERS, type Provider } from '../../../apis/package.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { PACKAGE_STATE } from '../../cluster/kinds.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import type { Queue } from '../../client/kube/api.ts';
import { ApiError, hasStatus, UnreachableError } from '../../client/kube/errors.ts';
import { editOf, type Edit } from '../../model/lifecycle/edits.ts';
import { markEdit, type Selection, selectProviders } from '../../model/sharing/selection.ts';
import type { ManageProviders } from '../../model/state/managers.ts';
import { UserError } from '../../util/errors.ts';
import type { Context } from '../context.ts';
import { Fence } from './fence.ts';

/** No watch tells when an API server is upgraded, or when xfam's own permissions change. */
const REFUSAL_RETRY_MS = 30_000;
/** Every reconcile looks at every Provider, so the pause before it grows with their number. */
const GATHER_MS_PER_PROVIDER = 3;
const ALL = 'providers';

export async function startSharing(context: Context, mode: ManageProviders): Promise<void> {
  const { cluster } = context;
  await cluster.watch([...PACKAGE_STATE, FAMILIES, RUNTIME_CONFIGS, CONFIG_MAPS]);
  const sharing = new Sharing(context, mode);
  cluster.subscribe([PROVIDERS], () => sharing.wake());
  cluster.onSpecChange(
    [...REVISION_RESOURCES, FAMILIES, LOCKS, ALIASES, IMAGE_CONFIGS, RUNTIME_CONFIGS, CONFIG_MAPS],
    () => sharing.wake(),
  );
  sharing.wake();
}

class Sharing {
  readonly #context: Context;
  readonly #mode: ManageProviders;
  readonly #queue: Queue;
  readonly #fence: Fence;
  /** Why the last handover was refused, and until when that answer stands. */
  #refusal: { readonly message: string; readonly until: number } | undefined;

  constructor(context: Context, mode: ManageProviders) {
    this.#context = context;
    this.#mode = mode;
    this.#queue = context.queue('sharing', () => this.#reconcile());
    this.#fence = new Fence(context, () => this.wake());
  }

  wake(): void {
    this.#queue.add(ALL, GATHER_MS_PER_PROVIDER * this.#context.cluster.state.list(PROVIDERS).length);
  }

  async #reconcile(): Promise<{ retryAfterMs?: number }> {
    const { state } = this.#context.cluster;
    const fenced = selectProviders(state, this.#mode);
    const refusal = await this.#raiseFence(fenced);
    // That took a moment. A Provider that has been asked for since is left to the next reconcile.
    const selection = selectProviders(state, this.#mode);
    const providers = state
      .list(PROVIDERS)
      .filter((it) => fenced.managed.has(keyOf(it)) || !selection.managed.has(keyOf(it)));
    // One Provider whose write fails holds up no other.
    const results = await Promise.allSettled(providers.map((provider) => this.#mark(provider, selection, refusal)));
    for (const result of results) if (result.status === 'rejected') throw result.reason;
    return refusal === undefined ? {} : { retryAfterMs: REFUSAL_RETRY_MS };
  }

  /** The fence stands before a Provider is taken, and until it is handed back. Resolves to why it cannot. */
  async #raiseFence({ managed, returning }: Selection): Promise<string | undefined> {
    const { cluster, log } = this.#context;
    if (this.#refusal && this.#refusal.until > performance.now()) return this.#refusal.message;
    try {
      await this.#fence.keep(this.#mode === 'all' ? 'all' : [...managed, ...returning].map(nameInKey));
      const newcomer = [...managed].find((key) => !cluster.state.isHandedOver(key));
      if (newcomer !== undefined) await this.#fence.confirm(nameInKey(newcomer));
      return (this.#refusal = undefined);
    } catch (error) {
      if (!(error instanceof UserError) || !isLasting(error)) throw error;
      if (error.message !== this.#refusal?.message)
        log.warn('Taking no Provider from Crossplane', { why: error.message });
      this.#refusal = { message: error.message, until: performance.now() + REFUSAL_RETRY_MS };
      return error.message;
    }
  }

  async #mark(seen: Provider, selection: Selection, refusal: string | undefined): Promise<void> {
    const { cluster, events } = this.#context;
    const { managed, blocked } = selection;
    const key = keyOf(seen);
    const isXfams = cluster.state.isHandedOver(key);
    const provider = isXfams || refusal === undefined ? await this.#write(seen, markEdit(seen, selection)) : seen;
    if (!isXfams && isHandedOver(provider))
      events.normal(provider, 'HandedOver', 'xfam manages it from now on, and has paused it for Crossplane.');
    const obstacle = blocked.get(key);
    if (managed.has(key) && !isHandedOver(provider) && refusal !== undefined)
      await this.#report(provider, { reason: 'HandoverRefused', message: `It stays with Crossplane. ${refusal}` });
    else
      await this.#report(
        provider,
        obstacle === undefined ? undefined : { reason: 'HandbackBlocked', message: `It stays with xfam. ${obstacle}` },
      );
  }

  async #report(provider: Provider, problem: { reason: string; message: string } | undefined): Promise<void> {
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

/** A busy or restarting API server is asked again soon. */
function isLasting(error: UserError): boolean {
  return error instanceof ApiError ? hasStatus(error, 400, 403, 422) : !(error instanceof UnreachableError);
}
