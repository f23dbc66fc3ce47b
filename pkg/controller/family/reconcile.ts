// One reconcile of a family: choose a version, check it, commit to it, and bring the members there.
import { CRDS } from '../../../apis/builtin.ts';
import { conditionOf } from '../../../apis/conditions.ts';
import { crdNameOf } from '../../../apis/crd.ts';
import {
  FAMILIES,
  FAMILY_CHOICE,
  FAMILY_FINALIZER,
  FAMILY_HOLD,
  type ProviderFamily,
  VersionChoice,
} from '../../../apis/family.ts';
import { isDeleting, type KubeObject, StringMap } from '../../../apis/kubernetes.ts';
import { APPLY_SET_LABEL, isPaused, PROTECTION_FINALIZER, stateAnnotations } from '../../../apis/metadata.ts';
import { keyOf, PROVIDERS, pullSecretsOf, type Provider } from '../../../apis/package.ts';
import { ApiError } from '../../client/kube/errors.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import { judgeRelease } from '../../cluster/release-facts.ts';
import type { PackageSource } from '../../format/xpkg/source.ts';
import { pauseOf } from '../../model/lifecycle/cutover.ts';
import { editOf, finalizerRemoval, withFinalizer, type Edit } from '../../model/lifecycle/edits.ts';
import {
  changesVersion,
  decideFamilyGate,
  holdRecordOf,
  restoredHold,
  survivesDeletion,
} from '../../model/lifecycle/family.ts';
import { pendingRevisionOf } from '../../model/lifecycle/release-check.ts';
import { chooseInCluster, NoVersionError } from '../../model/solver/family.ts';
import {
  currentChoice,
  expandMembers,
  isMemberOf,
  readMembership,
  type Expansion,
  type Member,
} from '../../model/solver/members.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { UserError } from '../../util/errors.ts';
import { hashOf } from '../../util/hash.ts';
import { mapParallel } from '../../util/parallel.ts';
import { listOf } from '../../util/text.ts';
import type { Context } from '../context.ts';
import type { BackoffCache } from './backoff.ts';
import { REMEDIES, removeMembers, type Staying } from './remove.ts';
import { familyStatus, memberStatus, type FamilyProblem } from './status.ts';

const CHECKS_AT_ONCE = 3;

export interface FamilyBackoffs {
  readonly problems: BackoffCache<FamilyProblem>;
  readonly removals: BackoffCache<Staying>;
}

export class FamilyReconciler {
  readonly #context: Context;
  readonly #source: PackageSource;
  readonly #memory: FamilyBackoffs;
  #family: ProviderFamily;
  readonly #state: ClusterState;
  #staying: ReadonlyMap<string, Staying> = new Map();

  constructor(family: ProviderFamily, context: Context, source: PackageSource, memory: FamilyBackoffs) {
    this.#family = family;
    this.#context = context;
    this.#source = source;
    this.#memory = memory;
    this.#state = context.cluster.state;
  }

  async run(): Promise<void> {
    // The members stay as they are, for the family that is applied again once its kind is back.
    if (isDeleting(this.#family) && (await this.#isKindDeleted())) {
      await this.#edit(finalizerRemoval(this.#family, FAMILY_FINALIZER));
      return;
    }
    const problem = await this.#act().catch(async (error: unknown) => {
      const isRefusal = error instanceof ApiError && ![404, 409].includes(error.status);
      if (isRefusal) await this.#report({ reason: 'WriteFailed', message: error.message });
      throw error;
    });
    const isDone = isDeleting(this.#family) && !isPaused(this.#family) && this.#labelled().length === 0;
    if (isDone) await this.#edit(finalizerRemoval(this.#family, FAMILY_FINALIZER));
    else await this.#report(problem);
  }

