// Plans a trim and predicts its effect on CRDs and pods. Writes nothing.
import { ACTIVATION_POLICIES, TRIM_POLICY } from '../../../apis/activation-policy.ts';
import { CRD } from '../../../apis/installed.ts';
import { idOf, isDeleting, namesOf } from '../../../apis/kubernetes.ts';
import { isPaused } from '../../../apis/metadata.ts';
import { nameInKey } from '../../../apis/package.ts';
import type { Kube } from '../../client/kube/api.ts';
import { isUsableCrd } from '../../cluster/activation-policies.ts';
import { countObjects } from '../../cluster/objects.ts';
import type { ClusterClient } from '../../cluster/read.ts';
import { findOccupiedKinds, surveySleep } from '../../cluster/sleep.ts';
import { readUsage } from '../../cluster/usage.ts';
import type { Mentions } from '../../format/compositions/mentions.ts';
import type { ObjectCounts } from '../../format/crd/counts.ts';
import { globMatcher } from '../../format/crd/selection.ts';
import { activationMatcher, recordedOptionalKinds, spareCrds } from '../../model/lifecycle/activation.ts';
import { currentReplicas, desiredReplicas } from '../../model/lifecycle/replicas.ts';
import type { SleepEntry } from '../../model/report/sleep.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { listProviderKinds, type ProviderKinds, unmatchedGlobs, withKindNames } from '../../model/usage/kinds.ts';
import { rememberedKeeps, decideTrim, type PolicyChanges, withPolicies } from '../../model/usage/policies.ts';
import { mapParallel } from '../../util/parallel.ts';

export interface TrimRequest {
  readonly manifests: Mentions;
  readonly keep: readonly string[];
  /** Globs over the `--keep` patterns of earlier trims. Those that match are no longer kept. */
  readonly forget?: readonly string[];
  /** If false, kinds are only added. */
  readonly remove: boolean;
}

export interface Change {
  readonly before: number;
  readonly after: number;
}

/** `-o json` prints this type, so fields may be added but not changed. */
export interface TrimPlan extends PolicyChanges {
  /** The numbers count every CRD of the cluster. */
  readonly crds: Change & { readonly added: readonly string[]; readonly removed: readonly string[] };
  readonly pods: Change;
  readonly providers: readonly { readonly name: string; readonly crds: Change; readonly pods: Change }[];
  readonly kept: readonly { readonly kind: string; readonly reasons: readonly string[] }[];
  readonly untrimmed: readonly { readonly name: string; readonly reason: string }[];
  readonly unread: readonly string[];
  readonly notes: readonly string[];
  /** Set when Crossplane manages every Provider: the unused CRDs, which stay because Crossplane removes none. */
  readonly leftByCrossplane?: readonly string[];
  /** The providers that sleep, could sleep or are kept awake once the trim is done. */
  readonly sleep?: readonly SleepEntry[];
}

/** Adds to `plan` which providers could sleep with the kinds that it leaves. `counts` has the kinds counted so far. */
async function withSleep(
  { kube, namespace }: ClusterClient,
  state: ClusterState,
  plan: TrimPlan,
  counts: ObjectCounts,
): Promise<TrimPlan> {
  const after = withPolicies(state, plan).with(
    [],
    plan.crds.removed.map((name) => `${CRD}/${name}`),
  );
  const count = (crds: readonly string[]) => findOccupiedKinds(kube, crds, counts);
  return { ...plan, sleep: await surveySleep(after, { kube, namespace, count }) };
}

