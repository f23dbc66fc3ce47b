// What a forecast means for the providers' pods and ServiceAccounts, from the objects that the controller would render.
import type { Deployment } from '../../../apis/builtin.ts';
import { CRD } from '../../../apis/installed.ts';
import { KINDS_REMOVED } from '../../../apis/metadata.ts';
import { hasRuntime, packageKeyOf } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { findOccupiedKinds, surveySleep } from '../../cluster/sleep.ts';
import { desiredReplicas } from '../../model/lifecycle/replicas.ts';
import { describeCloudTrust } from '../../model/runtime/account.ts';
import { renderDeployment } from '../../model/runtime/deployment.ts';
import { usableSettings } from '../../model/runtime/ownership.ts';
import { podMemoryRequest } from '../../model/runtime/quota.ts';
import { accountName, findRuntimeSettings, hasNothingToRun } from '../../model/runtime/settings.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { sameJson } from '../../util/hash.ts';
import { withDefaultRuntimeConfig, type PlanContext, countStoredObjects } from './context.ts';
import type { Forecast } from './forecast.ts';
import { Notice, type PlannedCrd, type Load, type PodChange, type Totals } from './model.ts';
import { objectsListedByChecks } from './package-plan.ts';
import { runningRevisionAfter } from './plan-package.ts';

/** The Deployment of a revision, why it cannot be built, or undefined if there is nothing to run. */
async function renderPlannedDeployment(
  revision: Revision | undefined,
  state: ClusterState,
  context: PlanContext,
): Promise<Deployment | string | undefined> {
  if (!hasRuntime(revision) || hasNothingToRun(revision)) return undefined;
  const key = packageKeyOf(revision);
  // The package is passed only for its controllerConfigRef, which Crossplane 1 honours and xfam cannot.
  const settings = usableSettings(state, revision, state.managerOf(key) === 'xfam' ? state.packageOf(key) : undefined);
  if (typeof settings === 'string') return settings;
  const { replicas } = await desiredReplicas(revision, state, (crds) => countStoredObjects(context, crds));
  return renderDeployment({ ...settings, template: { ...settings.template, replicas } }, context.namespace);
}

export interface Pods {
  readonly changes: readonly PodChange[];
  readonly totals: Totals['runtimes'];
  /** One for each provider whose Deployment cannot be built from its runtime config. */
  readonly notices: readonly Notice[];
}

