// The inputs that every step of planning shares.
import { CONFIG_MAPS, SERVICE_ACCOUNTS, SERVICES, VALIDATING_WEBHOOKS } from '../../../apis/builtin.ts';
import { GUARD_NAME } from '../../../apis/guard.ts';
import { COMPOSITIONS, XRDS } from '../../../apis/installed.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import type { Kube } from '../../client/kube/api.ts';
import { ifForbidden } from '../../client/kube/errors.ts';
import type { ListedComposition } from '../../cluster/compositions.ts';
import { withFunctions, type WithFunctions } from '../../cluster/functions.ts';
import { DECLARED_STATE } from '../../cluster/kinds.ts';
import { countObjects } from '../../cluster/objects.ts';
import type { ReleaseCheckOptions } from '../../cluster/preflight.ts';
import { readClusterState } from '../../cluster/read.ts';
import type { ObjectCounts } from '../../format/crd/counts.ts';
import type { PackageSource } from '../../format/xpkg/content.ts';
import type { FamilyAccess } from '../../model/rbac/family.ts';
import { ClusterState } from '../../model/state/cluster-state.ts';
import type { Manager } from '../../model/state/managers.ts';
import { ObjectIndex } from '../../model/state/object-index.ts';
import type { PrunedObjects } from './pruned-objects.ts';

/** The settings of xfam's manager that change the outcome of a plan. */
export interface ManagerSettings {
  readonly namespace: string;
  readonly familyAccess: FamilyAccess;
  readonly gates: {
    readonly ActivationRules: boolean;
    readonly DependencyPruning: boolean;
    readonly DependencyUpgrades: boolean;
    readonly KindPruning: boolean;
  };
}

/** The cluster that a plan starts from. */
export interface PlanTarget {
  /** Absent from an offline plan. */
  readonly kube?: Kube;
  readonly before: ClusterState;
  /** True if the deletion guard is installed, and the user may read its webhook configuration. */
  readonly hasGuard?: boolean;
  /** Why Functions are skipped, if they are. */
  readonly functions?: Exclude<WithFunctions['functions'], 'read'>;
}

export interface PlanContext extends PlanTarget, ManagerSettings {
  /** The cluster with the files' objects written. Packages that are to be removed are still in it. */
  readonly state: ClusterState;
  /** Follows the ImageConfigs of `state`. */
  readonly source: PackageSource;
  /** Lists the cluster's Compositions once for the whole plan. */
  readonly listCompositions: () => Promise<readonly ListedComposition[]>;
  /** What a GitOps tool prunes beside packages and their settings. */
  readonly pruned: PrunedObjects;
  /** Whether to try what would be written on the API server. */
  readonly serverDryRun: boolean;
  /** What the upgrade check needs to know of the rest of the change. */
  readonly change?: Pick<ReleaseCheckOptions, 'compositions' | 'isProvidedElsewhere'>;
}

/**
 * Reads the cluster, and writes nothing. Without `kube` the cluster is empty. `assumed` overrides the manager found.
 */
export async function readPlanTarget(
  kube: Kube | undefined,
  namespace: string,
  assumed?: Manager,
): Promise<PlanTarget> {
  const optional = [SERVICES, SERVICE_ACCOUNTS, CONFIG_MAPS, COMPOSITIONS];
  const { state, functions = 'read' } = kube
    ? await withFunctions(kube, await readClusterState({ kube, namespace }, [...DECLARED_STATE, XRDS], optional))
    : {};
  const environment = { ...state?.environment, manager: assumed ?? state?.manager ?? 'xfam', assumesVersion: true };
  const before = new ClusterState(state?.index ?? new ObjectIndex(), environment);
  const guard = await kube?.metadata(VALIDATING_WEBHOOKS).get(GUARD_NAME).catch(ifForbidden(undefined));
  return { kube, before, hasGuard: guard !== undefined, functions: functions === 'read' ? undefined : functions };
}

/** Adds the DeploymentRuntimeConfig `default` if it is missing, as both xfam and Crossplane do when they start. */
export function withDefaultRuntimeConfig(state: ClusterState): ClusterState {
  const config = RUNTIME_CONFIGS.parse({ apiVersion: '', kind: RUNTIME_CONFIGS.kind, metadata: { name: 'default' } });
  return state.runtimeConfig('default') ? state : state.with([config]);
}

/** Counts the objects of each CRD. In an offline plan, every count is 0. */
export async function countStoredObjects({ kube }: PlanTarget, crds: readonly string[]): Promise<ObjectCounts> {
  return kube ? countObjects(kube, crds) : new Map(crds.map((name) => [name, 0]));
}
