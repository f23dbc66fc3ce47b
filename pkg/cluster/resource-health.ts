// Reads the Synced condition of a provider's managed resources, and waits for its creates in flight.
import { CRDS } from '../../apis/builtin.ts';
import { packageKindOf } from '../../apis/package-kinds.ts';
import type { Revision } from '../../apis/revision.ts';
import type { Kube } from '../client/kube/api.ts';
import { UnreachableError } from '../client/kube/errors.ts';
import { sleep } from '../client/kube/timing.ts';
import type { ObjectCounts } from '../format/crd/counts.ts';
import { crdsByPackage } from '../model/report/packages.ts';
import {
  CREATE_DEADLINE_MS,
  describeCreates,
  ResourceTally,
  type ResourceBaseline,
  type ResourceHealth,
} from '../model/runtime/resource-health.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import { messageOf } from '../util/errors.ts';
import { mapParallel } from '../util/parallel.ts';
import { countObjects, type CountOptions, servedResource } from './objects.ts';

/** One page is in memory at a time, and a managed resource can take tens of kilobytes. */
const PAGE_SIZE = 250;
const PROVIDERS_AT_ONCE = 4;
const RECHECK_MS = 2000;
/** There is one ProviderConfigUsage for each managed resource, and it has no conditions. */
const USAGE_CRD = /^(cluster)?providerconfigusages\./;

export interface HealthOptions extends Pick<CountOptions, 'packaged'> {
  /** An earlier reading's `baseline`, against which `regressed` is counted. */
  readonly baseline?: ResourceBaseline;
  readonly signal?: AbortSignal;
}

/** Calls `readResourceHealth` for all CRDs that a revision owns. */
export type ReadResources = (revision: Revision) => Promise<ResourceHealth>;

/** Lists the objects of the named CRDs in all namespaces. A CRD whose objects cannot be listed is in `unreadable`. */
export async function readResourceHealth(
  kube: Kube,
  crdNames: readonly string[],
  { baseline, signal, packaged }: HealthOptions = {},
): Promise<ResourceHealth> {
  const tally = new ResourceTally({ now: new Date(), baseline });
  const unreadable = new Map<string, string>();
  const names = crdNames.filter((name) => !USAGE_CRD.test(name));
  // Most kinds are empty, and counting spares reading their CRDs.
  for (const [name, amount] of await countObjects(kube, names, { atMost: 1, signal, packaged })) {
    try {
      const crd = amount !== 0 && (await kube.objects(CRDS).get(name, { signal }));
      if (!crd) continue;
      for await (const page of kube.objects(servedResource(crd)).pages({ pageSize: PAGE_SIZE, signal })) {
        for (const object of page) tally.add(name, object);
      }
    } catch (error) {
      if (signal?.aborted || error instanceof UnreachableError) throw error;
      unreadable.set(name, messageOf(error));
    }
  }
  return tally.result(unreadable);
}

/**
 * Reads the resources of each Provider whose CRDs `usage` covers, by package key. CRDs that `usage` shows to be empty are
 * not listed again. When `deadline` fires, the Providers that have been read so far are returned.
 */
export async function readResourcesByProvider(
  kube: Kube,
  state: ClusterState,
  usage: ObjectCounts,
  deadline?: AbortSignal,
): Promise<Map<string, ResourceHealth>> {
  const byProvider = new Map<string, ResourceHealth>();
  const providers = [...crdsByPackage(state)].filter(
    ([key, crds]) => packageKindOf(key) === 'Provider' && crds.every((name) => usage.has(name)),
  );
  await mapParallel(providers, PROVIDERS_AT_ONCE, async ([key, crds]) => {
    const inUse = crds.filter((name) => usage.get(name) !== 0);
    try {
      byProvider.set(key, await readResourceHealth(kube, inUse, { signal: deadline }));
    } catch (error) {
      if (!deadline?.aborted) throw error;
    }
  });
  return byProvider;
}

export interface CreateWaitOptions {
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal;
  /** Called with a description of the creates in flight whenever that changes. */
  readonly onWait?: (creates: string) => void;
}

/**
 * For a command that is about to stop a provider: waits until no object of the named CRDs is being created. Resolves to
 * the last reading, whose `creating.count` is above 0 if the time ran out.
 */
export async function waitForCreates(
  kube: Kube,
  crdNames: readonly string[],
  { timeoutMs = CREATE_DEADLINE_MS, signal, onWait }: CreateWaitOptions = {},
): Promise<ResourceHealth> {
  const deadline = Date.now() + timeoutMs;
  for (let reported = ''; ; await sleep(RECHECK_MS, signal)) {
    const health = await readResourceHealth(kube, crdNames, { signal });
    if (health.creating.count === 0 || Date.now() >= deadline) return health;
    if (describeCreates(health) !== reported) onWait?.((reported = describeCreates(health)));
  }
}
