// How the objects of xfam's Helm chart are recognised, by `xfam install`, `xfam uninstall` and `xfam version`.
import { CLUSTER_ROLES } from '../../apis/builtin.ts';
import type { KubeObject } from '../../apis/kubernetes.ts';

/** Selects every object and pod of the chart. */
export const CHART_SELECTOR = 'app.kubernetes.io/name=xfam,app.kubernetes.io/managed-by=Helm';
/** Label on every object of the chart: the name of its Helm release. */
export const INSTANCE_LABEL = 'app.kubernetes.io/instance';
/** Annotations that Helm requires on an existing object before a release may change it. */
export const HELM_RELEASE_NAME = 'meta.helm.sh/release-name';
export const HELM_RELEASE_NAMESPACE = 'meta.helm.sh/release-namespace';

/**
 * Whether this is the chart's aggregated ClusterRole, created again after its deletion. Kubernetes' aggregation
 * controller writes with server-side apply, so a write that races with the deletion leaves a role with no metadata.
 */
export function isAggregationLeftover({ kind, metadata }: KubeObject): boolean {
  const writers = (metadata.managedFields ?? []).map((entry) => entry['manager']);
  const isOnlyAggregated = writers.length > 0 && writers.every((name) => name === 'clusterrole-aggregation-controller');
  return kind === CLUSTER_ROLES.kind && metadata.name.includes('xfam') && isOnlyAggregated;
}
