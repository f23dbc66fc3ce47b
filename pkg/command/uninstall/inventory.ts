// Finds the objects that xfam and its chart have put in a cluster.
import { gunzipSync } from 'node:zlib';
import { z } from 'zod';
import {
  ADMISSION_POLICIES,
  ADMISSION_POLICY_BINDINGS,
  CLUSTER_ROLE_BINDINGS,
  CLUSTER_ROLES,
  CONFIG_MAPS,
  DEPLOYMENTS,
  MUTATING_WEBHOOKS,
  PODS,
  ROLE_BINDINGS,
  ROLES,
  SECRETS,
  SERVICE_ACCOUNTS,
  SERVICES,
  VALIDATING_WEBHOOKS,
  type Secret,
} from '../../../apis/builtin.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { annotationOf, labelOf, START_CHECK_LABEL } from '../../../apis/metadata.ts';
import type { ListOptions } from '../../client/kube/api.ts';
import { LEASES } from '../../../apis/lease.ts';
import { CHART_SELECTOR, INSTANCE_LABEL, isAggregationLeftover } from '../../cluster/chart.ts';
import type { AnyResource } from '../../cluster/kinds.ts';
import { listIfServed, type ClusterClient } from '../../cluster/read.ts';
import { readStops } from '../../cluster/stops.ts';
import { MANAGER_ROLE_LABEL } from '../../model/rbac/revision.ts';
import { OWN_AUTHORITY_SECRET } from '../../model/runtime/certificates.ts';
import { STOPS } from '../../model/runtime/stops.ts';
import { FENCE, LABEL_FENCE } from '../../model/sharing/fence.ts';
import { JOBS, xfamLease } from '../../model/state/managers.ts';
import { jsonAs } from '../../util/json.ts';

export interface Inventory {
  readonly deployments: readonly KubeObject[];
  /**
   * What to delete, in order. Helm's records come before the chart's objects, whose labels name them. The Leases come
   * last, as a second run finds the namespace by them.
   */
  readonly toDelete: readonly KubeObject[];
  /** The chart's ClusterRoles and binding that users are bound to, such as `crossplane-admin`. They are kept. */
  readonly userRoles: readonly KubeObject[];
  readonly stopCount: number;
}

const ADMISSION_KINDS = [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS, ADMISSION_POLICY_BINDINGS, ADMISSION_POLICIES];
const RBAC_KINDS = [ROLE_BINDINGS, ROLES, CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES];
const CHART_KINDS = [...ADMISSION_KINDS, DEPLOYMENTS, SERVICES, CONFIG_MAPS, SECRETS, SERVICE_ACCOUNTS, ...RBAC_KINDS];

export async function readInventory({ kube, namespace }: ClusterClient): Promise<Inventory> {
  const list = async (resources: readonly AnyResource[], options?: ListOptions) =>
    (await Promise.all(resources.map((it) => listIfServed(kube.metadata(it), { namespace, ...options })))).flat();
  const named = async (resource: AnyResource, ...names: string[]) =>
    (await Promise.all(names.map((name) => list([resource], { fieldSelector: `metadata.name=${name}` })))).flat();

  const [labelled, clusterRoles, stops] = await Promise.all([
    list(CHART_KINDS, { labelSelector: CHART_SELECTOR }),
    list([CLUSTER_ROLES]),
    readStops(kube, namespace),
  ]);
  const hasOwnName = ({ metadata }: KubeObject) => metadata.name.includes('xfam');
  const chartObjects = labelled.filter((it) => hasOwnName(it) && !annotationOf(it, 'helm.sh/resource-policy'));
  const releaseNames = new Set(['xfam', ...labelled.flatMap((object) => labelOf(object, INSTANCE_LABEL) ?? [])]);
  const helmRecords = await kube
    .objects(SECRETS)
    .list({ namespace, labelSelector: `owner=helm,name in (${[...releaseNames].join(',')})` });

  const groups = [
    await named(ADMISSION_POLICY_BINDINGS, LABEL_FENCE, FENCE),
    await named(ADMISSION_POLICIES, LABEL_FENCE, FENCE),
    helmRecords.filter(isRecordOfXfamChart),
    chartObjects,
    clusterRoles.filter((role) => labelOf(role, MANAGER_ROLE_LABEL) || isAggregationLeftover(role)),
    await list([PODS], { labelSelector: START_CHECK_LABEL }),
    await named(SECRETS, OWN_AUTHORITY_SECRET),
    stops.length === 0 ? await named(CONFIG_MAPS, STOPS) : [],
    await named(LEASES, ...JOBS.map(xfamLease).reverse()),
  ];
  return {
    deployments: chartObjects.filter(({ kind }) => kind === DEPLOYMENTS.kind),
    toDelete: groups.flat(),
    userRoles: labelled.filter(
      (it) => it.metadata.namespace === undefined && it.metadata.name.startsWith('crossplane') && !hasOwnName(it),
    ),
    stopCount: stops.length,
  };
}

const HelmRecord = z.object({ chart: z.object({ metadata: z.object({ name: z.literal('xfam') }) }) });

/** False for a Helm release that has xfam as a subchart, whose record also covers other objects. */
function isRecordOfXfamChart({ data }: Secret): boolean {
  // Helm stores gzipped JSON as base64, which the Secret encodes again.
  const gzipped = Buffer.from(Buffer.from(data?.['release'] ?? '', 'base64').toString(), 'base64');
  return gzipped.length > 0 && jsonAs(HelmRecord, gunzipSync(gzipped)) !== undefined;
}
