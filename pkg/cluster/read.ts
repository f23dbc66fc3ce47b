// Reads a cluster's state once, for a command.
import { DEPLOYMENTS, PODS } from '../../apis/builtin.ts';
import type { Kube, ListOptions } from '../client/kube/api.ts';
import { hasStatus, ifForbidden } from '../client/kube/errors.ts';
import { lapseOf, LEASES } from '../client/kube/lease.ts';
import { modeOf } from '../model/sharing/fence.ts';
import { ClusterState } from '../model/state/cluster-state.ts';
import {
  crossplaneIn,
  crossplaneLease,
  managerOf,
  type Presence,
  type SharedJob,
  signOfXfam,
} from '../model/state/managers.ts';
import { ObjectIndex } from '../model/state/object-index.ts';
import { readFence } from './fence.ts';
import { DECLARED_STATE, readOptionsOf, type AnyResource } from './kinds.ts';

export interface ClusterClient {
  readonly kube: Kube;
  /** The package manager's. */
  readonly namespace: string;
}

/** Of the `optional` kinds, only those that the user may read. */
export async function readClusterState(
  client: ClusterClient,
  kinds: readonly AnyResource[] = [...DECLARED_STATE, DEPLOYMENTS, PODS],
  optional: readonly AnyResource[] = [],
): Promise<ClusterState> {
  const { kube, namespace } = client;
  const list = (resource: AnyResource) => {
    const { metadataOnly, labelSelector, fieldSelector } = readOptionsOf(resource);
    return listIfServed(kube[metadataOnly ? 'metadata' : 'objects'](resource), {
      namespace,
      labelSelector,
      fieldSelector,
    });
  };
  const [presence, ...lists] = await Promise.all([
    readPresence(client).catch(ifForbidden({ deployments: [], isLive: () => false })),
    ...kinds.map(list),
    ...optional.map((resource) => list(resource).catch(ifForbidden([]))),
  ]);
  const manager = managerOf('packages', presence);
  const isBeside = manager === 'crossplane' && signOfXfam('packages', presence);
  const manageProviders = isBeside ? modeOf(await readFence(kube)) : undefined;
  const environment = { manager, manageProviders, crossplane: crossplaneIn(presence.deployments) };
  return new ClusterState(new ObjectIndex([...presence.deployments, ...lists.flat()]), environment);
}

/** A kind that the cluster does not serve has no objects. */
export async function listIfServed<T>(
  objects: { list(options?: ListOptions): Promise<T[]> },
  options?: ListOptions,
): Promise<T[]> {
  try {
    return await objects.list(options);
  } catch (error) {
    if (hasStatus(error, 404)) return [];
    throw error;
  }
}

export async function readPresence({ kube, namespace }: ClusterClient): Promise<Presence> {
  const [deployments, leases] = await Promise.all([
    kube.objects(DEPLOYMENTS).list({ namespace }),
    kube.objects(LEASES).list({ namespace }),
  ]);
  return { deployments, isLive: (name) => leases.some((it) => it.metadata.name === name && lapseOf(it) > Date.now()) };
}

/** Where Crossplane has held the lease of a job, as far as we may look. */
export async function crossplaneNamespaces(kube: Kube, job: SharedJob): Promise<string[]> {
  const leases = await kube
    .objects(LEASES)
    .list({ fieldSelector: `metadata.name=${crossplaneLease(job)}` })
    .catch(ifForbidden([]));
  return leases.flatMap(({ metadata }) => metadata.namespace ?? []);
}
