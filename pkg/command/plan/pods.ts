// What a forecast means for the providers' pods, from the Deployments that the controller would render.
import type * as k8s from '@kubernetes/client-node';
import type { Deployment } from '../../../apis/builtin.ts';
import { hasRuntime, packageKeyOf } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { renderDeployment } from '../../model/runtime/deployment.ts';
import { usableSettings } from '../../model/runtime/ownership.ts';
import { hasNothingToRun } from '../../model/runtime/settings.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { sameJson } from '../../util/hash.ts';
import { parseQuantity } from '../../util/quantity.ts';
import { withDefaultRuntimeConfig, type PlanContext } from './context.ts';
import type { Forecast } from './forecast.ts';
import type { Load, Notice, PodChange, Totals } from './model.ts';
import { runningRevisionAfter } from './plan-package.ts';

/** The Deployment of a revision, why it cannot be built, or undefined if there is nothing to run. */
function renderPlannedDeployment(
  revision: Revision | undefined,
  state: ClusterState,
  namespace: string,
): Deployment | string | undefined {
  if (!hasRuntime(revision) || hasNothingToRun(revision)) return undefined;
  const settings = usableSettings(state, revision, state.packageOf(packageKeyOf(revision)));
  return typeof settings === 'string' ? settings : renderDeployment(settings, namespace);
}

export interface Pods {
  readonly changes: readonly PodChange[];
  readonly totals: Totals['runtimes'];
  /** One for each provider whose Deployment cannot be built from its runtime config. */
  readonly notices: readonly Notice[];
}

/** Compares each provider's Deployment before and after the plan. */
export function planPods({ plans, removals }: Forecast, context: PlanContext): Pods {
  const { state, namespace } = context;
  const earlier = withDefaultRuntimeConfig(context.before);
  const renderBefore = (revision: Revision | undefined) => renderPlannedDeployment(revision, earlier, namespace);
  const notices: Notice[] = [];
  const built = (rendered: ReturnType<typeof renderPlannedDeployment>) =>
    typeof rendered === 'string' ? undefined : rendered;
  const pairs = [
    ...plans.map((plan) => {
      const [before, after] = [
        renderBefore(plan.committed),
        renderPlannedDeployment(runningRevisionAfter(plan, state), state, namespace),
      ];
      if (typeof after !== 'string') return { key: plan.key, before: built(before), after };
      const crossplaneStopsPod =
        plan.action !== 'stay' && plan.committed !== undefined && state.isCrossplanes(plan.key);
      const sequel = crossplaneStopsPod ? ' Crossplane stops the running pod, and starts none.' : '';
      notices.push({
        severity: before === after || crossplaneStopsPod ? 'warning' : 'hold',
        code: 'RuntimeMisconfigured',
        subject: plan.key,
        message: after + (plan.committed ? sequel : ' The package is installed, and its pod waits for that.'),
        harm: crossplaneStopsPod || undefined,
      });
      // A Deployment that can no longer be built is left as it is.
      return { key: plan.key, before: built(before), after: plan.action === 'stay' ? built(before) : undefined };
    }),
    ...removals
      .filter(({ hold }) => !hold)
      .map(({ pkg }) => {
        const before = renderBefore(state.committedRevision(keyOf(pkg)));
        return { key: keyOf(pkg), before: built(before), after: undefined };
      }),
  ];
  const changes = pairs.flatMap(({ key, before, after }): PodChange[] => {
    const action = podAction(before, after);
    return action ? [{ action, package: key, before: totalLoad([before]), after: totalLoad([after]) }] : [];
  });
  const totals = {
    before: totalLoad(pairs.map(({ before }) => before)),
    after: totalLoad(pairs.map(({ after }) => after)),
  };
  return { changes, totals, notices };
}

function podAction(before: Deployment | undefined, after: Deployment | undefined): PodChange['action'] | undefined {
  if (!before || !after) return after ? 'add' : before && 'remove';
  if (before.metadata.name !== after.metadata.name || !sameJson(before.spec?.template, after.spec?.template))
    return 'restart';
  return before.spec?.replicas === after.spec?.replicas ? undefined : 'scale';
}

function totalLoad(deployments: readonly (Deployment | undefined)[]): Load {
  const specs = deployments.flatMap((deployment) => deployment?.spec ?? []);
  return {
    pods: sum(specs.map(({ replicas = 1 }) => replicas)),
    memoryBytes: sum(specs.map(({ replicas = 1, template }) => replicas * podMemoryRequest(template.spec))),
  };
}

/** A pod's memory request in bytes, as the scheduler counts it: sidecars add up, other init containers run one at a time, and a limit stands in for a request. */
export function podMemoryRequest(pod: k8s.V1PodSpec | undefined): number {
  const request = ({ resources }: Pick<k8s.V1Container, 'resources'>) =>
    bytesOf(resources?.requests?.['memory'] ?? resources?.limits?.['memory']);
  let [sidecars, peak] = [0, 0];
  for (const container of pod?.initContainers ?? []) {
    peak = Math.max(peak, sidecars + request(container));
    if (container.restartPolicy === 'Always') sidecars += request(container);
  }
  return (
    bytesOf(pod?.resources?.requests?.['memory']) || Math.max(peak, sidecars + sum(pod?.containers.map(request) ?? []))
  );
}

/** A quantity that is absent or invalid counts as 0. */
function bytesOf(quantity: string | number = 0): number {
  return Math.ceil(parseQuantity(quantity)) || 0;
}

function sum(amounts: readonly number[]): number {
  return amounts.reduce((total, amount) => total + amount, 0);
}
