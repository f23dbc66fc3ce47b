// One reconcile of a ProviderFamily: choose a version, check every member at that version, record the version on the
// family, and write the members.
import { CRDS } from '../../../apis/builtin.ts';
import { conditionOf } from '../../../apis/conditions.ts';
import { crdNameOf } from '../../../apis/crd.ts';
import {
  FAMILIES,
  FAMILY_CHOICE,
  FAMILY_FINALIZER,
  FAMILY_HOLD,
  type ProviderFamily,
  ROUTINE_FAMILY_REASONS,
  VersionChoice,
} from '../../../apis/family.ts';
import { isDeleting, type KubeObject, StringMap } from '../../../apis/kubernetes.ts';
import { APPLY_SET_LABEL, isPaused, PROTECTION_FINALIZER, stateAnnotations, UNDELETE } from '../../../apis/metadata.ts';
import { keyOf, PROVIDERS, type Provider } from '../../../apis/package.ts';
import { ApiError } from '../../client/kube/errors.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import type { PackageSource } from '../../format/xpkg/content.ts';
import { pauseOf } from '../../model/lifecycle/cutover.ts';
import { replacementEdit, editOf, finalizerRemoval, withFinalizer, type Edit } from '../../model/lifecycle/edits.ts';
import { changesVersion, holdAnnotationValue, restoredHold, survivesDeletion } from '../../model/lifecycle/family.ts';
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
import { listOf } from '../../util/text.ts';
import type { Context } from '../context.ts';
import type { BackoffCache } from './backoff.ts';
import { checkMembers, deleteStartCheckPods } from './checks.ts';
import { REMOVAL_ADVICE, removeMembers, type PendingRemoval } from './remove.ts';
import { familyStatus, findFamilyRollout, memberStatus, type FamilyProblem } from './status.ts';

export interface FamilyBackoffs {
  readonly problems: BackoffCache<FamilyProblem>;
  readonly removals: BackoffCache<PendingRemoval>;
}

export class FamilyReconciler {
  readonly #context: Context;
  readonly #source: PackageSource;
  readonly #memory: FamilyBackoffs;
  #family: ProviderFamily;
  readonly #state: ClusterState;
  #pendingRemovals: ReadonlyMap<string, PendingRemoval> = new Map();

  constructor(family: ProviderFamily, context: Context, source: PackageSource, memory: FamilyBackoffs) {
    this.#family = family;
    this.#context = context;
    this.#source = source;
    this.#memory = memory;
    this.#state = context.cluster.state;
  }

  async run(): Promise<void> {
    // If the ProviderFamily CRD itself is being deleted, the members are left alone, so that a recreated family adopts
    // them.
    if (isDeleting(this.#family) && (await this.#isKindDeleted())) {
      await this.#edit(finalizerRemoval(this.#family, FAMILY_FINALIZER));
      return;
    }
    const problem = await this.#reconcileMembers().catch(async (error: unknown) => {
      const isRefusal = error instanceof ApiError && ![404, 409].includes(error.status);
      if (isRefusal) await this.#writeStatus({ reason: 'WriteFailed', message: error.message });
      throw error;
    });
    const isDone = isDeleting(this.#family) && !isPaused(this.#family) && this.#labelledMembers().length === 0;
    if (isDone) await this.#edit(finalizerRemoval(this.#family, FAMILY_FINALIZER));
    else await this.#writeStatus(problem);
  }