  /** Asks the API server, as the watch of CRDs may lag behind that of families. */
  async #isKindDeleted(): Promise<boolean> {
    const crd = await this.#context.kube.metadata(CRDS).get(crdNameOf(FAMILIES));
    return !crd || isDeleting(crd);
  }

  async #act(): Promise<FamilyProblem | undefined> {
    if (isPaused(this.#family)) return pauseOf(this.#family);
    if (isDeleting(this.#family)) return this.#removeMembers(this.#labelled());

    const refusal = currentChoice(this.#family) ? undefined : await this.#attempt(() => this.#choose());
    const choice = currentChoice(this.#family);
    if (!choice) return refusal;
    await this.#record(choice);
    const expansion = expandMembers(this.#family, choice, this.#state);
    // Putting an edited member back is a change of version like any other.
    const strayed = expansion.members.filter(hasStrayed);
    const problem =
      strayed.length > 0 || expansion.conflict ? await this.#attempt(() => this.#check(expansion, strayed)) : undefined;
    return problem ?? (await this.#converge(expansion)) ?? this.#removeMembers(expansion.leaving);
  }

  #attempt(step: () => Promise<FamilyProblem | undefined>): Promise<FamilyProblem | undefined> {
    const { metadata, spec } = this.#family;
    const members = this.#labelled().map((it) => [it.spec.package, it.metadata.annotations]);
    return this.#memory.problems.unlessRecent(
      metadata.name,
      hashOf([metadata.uid, metadata.annotations, spec, members]),
      () =>
        step().catch((error: unknown): FamilyProblem => {
          if (!(error instanceof UserError) || error instanceof ApiError) throw error;
          return {
            reason: error instanceof NoVersionError ? 'NoMatchingVersion' : 'RegistryUnavailable',
            message: error.message,
          };
        }),
    );
  }

  async #choose(): Promise<FamilyProblem | undefined> {
    const context = this.#context;
    const choice = await chooseInCluster(this.#family, this.#state, this.#source, context.signal);
    const expansion = expandMembers(this.#family, choice, this.#state);
    const problem = await this.#check(expansion, expansion.members.filter(changesVersion));
    if (problem?.reason === 'UpgradeHeld') {
      await this.#amend({ annotations: stateAnnotations({ [FAMILY_HOLD]: holdRecordOf(this.#family) }) });
    }
    if (problem) return problem;
    const message = restoredHold(this.#family);
    if (message) return { reason: 'UpgradeHeld', message };
    await this.#record(choice);
    context.events.normal(this.#family, 'VersionChosen', `Every member is to run ${choice.version}.`);

    return undefined;
  }

  async #check(expansion: Expansion, changing: readonly Member[]): Promise<FamilyProblem | undefined> {
    if (expansion.conflict !== undefined) return { reason: 'MemberConflict', message: expansion.conflict };
    const { kube, signal } = this.#context;
    const verdicts = await mapParallel(changing, CHECKS_AT_ONCE, async (member) => {
      const { provider, present } = member;
      const content = await this.#source.load(provider.spec.package, { pullSecrets: pullSecretsOf(provider), signal });
      const pending = pendingRevisionOf(provider, content, this.#state);
      return [
        member,
        await judgeRelease(kube, pending, this.#state, { dryRun: present !== undefined, signal }),
      ] as const;
    });
    const hold = decideFamilyGate(this.#family, expansion, new Map(verdicts), this.#state);
    return hold && { reason: 'UpgradeHeld', message: hold.message };
  }

  /**
   * The services follow once the shared members have their revisions. To wait for more would never end where the
   * services pin the config provider: it cannot move until they have been told to.
   */
  async #converge({ members }: Expansion): Promise<FamilyProblem | undefined> {
    const shared = members.filter(({ service }) => service === undefined);
    const services = members.filter(({ service }) => service !== undefined);
    for (const member of shared) await this.#write(member);
    const late = shared.filter(
      ({ provider }) =>
        !this.#state.revisionsOf(keyOf(provider)).some(({ spec }) => spec.image === provider.spec.package),
    );
    const waiting = new Set(late.length > 0 ? services.filter(changesVersion) : []);
    for (const member of services) if (!waiting.has(member)) await this.#write(member);
    const names = listOf(late.map(({ provider }) => provider.metadata.name));
    return waiting.size > 0
      ? { reason: 'Progressing', message: `the services wait for ${names} to be fetched` }
      : undefined;
  }

  async #write({ provider, present }: Member): Promise<void> {
    if (!present) await this.#context.cluster.cacheOf(PROVIDERS).create(provider);
    if (!present) return;
    if (isDeleting(present)) return this.#replace(present, provider);
    const { labels, annotations } = provider.metadata;
    const metadata = { labels, annotations: replacing(present.metadata.annotations, annotations) };
    await this.#edit(editOf(present, { metadata, spec: replacing(present.spec, provider.spec) }));
  }

  /** A deletion cannot be called off, so the object is let go and made again. Its revision is anchored, and runs on. */
  async #replace(deleted: Provider, member: Provider): Promise<void> {
    if (!survivesDeletion(deleted, this.#state) || deleted.metadata.finalizers?.join() !== PROTECTION_FINALIZER) return;
    const { cluster, events } = this.#context;
    const { name, labels, annotations } = member.metadata;
    await this.#edit(finalizerRemoval(deleted, PROTECTION_FINALIZER));
    const metadata = { name, labels: untracked(labels), annotations: untracked(annotations) };
    await cluster.cacheOf(PROVIDERS).create({ ...member, metadata, status: undefined });
    events.normal(this.#family, 'MemberReplaced', `Provider ${name} was deleted, and is made again as a member.`);
  }

  async #removeMembers(leaving: readonly Provider[]): Promise<FamilyProblem | undefined> {
    this.#staying = await removeMembers(this.#family, leaving, this.#context, this.#memory.removals);
    const staying = [...this.#staying];
    const waiting = staying.filter(([, { holdsObjects }]) => holdsObjects);
    const describe = (some: typeof staying) =>
      some
        .slice(0, 3)
        .map(([name, { why }]) => `${name}: ${why}`)
        .join('; ');
    if (waiting.length > 0) return { reason: 'DeletionWaiting', message: `${describe(waiting)}. ${REMEDIES}` };
    return staying.length > 0 ? { reason: 'Progressing', message: describe(staying) } : undefined;
  }

  async #report(problem: FamilyProblem | undefined): Promise<void> {
    const context = this.#context;
    const members = this.#labelled().map((it) =>
      memberStatus(it, this.#state, this.#staying.get(it.metadata.name)?.why),
    );
    const status = familyStatus(this.#family, members, problem, context.now());
    await this.#edit(editOf(this.#family, { status }));
    if (problem && problem.reason !== 'Progressing' && problem.reason !== conditionOf(this.#family, 'Ready')?.reason) {
      context.events.warning(this.#family, problem.reason, problem.message);
    }
  }

  #record(choice: VersionChoice): Promise<void> {
    return this.#amend({
      finalizers: withFinalizer(this.#family, FAMILY_FINALIZER),
      annotations: { ...stateAnnotations({ [FAMILY_CHOICE]: JSON.stringify(choice) }), [FAMILY_HOLD]: undefined },
    });
  }

  async #amend(metadata: Readonly<Record<string, unknown>>): Promise<void> {
    this.#family = (await this.#edit(editOf(this.#family, { metadata }))) ?? this.#family;
  }

  async #edit<T extends KubeObject>(edit: Edit<T> | undefined): Promise<T | undefined> {
    return edit && patchIfUnchanged(this.#context.cluster.cacheOf<T>(edit.object.kind), edit);
  }

  #labelled(): Provider[] {
    return this.#state.list(PROVIDERS).filter((provider) => isMemberOf(provider, this.#family));
  }
}

/** The family had brought it to this version, and someone has taken it away. */
function hasStrayed(member: Member): boolean {
  return (
    changesVersion(member) && readMembership(member.present)?.reference === readMembership(member.provider)?.reference
  );
}

/** `wanted`, with the fields that it lacks named for removal. */
function replacing(present: object = {}, wanted: object = {}): Record<string, unknown> {
  return { ...Object.fromEntries(Object.keys(present).map((key) => [key, undefined])), ...wanted };
}

/** Only xfam's and Crossplane's keys. Any other may be the mark by which a tool would prune the object again. */
function untracked(entries: StringMap = {}): StringMap {
  const isOwn = (key: string) => /(^|\.)(xfam\.dev|crossplane\.io)\//.test(key) && key !== APPLY_SET_LABEL;
  return Object.fromEntries(Object.entries(entries).filter(([key]) => isOwn(key)));
}
