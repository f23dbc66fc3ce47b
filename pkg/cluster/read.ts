// Reads a cluster's state once, for a command.
import { DEPLOYMENTS, PODS } from '../../apis/builtin.ts';
import { LEASES } from '../../apis/lease.ts';
import type { Kube, ListOptions } from '../client/kube/api.ts';
import { hasStatus, ifForbidden } from '../client/kube/errors.ts';
import { ClusterState } from '../model/state/cluster-state.ts';
import { observeManagers, type Presence, presenceAt } from '../model/state/managers.ts';
import { ObjectIndex } from '../model/state/object-index.ts';
import { DECLARED_STATE, readOptionsForKind, type AnyResource } from './kinds.ts';

export interface ClusterClient {
  readonly kube: Kube;
  /** The namespace in which the package manager and the providers' pods run. */
  readonly namespace: string;
}

/** Lists `kinds`, and those `optional` kinds that the user may list. Namespaced kinds are read in one namespace. */
export async function readClusterState(
  client: ClusterClient,
  kinds: readonly AnyResource[] = [...DECLARED_STATE, DEPLOYMENTS, PODS],
  optional: readonly AnyResource[] = [],
): Promise<ClusterState> {
  const { kube, namespace } = client;
  const list = (resource: AnyResource) => {
    const { metadataOnly, labelSelector, fieldSelector } = readOptionsForKind(resource);
    return listIfServed(kube[metadataOnly ? 'metadata' : 'objects'](resource), {
      namespace,
      labelSelector,
      fieldSelector,
    });
  };
  const [presence, ...lists] = await Promise.all([
    readPresence(client).catch(ifForbidden(presenceAt(0, [], []))),
    ...kinds.map(list),
    ...optional.map((resource) => list(resource).catch(ifForbidden([]))),
  ]);
  return new ClusterState(new ObjectIndex([...presence.deployments, ...lists.flat()]), observeManagers(presence));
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

/** Lists the Deployments and Leases that show which managers run. */
export async function readPresence({ kube, namespace }: ClusterClient): Promise<Presence> {
  const [deployments, leases] = await Promise.all([
    kube.objects(DEPLOYMENTS).list({ namespace }),
    kube.objects(LEASES).list({ namespace }),
  ]);
  return presenceAt(Date.now(), deployments, leases);
}