  /**
   * True if the ProviderFamily CRD is gone or terminating. Reads it from the API server, as the watch of CRDs may lag
   * behind that of families.
   */
  async #isKindDeleted(): Promise<boolean> {
    const crd = await this.#context.kube.metadata(CRDS).get(crdNameOf(FAMILIES));
    return !crd || isDeleting(crd);
  }

  /**
   * Creates, updates and removes members. Returns what keeps the family from being Ready, apart from the health of its
   * members.
   */
  async #reconcileMembers(): Promise<FamilyProblem | undefined> {
    if (isPaused(this.#family)) return pauseOf(this.#family);
    if (isDeleting(this.#family)) return this.#removeMembers(this.#labelledMembers());

    const refusal = currentChoice(this.#family) ? undefined : await this.#withBackoff(() => this.#chooseAndCheck());
    const choice = currentChoice(this.#family);
    if (!choice) return refusal;
    await this.#recordChoice(choice);
    if (this.#mayHaveCheckPods) await deleteStartCheckPods(this.#context, this.#family);
    const expansion = expandMembers(this.#family, choice, this.#state);
    // Restoring the version of a member that a user edited is a version change too, so it is checked first.
    const edited = expansion.members.filter(wasEditedByHand);
    const problem =
      edited.length > 0 || expansion.conflict
        ? await this.#withBackoff(() => this.#checkMembers(expansion, edited))
        : undefined;
    return problem ?? (await this.#writeMembers(expansion)) ?? this.#removeMembers(expansion.leaving);
  }

  /**
   * Runs a step that reads registries, and turns its errors into problems. A failed step is repeated with backoff, or
   * when the family or a member changes.
   */
  #withBackoff(step: () => Promise<FamilyProblem | undefined>): Promise<FamilyProblem | undefined> {
    const { metadata, spec } = this.#family;
    const members = this.#labelledMembers().map((it) => [it.spec.package, it.metadata.annotations]);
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

  /** Chooses the version for the family's spec, and records it if every member passes the checks at that version. */
  async #chooseAndCheck(): Promise<FamilyProblem | undefined> {
    const context = this.#context;
    const choice = await chooseInCluster(this.#family, this.#state, this.#source, context.signal);
    const expansion = expandMembers(this.#family, choice, this.#state);
    const problem = await this.#checkMembers(expansion, expansion.members.filter(changesVersion), true);
    if (problem?.reason === 'UpgradeHeld') {
      await this.#editMetadata({ annotations: stateAnnotations({ [FAMILY_HOLD]: holdAnnotationValue(this.#family) }) });
    }
    if (problem) return problem;
    const message = restoredHold(this.#family);
    if (message) return { reason: 'UpgradeHeld', message };
    await this.#recordChoice(choice);
    context.events.normal(this.#family, 'VersionChosen', `Every member is to run ${choice.version}.`);

    return undefined;
  }

  #checkMembers(expansion: Expansion, changing: readonly Member[], withStartCheck = false) {
    return checkMembers(this.#context, this.#source, { family: this.#family, expansion, changing, withStartCheck });
  }

  /** True if the spec has just changed or a check was under way, so that start check pods may be left. */
  get #mayHaveCheckPods(): boolean {
    const { reason = '', observedGeneration } = conditionOf(this.#family, 'Ready') ?? {};
    return (
      observedGeneration !== this.#family.metadata.generation || ['CheckingMembers', 'UpgradeHeld'].includes(reason)
    );
  }

  /**
   * Writes the shared members, and then the services once the shared members have revisions of the new version. Waiting
   * for those revisions to be active would deadlock where the services pin the config provider's exact version.
   */
  async #writeMembers({ members }: Expansion): Promise<FamilyProblem | undefined> {
    const shared = members.filter(({ service }) => service === undefined);
    const services = members.filter(({ service }) => service !== undefined);
    for (const member of shared) await this.#writeMember(member);
    const late = shared.filter(
      ({ provider }) =>
        !this.#state.revisionsOf(keyOf(provider)).some(({ spec }) => spec.image === provider.spec.package),
    );
    const waiting = new Set(late.length > 0 ? services.filter(changesVersion) : []);
    for (const member of services) if (!waiting.has(member)) await this.#writeMember(member);
    const names = listOf(late.map(({ provider }) => provider.metadata.name));
    return waiting.size > 0
      ? { reason: 'Progressing', message: `the services wait for ${names} to be fetched` }
      : undefined;
  }

  /** Creates the member's Provider, or patches it to the family's image and settings. */
  async #writeMember({ provider, present }: Member): Promise<void> {
    if (!present) await this.#context.cluster.cacheOf(PROVIDERS).create(provider);
    if (!present) return;
    if (isDeleting(present)) return this.#undeleteMember(present);
    await this.#edit(replacementEdit(present, provider));
  }

  /** Has the deletion of a member taken back, by the annotation that a user would set. Its pod keeps running. */
  async #undeleteMember(deleted: Provider): Promise<void> {
    if (!survivesDeletion(deleted, this.#state) || deleted.metadata.finalizers?.join() !== PROTECTION_FINALIZER) return;
    const { name, labels, annotations } = deleted.metadata;
    const metadata = {
      labels: trackingKeyRemovals(labels),
      annotations: { ...trackingKeyRemovals(annotations), [UNDELETE]: 'true' },
    };
    if (!(await this.#edit(editOf(deleted, { metadata })))) return;
    const message = `Provider ${name} was deleted, and is recreated as a member.`;
    this.#context.events.normal(this.#family, 'MemberReplaced', message);
  }

  /** Removes former members. Returns a problem while any of them remains. */
  async #removeMembers(leaving: readonly Provider[]): Promise<FamilyProblem | undefined> {
    this.#pendingRemovals = await removeMembers(this.#family, leaving, this.#context, this.#memory.removals);
    const pendingRemovals = [...this.#pendingRemovals];
    const waiting = pendingRemovals.filter(([, { holdsObjects }]) => holdsObjects);
    const describe = (some: typeof pendingRemovals) =>
      some
        .slice(0, 3)
        .map(([name, { why }]) => `${name}: ${why}`)
        .join('; ');
    if (waiting.length > 0) return { reason: 'DeletionWaiting', message: `${describe(waiting)}. ${REMOVAL_ADVICE}` };
    const reason = isDeleting(this.#family) ? 'Deleting' : 'Progressing';
    return pendingRemovals.length > 0 ? { reason, message: describe(pendingRemovals) } : undefined;
  }

  async #writeStatus(own: FamilyProblem | undefined): Promise<void> {
    const context = this.#context;
    const rollout = findFamilyRollout(this.#labelledMembers(), this.#state);
    const problem = own ?? (rollout && { reason: rollout.reason, message: rollout.message });
    const members = this.#labelledMembers().map((it) =>
      memberStatus(it, this.#state, this.#pendingRemovals.get(it.metadata.name)?.why),
    );
    const status = familyStatus(this.#family, members, problem, context.now(), rollout);
    await this.#edit(editOf(this.#family, { status }));
    if (
      problem &&
      !ROUTINE_FAMILY_REASONS.has(problem.reason) &&
      problem.reason !== conditionOf(this.#family, 'Ready')?.reason
    ) {
      context.events.warning(this.#family, problem.reason, problem.message);
    }
  }

  /** Stores the chosen version on the family and adds its finalizer. Members are written only after this. */
  #recordChoice(choice: VersionChoice): Promise<void> {
    return this.#editMetadata({
      finalizers: withFinalizer(this.#family, FAMILY_FINALIZER),
      annotations: { ...stateAnnotations({ [FAMILY_CHOICE]: JSON.stringify(choice) }), [FAMILY_HOLD]: undefined },
    });
  }

  async #editMetadata(metadata: Readonly<Record<string, unknown>>): Promise<void> {
    this.#family = (await this.#edit(editOf(this.#family, { metadata }))) ?? this.#family;
  }

  async #edit<T extends KubeObject>(edit: Edit<T> | undefined): Promise<T | undefined> {
    return edit && patchIfUnchanged(this.#context.cluster.cacheOf<T>(edit.object.kind), edit);
  }

  #labelledMembers(): Provider[] {
    return this.#state.list(PROVIDERS).filter((provider) => isMemberOf(provider, this.#family));
  }
}

/** True if the family has already set the member to this version, and someone has changed its spec.package since. */
function wasEditedByHand(member: Member): boolean {
  return (
    changesVersion(member) && readMembership(member.present)?.reference === readMembership(member.provider)?.reference
  );
}

/**
 * An edit's entries that remove all labels or annotations but xfam's and Crossplane's. Any other may be the tracking key
 * by which a GitOps tool would prune the object again.
 */
function trackingKeyRemovals(entries: StringMap = {}): Record<string, undefined> {
  const isOwn = (key: string) => /(^|\.)(xfam\.dev|crossplane\.io)\//.test(key) && key !== APPLY_SET_LABEL;
  return Object.fromEntries(Object.keys(entries).flatMap((key) => (isOwn(key) ? [] : [[key, undefined]])));
}
