// Watches for Crossplane, so that no package is ever managed by both.
import { DEPLOYMENTS, type Deployment } from '../../../apis/builtin.ts';
import { crossplaneTraits, unsupportedCrossplaneMessage } from '../../../apis/crossplane-versions.ts';
import { FAMILIES } from '../../../apis/family.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { lapseOf, LEASES } from '../../../apis/lease.ts';
import { isHandedOver } from '../../../apis/metadata.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../../apis/revision.ts';
import { readFence } from '../../cluster/fence.ts';
import type { AnyResource } from '../../cluster/kinds.ts';
import { crossplaneNamespaces } from '../../cluster/read.ts';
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
  /** Why a job must stand by, if it must. */
  reasonFor(job: Job): string | undefined;
  /** Who does each job for the packages that xfam has not taken, as far as this process has cause to look. */
  environment(): ClusterEnvironment;
  /** The listener hears when either answer changes. Returns the function that ends this. */
  subscribe(listener: () => void): () => void;
}

interface CrossplaneDetector {
  signOf(job: CrossplaneJob): string | undefined;
  deployments(): Deployment[];
  /** When the leases that are live now will lapse. */
  lapses(): number[];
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
  let signs = new Map<Job, string | undefined>();
  let detectors: CrossplaneDetector[] = [];
  let isAsked: (() => boolean) | undefined;
  /** Once set, it stays: what xfam has taken, it must also hand back. */
  let isSharing = false;
  let announced: unknown;

  const reasonFor = (job: Job) => {
    const version = signs.get('packages') && environment().crossplane?.version;
    if (version && !crossplaneTraits(version).isSupported) return unsupportedCrossplaneMessage(version);
    return isSharing ? undefined : signs.get(job);
  };
  const doerOf = (job: Job): Manager | undefined =>
    !signs.has(job) ? undefined : signs.get(job) ? 'crossplane' : 'xfam';
  const environment = () => ({
    manager: doerOf('packages'),
    rbacManager: doerOf('rbac'),
    crossplane: findCrossplane(detectors.flatMap((detector) => detector.deployments())),
  });

  const queue = context.queue('standby', reconcile);

  async function reconcile() {
    // Standing by comes first, as it must not wait for these watches. Without Crossplane they are never needed.
    evaluate();
    if ([...signs.values()].some(Boolean)) isAsked ??= await watchRequests(context, options, wake);
    const lapses = evaluate();
    return lapses.length > 0 ? { retryAfterMs: Math.min(...lapses) - Date.now() + 1 } : {};
  }

  const wake = () => queue.add('crossplane');

  function evaluate(): number[] {
    const assumed = (job: Job) =>
      job === 'packages' && options.besideCrossplane ? '--beside-crossplane is set' : undefined;
    signs = new Map(shared.map((job) => [job, detectors.map((it) => it.signOf(job)).find(Boolean) ?? assumed(job)]));
    isSharing ||= isAsked?.() ?? false;
    const answers = [options.jobs.map((job) => reasonFor(job) === undefined), environment()];
    if (!sameJson(answers, announced)) for (const listener of listeners) listener();
    announced = answers;
    return detectors.flatMap((detector) => detector.lapses());
  }

  // Crossplane in another namespace than ours would write the same cluster-wide objects.
  const elsewhere = await Promise.all(shared.map((job) => crossplaneNamespaces(context.kube, job)));
  const namespaces = shared.length > 0 ? [...new Set([context.namespace, ...elsewhere.flat()])] : [];
  detectors = await Promise.all(namespaces.map((it) => detectorIn(context, it, shared, wake)));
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

/** Gives the test for whether xfam has Providers to take from Crossplane, or has taken any. */
async function watchRequests({ kube, caches }: Context, { jobs, manageProviders }: StandbyOptions, wake: () => void) {
  const takes = jobs.includes('packages');
  if (takes && (manageProviders === 'all' || (await readFence(kube)))) return () => true;
  const kinds: AnyResource[] = takes ? [PROVIDER_REVISIONS, PROVIDERS, FAMILIES] : [PROVIDER_REVISIONS];
  const watched = await Promise.all(kinds.map((kind) => caches.metadata(kind)));
  const asks = (object: KubeObject | undefined) => isHandedOver(object) || (takes && asksForXfam(object));
  for (const cache of watched) cache.subscribe((after) => asks(after) && wake());
  return () => watched.some((cache) => cache.list().some(asks));
}

async function detectorIn(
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
  /** A renewal that we saw counts from when we saw it, however wrong either clock is. */
  const renewalsSeen = new Map<string, number>();
  const lapse = (name: string) => lapseOf(leases.get(name), renewalsSeen.get(name));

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
    lapses: () => names.map(lapse).filter((time) => time > Date.now()),
    signOf(job) {
      const isLive = (name: string) => lapse(name) > Date.now();
      const sign = evidenceOfCrossplane(job, { deployments: deployments.list(), leases: leases.list(), isLive });
      return sign && `${sign} in ${namespace}`;
    },
  };
}
