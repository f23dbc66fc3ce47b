// What the runtime reads of the cluster, and which package each change concerns.
import {
  CONFIG_MAPS,
  DEPLOYMENTS,
  PODS,
  SECRETS,
  SERVICE_ACCOUNTS,
  SERVICES,
  type Deployment,
  type Secret,
  type ServiceAccount,
} from '../../../apis/builtin.ts';
import { IMAGE_CONFIGS } from '../../../apis/image-config.ts';
import { ownersOf, type KubeObject, type StringMap } from '../../../apis/kubernetes.ts';
import { labelOf } from '../../../apis/marks.ts';
import { packageKey } from '../../../apis/package.ts';
import { packageKeyOf, packageNameOf, PROVIDER_REVISIONS, type ProviderRevision } from '../../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import type { Cache } from '../../kube/api.ts';
import { TLS_KEYS } from '../../runtime/certificates.ts';
import { PROVIDER_LABEL, REVISION_LABEL } from '../../runtime/deployment.ts';
import { runtimeSettings } from '../../runtime/settings.ts';
import { STOPS } from '../../runtime/stops.ts';
import { sameJson } from '../../util/hash.ts';
import type { Context } from '../context.ts';

export type Watched = Awaited<ReturnType<typeof watchRuntimes>>;

export function ownerUids(object: KubeObject): string[] {
  return ownersOf(object).map(({ uid }) => uid);
}

export function onSpecChange<T extends KubeObject & { spec?: unknown }>(cache: Cache<T>, changed: () => void): void {
  cache.subscribe((after, before) => {
    if (!after || !before || !sameJson(after.spec, before.spec)) changed();
  });
}

/** Revisions, their settings and what runs for them: the part that the RBAC manager needs too. */
export async function watchWorkloads({ caches, namespace }: Context) {
  const [revisions, runtimeConfigs, imageConfigs, deployments, pods] = await Promise.all([
    caches.objects(PROVIDER_REVISIONS),
    caches.objects(RUNTIME_CONFIGS),
    caches.objects(IMAGE_CONFIGS),
    caches.objects(DEPLOYMENTS, { namespace }),
    caches.metadata(PODS, {
      namespace,
      labelSelector: REVISION_LABEL,
      // An evicted pod lingers, but runs nothing.
      fieldSelector: 'status.phase!=Failed,status.phase!=Succeeded',
    }),
  ]);
  const deploymentsByOwner = deployments.index(ownerUids);
  const podsByRevision = pods.index((pod) => [labelOf(pod, REVISION_LABEL) ?? '']);
  return {
    revisions,
    runtimeConfigs,
    imageConfigs,
    deployments,
    pods,
    revisionsOfPackage: revisions.index((revision) => [packageNameOf(revision)]),
    deploymentsOf: ({ metadata }: ProviderRevision) => deploymentsByOwner(metadata.uid ?? ''),
    podsOf: ({ metadata }: ProviderRevision) => podsByRevision(metadata.name),
    settingsOf: (revision: ProviderRevision) =>
      runtimeSettings(revision, {
        imageConfigs: imageConfigs.list(),
        runtimeConfig: (name) => runtimeConfigs.get(name),
      }),
  };
}

