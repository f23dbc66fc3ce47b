// One turn of a family: choose a version, check it, commit to it, and bring the members there.
import { conditionOf } from '../../../apis/conditions.ts';
import { FAMILY_CHOICE, FAMILY_FINALIZER, type ProviderFamily } from '../../../apis/family.ts';
import { isDeleting, type KubeObject } from '../../../apis/kubernetes.ts';
import { isPaused, PAUSED, stateAnnotations } from '../../../apis/marks.ts';
import type { Provider } from '../../../apis/package.ts';
import { chooseVersion, NoVersionError } from '../../cluster/family.ts';
import type { Cache, WriteOptions } from '../../kube/api.ts';
import { ApiError } from '../../kube/errors.ts';
import { editOf, finalizerRemoval, withFinalizer } from '../../lifecycle/edits.ts';
import type { Edit } from '../../lifecycle/state.ts';
import { choiceOf, expand, isMemberOf, membershipOf, type Expansion, type Member } from '../../solver/members.ts';
import { UserError } from '../../util/errors.ts';
import { hashOf } from '../../util/hash.ts';
import { listOf } from '../../util/text.ts';
import { objectionTo, type Tools } from './check.ts';
import { dismiss, WAYS_OUT } from './departures.ts';
import type { Setbacks } from './setbacks.ts';
import { familyStatus, memberStatus, type Trouble } from './status.ts';
import { viewOf, type View } from './view.ts';

export interface Memory {
  readonly troubles: Setbacks<Trouble>;
  readonly removals: Setbacks<string>;
}

export class Turn {
  readonly #tools: Tools;
  readonly #memory: Memory;
  #family: ProviderFamily;
  #view: View;
  #staying: ReadonlyMap<string, string> = new Map();

  constructor(family: ProviderFamily, tools: Tools, memory: Memory) {
    this.#family = family;
    this.#tools = tools;
    this.#memory = memory;
    this.#view = viewOf(tools.watches);
  }

