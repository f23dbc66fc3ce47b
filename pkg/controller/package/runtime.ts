// The roles and runtime phases: grants the committed revision its permissions, and runs its Deployment.
import { hasRuntime } from '../../../apis/package-kinds.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { desiredReplicas } from '../../model/lifecycle/replicas.ts';
import type { RevisionReport } from '../../model/lifecycle/status.ts';
import { aliasAdvice, familyOf } from '../../model/rbac/membership.ts';
import { describeUnobserved } from '../../model/runtime/availability.ts';
import { runtimeObstacle } from '../../model/runtime/ownership.ts';
import { resolvedEdges, type Outcome } from '../../model/solver/resolution.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { mergeResults, type PhaseResult, RECHECK_MS, type ReconcileContext } from './context.ts';
import { waitForStartingDependencies } from './cutover.ts';
import { stopWaitProblem } from './deactivate.ts';

/** How long an RBAC manager in another process may take before the package reports PermissionsMissing. */
const EXTERNAL_RBAC_MS = 10_000;
/** How long kube-controller-manager may take to act on a Deployment before the status says so. */
const UNOBSERVED_MS = 10_000;
const LONGEST_RECOUNT_MS = 600_000;

export interface RuntimeResult extends PhaseResult, Pick<RevisionReport, 'activity' | 'warnings'> {
  /** Set if the Deployment was reconciled. `halted` means that it was scaled to zero by a stop, an ActivationRule or sleep. */
  readonly deployment?: { readonly ready: boolean; readonly halted: boolean };
}

/** The results of earlier phases, which decide whether the Deployment may be written. */
interface RuntimePreconditions {
  readonly outcome: Outcome | undefined;
  readonly oldPodsGone: boolean;
  readonly objects: PhaseResult;
  readonly roles: PhaseResult;
}

/** Writes the revision's roles and bindings, or waits for the process that does. Returns a problem until they exist. */
export async function grantRoles(context: ReconcileContext, revision: Revision): Promise<PhaseResult> {
  const { roles, timeIn } = context.ports;
  if (!roles || !hasRuntime(revision)) return {};
  const { ready, message = 'its roles are not in place', retryAfterMs } = await roles.ensure(revision, context.state);
  if (ready) return { retryAfterMs };
  const isExpected = roles.isExternal && timeIn('waiting for roles') < EXTERNAL_RBAC_MS;
  return { problem: { reason: isExpected ? 'Installing' : 'PermissionsMissing', message }, retryAfterMs };
}

/**
 * Writes the revision's Deployment once its CRDs are served and the old pods are gone. The first write also waits for
 * roles and for dependencies that are starting. Returns a problem unless the provider is usable.
 */
export async function reconcileRuntime(
  context: ReconcileContext,
  revision: Revision,
  { outcome = { state: 'unknown' }, oldPodsGone, objects, roles }: RuntimePreconditions,
): Promise<RuntimeResult> {
  const { runtimes, rules, state, checks, timeIn } = context.ports;
  if (!hasRuntime(revision)) return {};
  if (objects.problem) return { problem: objects.problem };
  if (!oldPodsGone) {
    await runtimes.prepareAccount(context.runtimeInput(context.fresh(revision)));
    return { problem: stopWaitProblem(context) };
  }
  if (state.environment.externalRuntime || state.deploymentsOf(revision).length === 0) {
    const waiting = roles.problem ? roles : waitForStartingDependencies(context, outcome);
    if (waiting.problem) return waiting;
  }

  const suspended = rules.suspension(revision);
  const { reason: whyNoPod, isKeptByConfigs } = await desiredReplicas(revision, state, (crds) =>
    checks.countObjects(crds),
  );
  // ProviderConfigs are not watched. While only they need the pod, they are counted again at growing intervals.
  const recountMs = isKeptByConfigs ? Math.min(LONGEST_RECOUNT_MS, RECHECK_MS + timeIn('only configs')) : undefined;
  const activity = whyNoPod === 'idle' || whyNoPod === 'asleep' ? whyNoPod : 'running';
  const run = await runtimes.run(context.runtimeInput(context.fresh(revision)), {
    missingPermissions: roles.problem,
    suspended,
    idle: activity !== 'running',
  });
  const result: RuntimeResult = {
    retryAfterMs: mergeResults(run, { retryAfterMs: recountMs }).retryAfterMs,
    activity: run.halted ? undefined : activity,
    deployment: { ready: run.ready, halted: run.halted ?? (suspended !== undefined || activity === 'asleep') },
  };
  if (run.ready) {
    const problem = roles.problem ?? foreignDependencyProblem(revision, outcome, state);
    return { ...result, problem, warnings: run.message ? [run.message] : [] };
  }
  if (run.problem) return { ...result, problem: run.problem };
  const reason = suspended
    ? 'WaitingForActivationRule'
    : run.halted
      ? 'Stopped'
      : runtimeObstacle(state, revision, context.pkg)
        ? 'RuntimeMisconfigured'
        : 'RuntimeUnavailable';
  const message = run.message ?? suspended ?? 'its deployment is not available';
  const unobserved = reason === 'RuntimeUnavailable' ? describeUnobserved(state.deploymentsOf(revision)) : undefined;
  if (unobserved === undefined) return { ...result, problem: { reason, message } };
  const retryAfterMs = UNOBSERVED_MS - timeIn(unobserved);
  return retryAfterMs > 0
    ? { ...result, ...mergeResults(result, { problem: { reason, message }, retryAfterMs }) }
    : { ...result, problem: { reason, message: unobserved } };
}

/**
 * Returns a problem if a family member's dependency is installed from another publisher. Family roles cover one
 * publisher, so the member could not read that dependency's ProviderConfigs.
 */
function foreignDependencyProblem(revision: Revision, outcome: Outcome, state: ClusterState): Problem | undefined {
  const { identities } = state;
  const own = identities.publisherOf(revision.spec.image);
  for (const { key, dependency, reference } of familyOf(revision) ? resolvedEdges(outcome) : []) {
    const [other, theirs] = [state.committedRevision(key), identities.publisherOf(reference)];
    const isCopy = identities.of(dependency.package) !== identities.of(reference);
    if (!other || !isCopy || theirs === own || familyOf(other) !== familyOf(revision)) continue;
    const message = `It may not use the kinds of ${key}, which is installed from ${theirs}. To let it, ${aliasAdvice(own, theirs)}.`;
    return { reason: 'PermissionsMissing', message };
  }
  return undefined;
}
