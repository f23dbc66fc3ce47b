// Watches for Crossplane, so that no job is ever done by both.
import { DEPLOYMENTS } from '../../../apis/builtin.ts';
import { crossplaneLease, crossplaneNamespaces, isShared, signOfCrossplane } from '../../cluster/manager.ts';
import type { Job, SharedJob } from '../../cluster/manager.ts';
import { lapseOf, LEASES } from '../../kube/lease.ts';
import type { Context } from '../context.ts';

export interface Standby {
  /** Why a job must stand by, if it must. */
  reasonFor(job: Job): string | undefined;
  /** The listener hears when a job must begin or cease to stand by. Returns the function that ends this. */
  subscribe(listener: () => void): () => void;
}

interface Lookout {
  signOf(job: SharedJob): string | undefined;
  /** When the leases that are live now will lapse. */
  lapses(): number[];
}

export async function watchCrossplane(context: Context, jobs: readonly Job[]): Promise<Standby> {
  const shared = jobs.filter(isShared);
  const listeners = new Set<() => void>();
  let reasons = new Map<Job, string | undefined>();
  let lookouts: Lookout[] = [];

  const queue = context.queue('standby', () => {
    const lapses = evaluate();
    return Promise.resolve(lapses.length > 0 ? { retryAfterMs: Math.min(...lapses) - Date.now() + 1 } : {});
  });

  function evaluate(): number[] {
    const before = reasons;
    reasons = new Map(shared.map((job) => [job, lookouts.map((lookout) => lookout.signOf(job)).find(Boolean)]));
    if (shared.some((job) => !before.get(job) !== !reasons.get(job))) for (const listener of listeners) listener();
    return lookouts.flatMap((lookout) => lookout.lapses());
  }

  // Crossplane in another namespace than ours would write the same cluster-wide objects.
  const elsewhere = await Promise.all(shared.map((job) => crossplaneNamespaces(context.kube, job)));
  const namespaces = shared.length > 0 ? [...new Set([context.namespace, ...elsewhere.flat()])] : [];
  lookouts = await Promise.all(namespaces.map((it) => lookoutIn(context, it, shared, () => queue.add('crossplane'))));
  if (evaluate().length > 0) queue.add('crossplane');

  return {
    reasonFor: (job) => reasons.get(job),
    subscribe(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
  };
}

async function lookoutIn(context: Context, namespace: string, jobs: SharedJob[], wake: () => void): Promise<Lookout> {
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
    lapses: () => names.map(lapse).filter((time) => time > Date.now()),
    signOf(job) {
      const isLive = (name: string) => lapse(name) > Date.now();
      const sign = signOfCrossplane(job, { deployments: deployments.list(), isLive });
      return sign && `${sign} in ${namespace}`;
    },
  };
}