export async function watchRuntimes(context: Context, wake: (packageKey: string) => void) {
  const { caches, namespace } = context;
  const [workloads, services, accounts, secrets, stops] = await Promise.all([
    watchWorkloads(context),
    caches.objects(SERVICES, { namespace }),
    caches.objects(SERVICE_ACCOUNTS, { namespace }),
    caches.objects(SECRETS, { namespace, fieldSelector: 'type!=helm.sh/release.v1', trim: onlyTls }),
    caches.objects(CONFIG_MAPS, { namespace, fieldSelector: `metadata.name=${STOPS}` }),
  ]);
  const { revisions, deployments, pods } = workloads;

  const wakeAll = () => new Set(revisions.list().map(packageKeyOf)).forEach((key) => wake(key));
  const wakeLabelled = (labels: StringMap = {}) => {
    const revision = revisions.get(labels[REVISION_LABEL] ?? '');
    const provider = labels[PROVIDER_LABEL];
    if (revision) wake(packageKeyOf(revision));
    else if (provider !== undefined) wake(packageKey('Provider', provider));
  };
  onSpecChange(workloads.runtimeConfigs, wakeAll);
  onSpecChange(workloads.imageConfigs, wakeAll);
  stops.subscribe(wakeAll);
  deployments.subscribe((after, before) => wakeLabelled((after ?? before)?.spec?.selector.matchLabels));
  pods.subscribe((after, before) => {
    if (!after) wakeLabelled(before?.metadata.labels);
  });

  // One more sharer of an account is no news to the others, nor is the end of one.
  const accountChanged = (after: ServiceAccount, before: ServiceAccount) =>
    !sameJson(withoutOwners(after), withoutOwners(before)) ||
    ownersOf(before).some(({ name, uid }) => revisions.get(name) && !ownerUids(after).includes(uid));

  return {
    ...workloads,
    services,
    accounts,
    secrets,
    stops,
    servicesByOwner: services.index(ownerUids),
    deploymentsByProvider: deployments.index(({ spec }) => [spec?.selector.matchLabels?.[PROVIDER_LABEL] ?? '']),
    podsByProvider: pods.index((pod) => [labelOf(pod, PROVIDER_LABEL) ?? '']),
    specGeneration: trackSpecGenerations(deployments),
    /** Each reads an object by name, and wakes the revision's package when that object next changes or appears. */
    follow: {
      deployment: follower(deployments, wake),
      service: follower(services, wake),
      secret: follower(secrets, wake),
      account: follower(accounts, wake, accountChanged),
    },
  };
}

function follower<T extends KubeObject>(
  cache: Cache<T>,
  wake: (packageKey: string) => void,
  matters: (after: T, before: T) => boolean = () => true,
) {
  const readers = new Map<string, Set<string>>();
  cache.subscribe((after, before) => {
    if (after && before && !matters(after, before)) return;
    const name = (after ?? before)?.metadata.name ?? '';
    const waiting = readers.get(name);
    readers.delete(name);
    waiting?.forEach((key) => wake(key));
  });
  return (name: string, revision: ProviderRevision): T | undefined => {
    readers.set(name, (readers.get(name) ?? new Set<string>()).add(packageKeyOf(revision)));
    return cache.get(name);
  };
}

/** Gives the generation at which a Deployment's spec last changed, as far as this process has seen. */
function trackSpecGenerations(deployments: Cache<Deployment>): (deployment: Deployment) => number {
  const unchanged = new Map<string | undefined, { generation?: number; since: number }>();
  const specGeneration = ({ metadata: { uid, generation } }: Deployment) => {
    const known = unchanged.get(uid);
    return known && known.generation === generation ? known.since : (generation ?? 0);
  };
  deployments.subscribe((after, before) => {
    if (!before) return;
    const { uid } = before.metadata;
    if (after && after.metadata.uid === uid && sameJson(after.spec, before.spec)) {
      unchanged.set(uid, { generation: after.metadata.generation, since: specGeneration(before) });
    } else {
      unchanged.delete(uid);
    }
  });
  return specGeneration;
}

function withoutOwners({ metadata: { labels, annotations, uid }, imagePullSecrets }: ServiceAccount) {
  return { uid, labels, annotations, imagePullSecrets };
}

/** The namespace also holds cloud credentials, which have no business in this process's memory. */
function onlyTls(secret: Secret): Secret {
  const entries = Object.entries(secret.data ?? {}).filter(([key]) => TLS_KEYS.some((kept) => kept === key));
  const { 'kubectl.kubernetes.io/last-applied-configuration': _copy, ...annotations } =
    secret.metadata.annotations ?? {};
  return { ...secret, metadata: { ...secret.metadata, annotations }, data: Object.fromEntries(entries) };
}
