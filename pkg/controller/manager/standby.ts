// Watches Crossplane's Deployments and Leases, so that xfam and Crossplane never manage the same package.
import { DEPLOYMENTS, type Deployment } from '../../../apis/builtin.ts';
import { crossplaneTraits, unsupportedCrossplaneMessage } from '../../../apis/crossplane-versions.ts';
import { FAMILIES } from '../../../apis/family.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { leaseExpiryTime, LEASES } from '../../../apis/lease.ts';
import { isHandedOver } from '../../../apis/metadata.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../../apis/revision.ts';
import { readFence } from '../../cluster/fence.ts';
import type { AnyResource } from '../../cluster/kinds.ts';
import { crossplaneNamespaces } from '../../cluster/namespace.ts';
import { asksForXfam } from '../../model/sharing/selection.ts';
import type { ClusterEnvironment } from '../../model/state/cluster-state.ts';
import {
  findCrossplane,
  crossplaneLease,
  isCrossplaneJob,
  type Job,
  type ManageProviders,
  type Manager,
  type CrossplaneJob,
  evidenceOfCrossplane,
} from '../../model/state/managers.ts';
import { sameJson } from '../../util/hash.ts';
import type { Context } from '../context.ts';

export interface Standby {
  /** Why xfam must not run `job` now. Undefined if it may. */
  reasonFor(job: Job): string | undefined;
  /**
   * Who does each of this process's jobs for the packages that are not handed over, and how Crossplane is installed.
   */
  environment(): ClusterEnvironment;
  /**
   * Calls `listener` when the result of `reasonFor` or `environment` changes. Returns the function that unsubscribes.
   */
  subscribe(listener: () => void): () => void;
}

interface CrossplaneDetector {
  evidence(job: CrossplaneJob): string | undefined;
  deployments(): Deployment[];
  /** The times at which Crossplane's live Leases expire. */
  expiryTimes(): number[];
}

export interface StandbyOptions {
  readonly jobs: readonly Job[];
  readonly manageProviders?: ManageProviders;
  /** Leave Crossplane its packages even while it is stopped. */
  readonly besideCrossplane?: boolean;
}

export async function watchCrossplane(context: Context, options: StandbyOptions): Promise<Standby> {
  const shared = options.jobs.filter(isCrossplaneJob);
  const listeners = new Set<() => void>();
  let evidenceByJob = new Map<Job, string | undefined>();
  let detectors: CrossplaneDetector[] = [];
  let hasRequests: (() => boolean) | undefined;
  /**
   * Whether xfam has Providers to manage beside Crossplane. It is never reset, as the jobs must also run for a
   * hand-back.
   */
  let isSharing = false;
  let lastAnswers: unknown;

  const reasonFor = (job: Job) => {
    const version = evidenceByJob.get('packages') && environment().crossplane?.version;
    if (version && !crossplaneTraits(version).isSupported) return unsupportedCrossplaneMessage(version);
    return isSharing ? undefined : evidenceByJob.get(job);
  };
  const managerOfJob = (job: Job): Manager | undefined =>
    !evidenceByJob.has(job) ? undefined : evidenceByJob.get(job) ? 'crossplane' : 'xfam';
  const environment = () => ({
    manager: managerOfJob('packages'),
    rbacManager: managerOfJob('rbac'),
    crossplane: findCrossplane(detectors.flatMap((detector) => detector.deployments())),
  });

  const queue = context.queue('standby', reconcile);

  async function reconcile() {
    // Evaluate first, so that stopping the jobs does not wait for new watches. Those are needed only while Crossplane
    // runs.
    evaluate();
    if ([...evidenceByJob.values()].some(Boolean)) hasRequests ??= await watchHandoverRequests(context, options, wake);
    const expiryTimes = evaluate();
    return expiryTimes.length > 0 ? { retryAfterMs: Math.min(...expiryTimes) - Date.now() + 1 } : {};
  }

  const wake = () => queue.add('crossplane');

  function evaluate(): number[] {
    const assumed = (job: Job) =>
      job === 'packages' && options.besideCrossplane ? '--beside-crossplane is set' : undefined;
    evidenceByJob = new Map(
      shared.map((job) => [job, detectors.map((it) => it.evidence(job)).find(Boolean) ?? assumed(job)]),
    );
    isSharing ||= hasRequests?.() ?? false;
    const answers = [options.jobs.map((job) => reasonFor(job) === undefined), environment()];
    if (!sameJson(answers, lastAnswers)) for (const listener of listeners) listener();
    lastAnswers = answers;
    return detectors.flatMap((detector) => detector.expiryTimes());
  }

  // A Crossplane in another namespace writes the same cluster-wide objects, so that namespace is watched too.
  const elsewhere = await Promise.all(shared.map((job) => crossplaneNamespaces(context.kube, job)));
  const namespaces = shared.length > 0 ? [...new Set([context.namespace, ...elsewhere.flat()])] : [];
  detectors = await Promise.all(namespaces.map((it) => watchNamespace(context, it, shared, wake)));
  if ((await reconcile()).retryAfterMs !== undefined) wake();

  return {
    reasonFor,
    environment,
    subscribe(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
  };
}

/** Starts watches, and returns a function that tells whether any Provider asks for xfam or is handed over. */
async function watchHandoverRequests(
  { kube, caches }: Context,
  { jobs, manageProviders }: StandbyOptions,
  wake: () => void,
) {
  const takes = jobs.includes('packages');
  if (takes && (manageProviders === 'all' || (await readFence(kube)))) return () => true;
  const kinds: AnyResource[] = takes ? [PROVIDER_REVISIONS, PROVIDERS, FAMILIES] : [PROVIDER_REVISIONS];
  const watched = await Promise.all(kinds.map((kind) => caches.metadata(kind)));
  const asks = (object: KubeObject | undefined) => isHandedOver(object) || (takes && asksForXfam(object));
  for (const cache of watched) cache.subscribe((after) => asks(after) && wake());
  return () => watched.some((cache) => cache.list().some(asks));
}

async function watchNamespace(
  context: Context,
  namespace: string,
  jobs: CrossplaneJob[],
  wake: () => void,
): Promise<CrossplaneDetector> {
  const [deployments, leases] = await Promise.all([
    context.caches.objects(DEPLOYMENTS, { namespace }),
    context.caches.objects(LEASES, { namespace }),
  ]);
  const names = jobs.map(crossplaneLease);
  /** When this process last saw each Lease renewed. Expiry counts from then, so that clocks need not agree. */
  const renewalsSeen = new Map<string, number>();
  const lapse = (name: string) => leaseExpiryTime(leases.get(name), renewalsSeen.get(name));

  deployments.subscribe((after, before) => {
    if (after?.metadata.generation !== before?.metadata.generation) wake();
  });
  leases.subscribe((after, before) => {
    const name = (after ?? before)?.metadata.name ?? '';
    if (!names.includes(name)) return;
    const [renewed, earlier] = [after?.spec?.renewTime ?? '', before?.spec?.renewTime ?? ''];
    if (before && renewed > earlier) renewalsSeen.set(name, Date.now());
    else if (renewed !== earlier) renewalsSeen.delete(name);
    wake();
  });

  return {
    deployments: () => deployments.list(),
    expiryTimes: () => names.map(lapse).filter((time) => time > Date.now()),
    evidence(job) {
      const isLive = (name: string) => lapse(name) > Date.now();
      const found = evidenceOfCrossplane(job, { deployments: deployments.list(), leases: leases.list(), isLive });
      return found && `${found} in ${namespace}`;
    },
  };
}
