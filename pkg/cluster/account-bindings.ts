// Reads the bindings on which the hand-back of a provider with a kept ServiceAccount depends.
import { CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS } from '../../apis/builtin.ts';
import { annotationOf, KEPT_ACCOUNT } from '../../apis/metadata.ts';
import type { Kube } from '../client/kube/api.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';

/** A copy of `state` with the bindings of all namespaces. If no revision keeps an account, nothing is read. */
export async function withAccountBindings(kube: Kube, state: ClusterState): Promise<ClusterState> {
  if (!state.revisions.some((revision) => annotationOf(revision, KEPT_ACCOUNT) !== undefined)) return state;
  const [clusterWide, namespaced] = await Promise.all([
    kube.objects(CLUSTER_ROLE_BINDINGS).list(),
    kube.objects(ROLE_BINDINGS).list(),
  ]);
  // The state indexes objects by kind and name, so a RoleBinding's name must include its namespace.
  const qualified = namespaced.map(({ metadata, ...binding }) => ({
    ...binding,
    metadata: { ...metadata, name: `${metadata.namespace}/${metadata.name}` },
  }));
  return state.with([...clusterWide, ...qualified]);
}