  async run(): Promise<void> {
    const trouble = await this.#act().catch(async (error: unknown) => {
      const isRefusal = error instanceof ApiError && ![404, 409].includes(error.status);
      if (isRefusal) await this.#report({ reason: 'WriteFailed', message: error.message });
      throw error;
    });
    const isDone = isDeleting(this.#family) && !isPaused(this.#family) && this.#labelled().length === 0;
    if (isDone) await write(this.#tools.watches.families, finalizerRemoval(this.#family, FAMILY_FINALIZER));
    else await this.#report(trouble);
  }

  async #act(): Promise<Trouble | undefined> {
    if (isPaused(this.#family)) return { reason: 'Paused', message: `it has the annotation ${PAUSED}` };
    if (isDeleting(this.#family)) return this.#dismiss(this.#labelled());

    const refusal = choiceOf(this.#family) ? undefined : await this.#attempt(() => this.#choose());
    const choice = choiceOf(this.#family);
    if (!choice) return refusal;
    await this.#amend({ finalizers: withFinalizer(this.#family, FAMILY_FINALIZER) });
    const expansion = expand(this.#family, choice, this.#view);
    // Putting an edited member back is a change of version like any other.
    const strayed = expansion.members.filter(hasStrayed);
    const trouble =
      strayed.length > 0 || expansion.conflict ? await this.#attempt(() => this.#check(expansion, strayed)) : undefined;
    return trouble ?? (await this.#converge(expansion)) ?? this.#dismiss(expansion.leaving);
  }

  #attempt(step: () => Promise<Trouble | undefined>): Promise<Trouble | undefined> {
    const { metadata, spec } = this.#family;
    const members = this.#labelled().map((it) => [it.spec.package, it.metadata.annotations]);
    return this.#memory.troubles.unlessRecent(
      metadata.name,
      hashOf([metadata.uid, metadata.annotations, spec, members]),
      () =>
        step().catch((error: unknown): Trouble => {
          if (!(error instanceof UserError) || error instanceof ApiError) throw error;
          return {
            reason: error instanceof NoVersionError ? 'NoMatchingVersion' : 'RegistryUnavailable',
            message: error.message,
          };
        }),
    );
  }

  async #choose(): Promise<Trouble | undefined> {
    const { source, context, watches } = this.#tools;
    const choice = await chooseVersion(this.#family, source, this.#view.identities, context.signal);
    const expansion = expand(this.#family, choice, this.#view);
    const trouble = await this.#check(expansion, expansion.members.filter(changes));
    if (trouble) return trouble;
    await this.#amend({
      finalizers: withFinalizer(this.#family, FAMILY_FINALIZER),
      annotations: stateAnnotations({ [FAMILY_CHOICE]: JSON.stringify(choice) }),
    });
    context.events.normal(this.#family, 'VersionChosen', `Every member is to run ${choice.version}.`);
    this.#view = viewOf(watches);
    return undefined;
  }

  async #check(expansion: Expansion, changing: readonly Member[]): Promise<Trouble | undefined> {
    if (expansion.conflict !== undefined) return { reason: 'MemberConflict', message: expansion.conflict };
    const message = await objectionTo(this.#family, expansion, changing, this.#view, this.#tools);
    return message === undefined ? undefined : { reason: 'UpgradeHeld', message };
  }

  /**
   * The services follow once the shared members have their revisions. To wait for more would never end where the
   * services pin the config provider: it cannot move until they have been told to.
   */
  async #converge({ members }: Expansion): Promise<Trouble | undefined> {
    const shared = members.filter(({ service }) => service === undefined);
    const services = members.filter(({ service }) => service !== undefined);
    for (const member of shared) await this.#write(member);
    const late = shared.filter(
      ({ provider }) => !this.#view.revisionsOf(provider).some(({ spec }) => spec.image === provider.spec.package),
    );
    const waiting = new Set(late.length > 0 ? services.filter(changes) : []);
    for (const member of services) if (!waiting.has(member)) await this.#write(member);
    const names = listOf(late.map(({ provider }) => provider.metadata.name));
    return waiting.size > 0
      ? { reason: 'Progressing', message: `the services wait for ${names} to be fetched` }
      : undefined;
  }

  async #write({ provider, present }: Member): Promise<void> {
    const { providers } = this.#tools.watches;
    if (!present) await providers.create(provider);
    if (!present || isDeleting(present)) return;
    const { labels, annotations } = provider.metadata;
    const metadata = { labels, annotations: replacing(present.metadata.annotations, annotations) };
    await write(providers, editOf(present, { metadata, spec: replacing(present.spec, provider.spec) }));
  }

  async #dismiss(leaving: readonly Provider[]): Promise<Trouble | undefined> {
    this.#staying = await dismiss(this.#family, leaving, this.#view, this.#tools, this.#memory.removals);
    const reasons = [...this.#staying].map(([name, reason]) => `${name}: ${reason}`);
    const waits = reasons.filter((reason) => reason.includes('removal waits'));
    if (waits.length > 0) return { reason: 'DeletionWaiting', message: `${waits.slice(0, 3).join('; ')}. ${WAYS_OUT}` };
    return reasons.length > 0 ? { reason: 'Progressing', message: reasons.slice(0, 3).join('; ') } : undefined;
  }

  async #report(trouble: Trouble | undefined): Promise<void> {
    const { context, watches } = this.#tools;
    const crdExists = (name: string) => watches.crds.get(name) !== undefined;
    const members = this.#labelled().map((it) =>
      memberStatus(it, this.#view.revisionsOf(it), crdExists, this.#staying.get(it.metadata.name)),
    );
    const status = familyStatus(this.#family, members, trouble, context.now());
    await write(watches.families, editOf(this.#family, { status }), { subresource: 'status' });
    if (trouble && trouble.reason !== 'Progressing' && trouble.reason !== conditionOf(this.#family, 'Ready')?.reason) {
      context.events.warning(this.#family, trouble.reason, trouble.message);
    }
  }

  async #amend(metadata: Readonly<Record<string, unknown>>): Promise<void> {
    this.#family = (await write(this.#tools.watches.families, editOf(this.#family, { metadata }))) ?? this.#family;
  }

  #labelled(): Provider[] {
    return this.#tools.watches.providers.list().filter((provider) => isMemberOf(provider, this.#family));
  }
}

function changes({ provider, present }: Member): boolean {
  return provider.spec.package !== present?.spec.package;
}

/** The family had brought it to this version, and someone has taken it away. */
function hasStrayed(member: Member): boolean {
  return changes(member) && membershipOf(member.present)?.reference === membershipOf(member.provider)?.reference;
}

/** `wanted`, with the fields that it lacks named for removal. */
function replacing(present: object = {}, wanted: object = {}): Record<string, unknown> {
  return { ...Object.fromEntries(Object.keys(present).map((key) => [key, undefined])), ...wanted };
}

/** Fails with a conflict if the object has changed since it was read. */
async function write<T extends KubeObject>(cache: Cache<T>, edit: Edit<T> | undefined, options?: WriteOptions) {
  if (!edit) return undefined;
  const { name, resourceVersion } = edit.object.metadata;
  return cache.patch(name, { ...edit.patch, metadata: { ...edit.patch.metadata, resourceVersion } }, options);
}
