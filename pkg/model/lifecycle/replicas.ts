// Decides how many pods a provider runs. The controller, `plan`, `trim` and `migrate` share this decision.
import { CONFIG_MAPS } from '../../../apis/builtin.ts';
import { conditionOf } from '../../../apis/conditions.ts';
import { namesOf } from '../../../apis/kubernetes.ts';
import { annotationOf, ASLEEP } from '../../../apis/metadata.ts';
import { hasRuntime, packageKeyOf } from '../../../apis/package-kinds.ts';
import type { Revision } from '../../../apis/revision.ts';
import { nonEmpty, type ObjectCounts } from '../../format/crd/counts.ts';
import { isConfigCrd } from '../../format/crd/selection.ts';
import { hasNothingToRun, replicasOf, runtimeSettings } from '../runtime/settings.ts';
import { SUSPENDED, findStop, parseStops, STOPS } from '../runtime/stops.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { needsPodForKinds } from './activation.ts';
import type { Edit } from './edits.ts';
import { decideWith, type Needs } from './facts.ts';
import { isAsleep } from './sleep.ts';

/** With these Ready reasons, a Deployment is at zero for another cause than sleep. */
const MUST_NOT_START = ['WaitingForActivationRule', 'CRDTerminating'];

export interface DesiredReplicas {
  readonly replicas: number;
  /**
   * Why the provider has no pod, whatever its runtime config asks for.
   * - `idle`: none of its kinds is active.
   * - `asleep`: its kinds have all been empty for its sleep-after time.
   * - `stopped`: `xfam stop` has stopped it.
   */
  readonly reason?: 'idle' | 'asleep' | 'stopped';
  /** The provider would be idle, but ProviderConfigs exist, and only its pod can remove their finalizers. */
  readonly isKeptByConfigs?: boolean;
}

/**
 * The replicas for the revision's Deployment, or the CRDs that must be counted first. The revision need not exist yet.
 * If its runtime config is unusable, the present Deployment keeps its replicas, and a woken sleeper's gets one. With
 * `isAwake`, a sleeper is judged as if it had been woken.
 */
export function decideReplicas(
  revision: Revision | undefined,
  state: ClusterState,
  { counts, isAwake }: { readonly counts?: ObjectCounts; readonly isAwake?: boolean },
): DesiredReplicas | Needs<{ counts: ObjectCounts }> {
  if (!hasRuntime(revision) || hasNothingToRun(revision)) return { replicas: 0 };
  const key = packageKeyOf(revision);
  const isScaledByXfam = state.managerOf(key) === 'xfam' && !state.environment.externalRuntime;
  const hasOnlyConfigKinds = isScaledByXfam && !needsPodForKinds(revision, state);
  if (hasOnlyConfigKinds) {
    const crds = namesOf(state.crdsOf(key)).filter(isConfigCrd);
    if (crds.length > 0 && !counts) return { needs: 'counts', crds };
    if (!counts || nonEmpty(crds, counts).size === 0) return { replicas: 0, reason: 'idle' };
  }
  if (isScaledByXfam && !isAwake && isAsleep(revision, state)) return { replicas: 0, reason: 'asleep' };
  if (isScaledByXfam && findStop(parseStops(state.get(CONFIG_MAPS, STOPS)), revision, state))
    return { replicas: 0, reason: 'stopped' };
  const settings = runtimeSettings(revision, state);
  const isWaking = annotationOf(state.packageOf(key), ASLEEP) !== undefined;
  const replicas =
    typeof settings === 'string' ? currentReplicas(revision, state) || (isWaking ? 1 : 0) : replicasOf(settings);
  return { replicas, ...(hasOnlyConfigKinds && { isKeptByConfigs: true }) };
}

/** Runs `decideReplicas`, and calls `counts` if it needs to know whether ProviderConfigs exist. */
export function desiredReplicas(
  revision: Revision | undefined,
  state: ClusterState,
  counts: (crds: readonly string[]) => Promise<ObjectCounts>,
): Promise<DesiredReplicas> {
  return decideWith<{ counts: ObjectCounts }, DesiredReplicas>({ counts }, (facts) =>
    decideReplicas(revision, state, facts),
  );
}

/** The edits that give the Deployment of package `key` its pods back, if it is at zero only because the provider sleeps. */
export function scaleUpSleeper(key: string, state: ClusterState): Edit[] {
  const pkg = state.packageOf(key);
  if (annotationOf(pkg, ASLEEP) === undefined || MUST_NOT_START.includes(conditionOf(pkg, 'Ready')?.reason ?? ''))
    return [];
  const revision = state.committedRevision(key);
  const awake = decideReplicas(revision, state, { counts: new Map(), isAwake: true });
  if ('needs' in awake || awake.replicas === 0) return [];
  const patch = { metadata: { annotations: { [SUSPENDED]: null } }, spec: { replicas: awake.replicas } };
  return state.deploymentsOf(revision).flatMap((object) => (object.spec?.replicas === 0 ? [{ object, patch }] : []));
}

/** The `spec.replicas` of the revision's Deployment, or 0 if it has none. */
export function currentReplicas(revision: Revision | undefined, state: ClusterState): number {
  const [deployment] = state.deploymentsOf(revision);
  return deployment ? (deployment.spec?.replicas ?? 1) : 0;
}