/** Compares each provider's Deployment before and after the plan. */
export async function planPods(
  { plans, removals }: Forecast,
  crds: readonly PlannedCrd[],
  context: PlanContext,
): Promise<Pods> {
  const removedCrds = crds.flatMap(({ action, name }) => (action === 'remove' ? `${CRD}/${name}` : []));
  const state = context.state.with([], removedCrds);
  const trimmed = new Set(crds.filter(({ action }) => action === 'remove').map((crd) => crd.package));
  const earlier = withDefaultRuntimeConfig(context.before);
  const renderBefore = (revision: Revision | undefined) => renderPlannedDeployment(revision, earlier, context);
  const notices: Notice[] = [];
  const built = (rendered: Deployment | string | undefined) => (typeof rendered === 'string' ? undefined : rendered);
  const pairs = await Promise.all([
    ...plans.map(async (plan) => {
      const running = runningRevisionAfter(plan, state);
      const [before, after] = [
        await renderBefore(plan.committed),
        await renderPlannedDeployment(trimmed.has(plan.key) ? withKindsRemoved(running) : running, state, context),
      ];
      if (typeof after !== 'string') return { key: plan.key, before: built(before), after };
      const crossplaneStopsPod =
        plan.action !== 'stay' && plan.committed !== undefined && state.managerOf(plan.key) === 'crossplane';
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
      .map(async ({ pkg }) => {
        const before = await renderBefore(state.committedRevision(keyOf(pkg)));
        return { key: keyOf(pkg), before: built(before), after: undefined };
      }),
  ]);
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

/**
 * The controller sets this annotation when it deletes CRDs of a running provider, which restarts the provider's pods.
 */
function withKindsRemoved(revision: Revision | undefined): Revision | undefined {
  const annotations = { ...revision?.metadata.annotations, [KINDS_REMOVED]: 'planned' };
  return revision && { ...revision, metadata: { ...revision.metadata, annotations } };
}

/** Which of the affected providers sleep, could sleep or are kept awake under the revision that runs after the plan. */
export function planSleep({ plans }: Forecast, isAffected: (key: string) => boolean, context: PlanContext) {
  const { kube, namespace } = context;
  const affected = plans.filter(({ key }) => isAffected(key));
  const state = context.state.with(affected.map(({ pkg }) => pkg));
  const revisions = affected.flatMap((plan) => runningRevisionAfter(plan, state) ?? []);
  // A new Provider may take over CRDs that exist already, with their objects.
  const inherited = new Map(
    affected.map(({ key, crds }) => [key, crds.map(({ name }) => name).filter((name) => state.crd(name))]),
  );
  const known = new Map([...objectsListedByChecks(plans)].map(([name, { count }]) => [name, count]));
  const count = async (crds: readonly string[]) => (kube ? findOccupiedKinds(kube, crds, known) : new Map());
  return surveySleep(state, { kube, namespace, revisions, inherited, count });
}

/** What happens to a provider's pods between two Deployments. Undefined if nothing does. */
function podAction(before: Deployment | undefined, after: Deployment | undefined): PodChange['action'] | undefined {
  if (!before?.spec?.replicas && !after?.spec?.replicas) return undefined;
  if (!before || !after) return after ? 'add' : before && 'remove';
  if (before.metadata.name !== after.metadata.name || !sameJson(before.spec?.template, after.spec?.template))
    return 'restart';
  return before.spec?.replicas === after.spec?.replicas ? undefined : 'scale';
}

/** Sums the replicas and the memory requests of the Deployments. */
function totalLoad(deployments: readonly (Deployment | undefined)[]): Load {
  const specs = deployments.flatMap((deployment) => deployment?.spec ?? []);
  return {
    pods: sum(specs.map(({ replicas = 1 }) => replicas)),
    memoryBytes: sum(specs.map(({ replicas = 1, template }) => replicas * podMemoryRequest(template.spec))),
  };
}

function sum(amounts: readonly number[]): number {
  return amounts.reduce((total, amount) => total + amount, 0);
}

/** One warning for each package whose ServiceAccount has a cloud identity and is renamed by the plan. */
export function accountNotices({ plans, removals }: Forecast, context: PlanContext): Notice[] {
  const { state, namespace } = context;
  const earlier = withDefaultRuntimeConfig(context.before);
  const { of: identityOf } = state.identities;
  return plans.flatMap((plan): Notice[] => {
    const replaced = removals.find(
      ({ pkg, hold }) => !hold && identityOf(pkg.spec.package) === identityOf(plan.pkg.spec.package),
    );
    const before = describeAccount(
      plan.committed ?? (replaced && earlier.committedRevision(keyOf(replaced.pkg))),
      earlier,
    );
    const after = describeAccount(runningRevisionAfter(plan, state), state);
    if (!before?.trust || !after || before.name === after.name) return [];
    const remedy = after.isNamedByRevision
      ? `Or give the account a lasting name, in serviceAccountTemplate.metadata.name of DeploymentRuntimeConfig ${after.config}, and trust that.`
      : '';
    const lost = after.trust ? '' : ' The new account also lacks the annotation or label of that identity.';
    const message =
      `its ServiceAccount ${before.name} becomes ${after.name}, which ${before.trust} may not name.${lost} ` +
      `Before you apply this, trust ${namespace}:${after.name} there. ${remedy}`;
    return [Notice.warning('AccountRenamed', message.trimEnd(), plan.key)];
  });
}

/** The name and cloud trust of a revision's ServiceAccount. Undefined if the revision has no usable runtime. */
function describeAccount(revision: Revision | undefined, state: ClusterState) {
  const settings = findRuntimeSettings(revision, state);
  if (!settings) return undefined;
  const name = accountName(settings);
  return {
    name,
    trust: describeCloudTrust(settings, state),
    config: settings.config.metadata.name,
    isNamedByRevision: name === settings.defaultAccount,
  };
}
