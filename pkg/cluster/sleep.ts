// Finds the providers that sleep, could sleep or are kept awake by a webhook, for `status`, `plan`, `trim` and `doctor`.
import { z } from 'zod';
import { MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS } from '../../apis/builtin.ts';
import { type KubeObject, namesOf, type Resource } from '../../apis/kubernetes.ts';
import { annotationOf, labelOf, REVISION_LABEL, SLEEP_AFTER, START_CHECK_LABEL } from '../../apis/metadata.ts';
import { hasRuntime, packageKeyOf } from '../../apis/package-kinds.ts';
import { providerKey, nameInKey } from '../../apis/package.ts';
import type { Revision } from '../../apis/revision.ts';
import type { Kube } from '../client/kube/api.ts';
import { ifForbidden } from '../client/kube/errors.ts';
import { nonEmpty, type ObjectCounts } from '../format/crd/counts.ts';
import { recordedOptionalKinds } from '../model/lifecycle/activation.ts';
import { webhookConfigurationName } from '../model/lifecycle/objects.ts';
import { decideReplicas } from '../model/lifecycle/replicas.ts';
import { type AdmissionRule, controlledCrds, isAsleep, kindsNeedingWebhooks } from '../model/lifecycle/sleep.ts';
import type { SleepEntry } from '../model/report/sleep.ts';
import { renderDeployment } from '../model/runtime/deployment.ts';
import { podMemoryRequest } from '../model/runtime/quota.ts';
import { runtimeSettings } from '../model/runtime/settings.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import { groupBy } from '../util/collections.ts';
import { mapParallel } from '../util/parallel.ts';
import { parseQuantity } from '../util/quantity.ts';
import { readCompositions } from './compositions.ts';
import { countObjects } from './objects.ts';

interface PodMetrics extends KubeObject {
  readonly containers?: readonly { readonly usage?: { readonly memory?: string } }[];
}

const POD_METRICS: Resource<PodMetrics> = {
  group: 'metrics.k8s.io',
  version: 'v1beta1',
  kind: 'PodMetrics',
  plural: 'pods',
  namespaced: true,
};
const METRICS_TIMEOUT_MS = 2000;

const Rule = z.object({ apiGroups: z.array(z.string()).default([]), resources: z.array(z.string()).default([]) });
const Configuration = z.object({ webhooks: z.array(z.object({ rules: z.array(Rule).default([]) })).default([]) });

/** Reads the rules of the webhook configurations that package `key` has installed. Undefined if it has none. */
export async function readAdmissionRules(kube: Kube, key: string): Promise<AdmissionRule[] | undefined> {
  const read = (resource: Resource<KubeObject>) => kube.objects(resource).get(webhookConfigurationName(key));
  const found = (await Promise.all([VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS].map(read))).filter(
    (one) => one !== undefined,
  );
  const webhooks = found.flatMap((one) => Configuration.parse(one).webhooks);
  return found.length > 0 ? webhooks.flatMap(({ rules }) => rules) : undefined;
}

export interface SleepSurvey {
  /** Absent from an offline plan. */
  readonly kube: Kube | undefined;
  readonly namespace: string;
  /** The revisions to judge, if not the committed ones. They need not exist yet. */
  readonly revisions?: readonly Revision[];
  /** By package key: existing CRDs that the package is about to take over. */
  readonly inherited?: ReadonlyMap<string, readonly string[]>;
  /** Tells which of these CRDs have objects. Gives undefined if that is not worth finding out. */
  readonly count: (crds: readonly string[]) => Promise<ObjectCounts | undefined>;
}

/** A survey's `count` for a caller that has counted some kinds already. It asks only about the other kinds. */
export async function findOccupiedKinds(
  kube: Kube,
  crds: readonly string[],
  known: ObjectCounts,
): Promise<ObjectCounts> {
  const others = crds.filter((name) => !known.has(name));
  return new Map([...known, ...(await countObjects(kube, others, { atMost: 1 }))]);
}