/** Finds the kinds in use, and plans the policies that keep only those. */
export async function planTrim(client: ClusterClient, state: ClusterState, request: TrimRequest): Promise<TrimPlan> {
  const { kube } = client;
  const providers = withKindNames(listProviderKinds(state), await kube.discoverAll());
  const isAllCrossplanes = providers.length > 0 && providers.every(({ key }) => state.managerOf(key) === 'crossplane');
  const findObstacle = (one: ProviderKinds) => whyNotTrimmable(one, state, isAllCrossplanes);
  const trimmed = providers.filter((one) => request.remove && one.kinds.length > 0 && !findObstacle(one));
  const spared = providers.filter((one) => !trimmed.includes(one));
  // Include the Providers that are not trimmed: their objects may refer to kinds of a Provider that is.
  const kinds = providers.flatMap((one) => one.kinds);
  const { needs, unread, counts, notes = [] } = await readUsage(kube, state, kinds, request.manifests);
  const earlier = request.remove ? [] : (state.get(ACTIVATION_POLICIES, TRIM_POLICY)?.spec.activate ?? []);
  const isForgotten = (glob: string) => request.forget?.includes(glob) || globMatcher(request.forget ?? [])(glob);
  const remembered = [...rememberedKeeps(state, needs).filter((glob) => !isForgotten(glob)), ...request.keep];
  const { reasons, ...decided } = decideTrim(
    { trimmed, spared },
    needs,
    [...earlier, ...remembered],
    state,
    remembered,
  );
  const hasChoice = providers.some((one) => one.isSafeStart && one.kinds.length > 0) || request.keep.length > 0;
  const changes = hasChoice ? decided : { policies: [], deleted: [] };
  const unused = trimmed.flatMap((one) => one.kinds.map(({ name }) => name)).filter((name) => !reasons.has(name));
  const plan: TrimPlan = {
    ...(await predictTrim(kube, state, changes)),
    kept: [...reasons].map(([kind, why]) => ({ kind, reasons: why })).sort((a, b) => a.kind.localeCompare(b.kind)),
    untrimmed: providers.flatMap((one) => {
      const reason = one.kinds.length > 0 && findObstacle(one);
      return reason ? [{ name: nameInKey(one.key), reason }] : [];
    }),
    unread,
    notes: [
      ...notes,
      ...unmatchedGlobs(request.keep, state, providers).map(
        (glob) =>
          `--keep ${glob} matches no kind. It takes the name of a CRD, such as buckets.s3.aws.upbound.io, or a glob.`,
      ),
    ],
    ...(isAllCrossplanes && request.remove && { leftByCrossplane: unused.filter((name) => state.crd(name)) }),
  };
  return withSleep(client, state, plan, counts);
}

/** Predicts the CRDs and pods that result from these policy changes, assuming that every removable CRD is empty. */
export async function predictTrim(kube: Kube, state: ClusterState, changes: PolicyChanges): Promise<TrimPlan> {
  const decided = withPolicies(state, changes);
  const moves = listProviderKinds(state).map((provider) => {
    const { key, kinds, isSafeStart } = provider;
    const names = isSafeStart && !isPausedOrDeleting(key, state) ? kinds.map(({ name }) => name) : [];
    const isActivated = activationMatcher(key, decided);
    const added = names.filter((name) => isActivated(name) && !isUsableCrd(state.crd(name)));
    return {
      key,
      added,
      removed: whyNotTrimmable(provider, state, false) ? [] : spareCrds(key, names, decided, false),
    };
  });
  const [added, removed] = [moves.flatMap((one) => one.added), moves.flatMap((one) => one.removed)];
  const after = decided.with([], removed.map(idOf));
  const providers = await mapParallel(moves, 4, async (move) => {
    const before = state.crdsOf(move.key).length;
    return {
      name: nameInKey(move.key),
      crds: { before, after: before + move.added.length - move.removed.length },
      pods: await predictPods(kube, move.key, state, after),
    };
  });
  const pods = (when: keyof Change) => providers.reduce((sum, one) => sum + one.pods[when], 0);
  const before = state.crds.length;
  return {
    ...changes,
    crds: {
      before,
      after: before + added.length - removed.length,
      added: added.sort(),
      removed: namesOf(removed).sort(),
    },
    pods: { before: pods('before'), after: pods('after') },
    providers,
    kept: [],
    untrimmed: [],
    unread: [],
    notes: [],
  };
}

/** Returns a Provider's replica count now, and in the state `after` the trim. */
async function predictPods(kube: Kube, key: string, state: ClusterState, after: ClusterState): Promise<Change> {
  const revision = state.committedRevision(key);
  const desired = async (cluster: ClusterState) =>
    (await desiredReplicas(revision, cluster, (crds) => countObjects(kube, crds, { atMost: 1 }))).replicas;
  const [before, untrimmed, trimmed] = [currentReplicas(revision, state), await desired(state), await desired(after)];
  return { before, after: trimmed === untrimmed && trimmed > 0 ? before : trimmed };
}

/** Returns why a Provider's kinds cannot be trimmed, or undefined if they can. */
function whyNotTrimmable(
  { key, isSafeStart }: ProviderKinds,
  state: ClusterState,
  isAllCrossplanes: boolean,
): string | undefined {
  if (!isSafeStart) return 'its package lacks the capability safe-start';
  if (state.managerOf(key) === 'crossplane') return isAllCrossplanes ? undefined : 'Crossplane manages it';
  if (isPausedOrDeleting(key, state)) return 'it is paused, or being deleted';
  const isRecorded = recordedOptionalKinds(state.committedRevision(key)).length > 0;
  return isRecorded
    ? undefined
    : 'xfam has no list of its optional kinds. If it has some, check that xfam is up to date';
}

function isPausedOrDeleting(key: string, state: ClusterState): boolean {
  return [state.packageOf(key), state.committedRevision(key)].some((one) => one && (isPaused(one) || isDeleting(one)));
}