/** An entry for each of xfam's providers that sleeps, whose kinds are all empty, or that was asked to sleep and cannot. */
export async function surveySleep(state: ClusterState, survey: SleepSurvey): Promise<SleepEntry[]> {
  const {
    kube,
    namespace,
    revisions = state.revisions.filter((one) => state.committedRevision(packageKeyOf(one)) === one),
  } = survey;
  const candidates = revisions.filter(hasRuntime).flatMap((revision) => {
    const key = packageKeyOf(revision);
    const awake = decideReplicas(revision, state, { counts: new Map(), isAwake: true });
    const settings = runtimeSettings(revision, state);
    if (state.managerOf(key) !== 'xfam' || 'needs' in awake || awake.replicas === 0 || typeof settings === 'string')
      return [];
    const requested = awake.replicas * podMemoryRequest(renderDeployment(settings, namespace).spec?.template.spec);
    return [
      {
        key,
        revision,
        requested,
        onlyConfigs: awake.isKeptByConfigs,
        crds: [...namesOf(controlledCrds(key, state)), ...(survey.inherited?.get(key) ?? [])],
      },
    ];
  });
  const counts = await survey.count(candidates.flatMap(({ crds }) => crds));

  const entries = await mapParallel(candidates, 4, async ({ key, revision, crds, requested, onlyConfigs }) => {
    const pkg = state.packageOf(key);
    const inUse = counts && [...nonEmpty(crds, counts).keys()];
    const sleepAfter = annotationOf(pkg, SLEEP_AFTER);
    const entry = {
      name: nameInKey(key),
      sleepAfter,
      ...(requested > 0 && { memory: { bytes: requested, source: 'requested' as const } }),
    };
    if (isAsleep(revision, state)) return [{ ...entry, state: 'asleep' as const, inUse }];
    // With only ProviderConfig kinds and no ProviderConfig, a provider is idle and has no pod anyway.
    if ((inUse?.length !== 0 && sleepAfter === undefined) || (onlyConfigs && inUse?.length === 0)) return [];
    const kinds =
      kindsNeedingWebhooks(revision, state, undefined) ??
      kindsNeedingWebhooks(
        revision,
        state,
        await (kube && readAdmissionRules(kube, key).catch(ifForbidden(undefined))),
      );
    if (kinds?.length === 0) return inUse?.length === 0 ? [{ ...entry, state: 'couldSleep' as const }] : [];
    const optional = new Map(recordedOptionalKinds(revision).map((kind) => [kind.name, kind]));
    const trimmable = kinds?.map((name) => (counts?.get(name) === 0 ? optional.get(name) : undefined));
    return [{ ...entry, state: 'keptAwake' as const, webhookKinds: kinds ?? [], trimmable }];
  }).then((lists) => lists.flat());

  const mayBeTrimmed = entries.some((one) => 'trimmable' in one && one.trimmable?.every(Boolean));
  const compositions = kube && mayBeTrimmed ? await readCompositions(kube) : undefined;
  const isComposed = ({ group, kind }: { group: string; kind: string }) =>
    compositions?.mentions.some((mention) => mention.group === group && (mention.kind ?? kind) === kind);
  const measured = kube && entries.length > 0 ? await measureMemory(kube, namespace) : undefined;
  return entries.map((found): SleepEntry => {
    const { trimmable, ...entry } = { trimmable: undefined, ...found };
    const bytes = measured?.get(state.committedRevision(providerKey(entry.name))?.metadata.name);
    return {
      ...entry,
      ...(bytes && { memory: { bytes, source: 'measured' } }),
      ...(trimmable && { wouldTrimHelp: trimmable.every((kind) => kind && !isComposed(kind)) }),
    };
  });
}

/** The memory that each revision's pods use, by the revision's name. Undefined if the metrics API does not answer. */
async function measureMemory(kube: Kube, namespace: string): Promise<Map<string | undefined, number> | undefined> {
  const options = { namespace, labelSelector: REVISION_LABEL, signal: AbortSignal.timeout(METRICS_TIMEOUT_MS) };
  const pods = await kube
    .objects(POD_METRICS)
    .list(options)
    .catch(() => undefined);
  const byRevision = groupBy(pods?.filter((pod) => !labelOf(pod, START_CHECK_LABEL)) ?? [], (pod) =>
    labelOf(pod, REVISION_LABEL),
  );
  const totalBytes = (some: readonly PodMetrics[]) =>
    some
      .flatMap(({ containers = [] }) => containers)
      .reduce((sum, { usage }) => sum + (parseQuantity(usage?.memory ?? 0) || 0), 0);
  return pods && new Map([...byRevision].map(([name, some]) => [name, totalBytes(some)]));
}
