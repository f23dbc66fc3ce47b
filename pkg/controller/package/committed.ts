// Keeps the committed revision usable: its objects, then its permissions, then its runtime.
import { CRD } from '../../../apis/installed.ts';
import { isBeingCollected, isControlledBy } from '../../../apis/kubernetes.ts';
import { annotationOf, WARNINGS } from '../../../apis/metadata.ts';
import { hasRuntime } from '../../../apis/package-kinds.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { ProviderRevision, Revision } from '../../../apis/revision.ts';
import { workloadOf } from '../../model/lifecycle/activation.ts';
import { isTakingOver } from '../../model/lifecycle/control.ts';
import { pauseOf } from '../../model/lifecycle/cutover.ts';
import { outcomeProblem, skippedWarnings } from '../../model/lifecycle/dependencies.ts';
import { isIntact, referencesTo, skippedKinds, wantedObjects } from '../../model/lifecycle/objects.ts';
import type { RevisionReport } from '../../model/lifecycle/status.ts';
import { deadlineWarnings } from '../../model/lifecycle/trial.ts';
import { aliasAdvice, describeFamilyExclusion, familyOf } from '../../model/rbac/membership.ts';
import { runtimeObstacle } from '../../model/runtime/ownership.ts';
import { edgesOf, type Outcome } from '../../model/solver/resolution.ts';
import { ClusterState } from '../../model/state/cluster-state.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';
import { countsOf } from './advance.ts';
import { fetchProblem, type ReconcileContext } from './context.ts';
import { coOwn, headStartProblem, RECHECK_MS } from './cutover.ts';
import { establish, keepOtherObjects, removeDroppedWebhooks, removeMrds } from './establish.ts';
import type { Fetch } from './ports.ts';
import { pruneKinds } from './prune.ts';
import { watchTrial } from './rollback.ts';

type Found = Partial<RevisionReport>;

/** A CRD that is not served after this long is worth reading whole. */
const SUSPICIOUS_MS = 2000;
/** How long an RBAC manager in another process takes when all is well. */
const GRANT_MS = 10_000;
const LONGEST_RECOUNT_MS = 600_000;

/**
 * Does all that can be done while the previous revision's pods still run, so that only the CRDs that change are
 * written while none does. Resolves to why those pods must go on for now.
 */
export async function prepareHandover(context: ReconcileContext, revision: Revision): Promise<Problem | undefined> {
  const { state, roles } = context.ports;
  if (frozenProblem(revision)) return undefined;
  const fetch = context.contentOf(revision);
  if (fetch.state !== 'ready') return fetchProblem(revision.spec.image, fetch);
  const problem = await establish(context, revision, fetch.content, 'unchanged');
  if (problem || !hasRuntime(revision)) return problem;

  const changing = wantedObjects(context.key, fetch.content, state).filter(
    ({ live }) => live && !isControlledBy(live, revision),
  );
  // Roles cover the CRDs that a revision owns. Only for another process, which may be down, is that worth a second write.
  if (roles?.isExternal) await coOwn(context, revision, changing);
  return roles?.isExternal || changing.length === 0 ? permissionProblem(context, revision) : undefined;
}

async function permissionProblem(context: ReconcileContext, revision: ProviderRevision): Promise<Problem | undefined> {
  const { roles, timeIn } = context.ports;
  const { ready = true, message = 'its roles are not in place', retryAfterMs } = (await roles?.ensure(revision)) ?? {};
  context.retryAfter(retryAfterMs);
  if (ready) return undefined;
  const isUsual = roles?.isExternal && timeIn('waiting for roles') < GRANT_MS;
  return { reason: isUsual ? 'Installing' : 'PermissionsMissing', message };
}

/** `alone` says that the pods of every other revision are gone. */
export async function reconcileCommitted(
  context: ReconcileContext,
  revision: Revision,
  outcome: Outcome,
  alone: boolean,
): Promise<RevisionReport> {
  const { name } = revision.metadata;
  const frozen = frozenProblem(revision);
  if (frozen) return { name, problem: frozen };

  const fetch = context.contentOf(revision);
  const keepObjects = (which: 'all' | 'needed') =>
    (fetch.state === 'ready'
      ? withContent(context, revision, fetch.content, { alone, which })
      : withoutContent(context, revision, fetch)
    ).catch((error: unknown): Found => ({ problem: context.problemOf(error) }));
  const isSuccessor = isTakingOver(revision, context.state);
  let objects = await keepObjects(isSuccessor ? 'needed' : 'all');
  const runtime = hasRuntime(revision)
    ? await keepRunning(context, revision, { outcome, alone, obstacle: objects.problem }).catch(
        (error: unknown): Found => ({ runtimeProblem: context.problemOf(error) }),
      )
    : {};
  if (isSuccessor) {
    const { runtimeProblem: problem } = runtime;
    const startsSoon = problem?.reason === 'Installing' || problem?.reason === 'WaitingForDependencies';
    objects = startsSoon ? { ...objects, problem } : await keepObjects('all');
  }
  const noted = annotationOf(revision, WARNINGS);
  const warnings = objects.warnings && [
    ...(noted ? [noted] : []),
    ...objects.warnings,
    ...(runtime.warnings ?? []),
    ...skippedWarnings(outcome),
    ...deadlineWarnings(context.pkg),
  ];
  const problem = objects.problem ?? outcomeProblem(outcome);
  return { name, ...objects, ...runtime, problem, warnings, counts: countsOf(context, revision, outcome) };
}

function frozenProblem(revision: Revision): Problem | undefined {
  // While the garbage collector takes references to it off, putting them back would never end.
  const collected = { reason: 'Installing', message: `revision ${revision.metadata.name} is being deleted` } as const;
  return pauseOf(revision) ?? (isBeingCollected(revision) ? collected : undefined);
}

async function withContent(
  context: ReconcileContext,
  revision: Revision,
  content: PackageContent,
  { alone, which }: { readonly alone: boolean; readonly which: 'all' | 'needed' },
): Promise<Found> {
  const { state, checks } = context.ports;
  const problem = await establish(context, revision, content, which);
  const installed = wantedObjects(context.key, content, state);
  await removeDroppedWebhooks(context, installed);
  if (alone) await keepOtherObjects(context, installed);
  if (problem) return { problem };
  const isSettled = alone && which === 'all';
  if (isSettled) await removeMrds(context);
  const isPruned = isSettled && (await pruneKinds(context, revision, content));

  const wanted = isPruned ? wantedObjects(context.key, content, state) : installed;
  const found = { objectRefs: referencesTo(wanted), warnings: [...content.warnings, ...skippedKinds(content, state)] };
  const last = (await checks.unserved(wanted)).at(-1);
  return last === undefined ? found : { ...found, problem: await unservedProblem(context, last) };
}

/**
 * Discovery cannot be watched. It lists a CRD moments after the API server has marked it established, and the server
 * takes them in the order of writing. So ask again after each change to the last one, and then less and less often.
 */
async function unservedProblem(context: ReconcileContext, crdName: string): Promise<Problem> {
  const { checks, timeIn, state } = context.ports;
  const unchangedMs = timeIn(`unserved ${crdName} ${state.resourceVersionOf(CRD, crdName)}`);
  const clash = unchangedMs > SUSPICIOUS_MS ? await checks.nameClash(crdName) : undefined;
  if (clash !== undefined) {
    const message = `${crdName} is not served: ${clash} by another CRD of its group. Delete that one if it is unused.`;
    return { reason: 'OwnershipConflict', message };
  }
  context.retryAfter(Math.min(30_000, 150 + unchangedMs));
  return { reason: 'Installing', message: `waiting for the API server to serve ${crdName}` };
}

/** Neither the cache nor the registry has the package. What is installed stays healthy for as long as it is intact. */
async function withoutContent(
  context: ReconcileContext,
  revision: Revision,
  fetch: Exclude<Fetch, { state: 'ready' }>,
): Promise<Found> {
  const { state } = context;
  const { image } = revision.spec;
  if (!context.tentative) await keepOtherObjects(context, [], { controller: revision });
  const unverified =
    fetch.state === 'failed'
      ? fetch.problem.reason === 'VerificationFailed'
      : settingsFor(image, state.imageConfigs).verification !== undefined;
  return !unverified && isIntact(revision, state) ? {} : { problem: fetchProblem(image, fetch) };
}

/** A member whose dependency is met by a copy from another publisher cannot read that one's ProviderConfigs. */
function cutOffProblem(revision: Revision, outcome: Outcome, state: ClusterState): Problem | undefined {
  const { identities } = state;
  const own = identities.publisherOf(revision.spec.image);
  for (const { key, dependency, reference } of familyOf(revision) ? edgesOf(outcome) : []) {
    const [other, theirs] = [state.committedRevision(key), identities.publisherOf(reference)];
    const isCopy = identities.of(dependency.package) !== identities.of(reference);
    if (!other || !isCopy || theirs === own || familyOf(other) !== familyOf(revision)) continue;
    const message = `It may not use the kinds of ${key}, which is installed from ${theirs}. To let it, ${aliasAdvice(own, theirs)}.`;
    return { reason: 'PermissionsMissing', message };
  }
  return undefined;
}

interface RuntimePreconditions {
  readonly outcome: Outcome;
  readonly alone: boolean;
  /** What is wrong with the revision's objects. */
  readonly obstacle: Problem | undefined;
}

async function keepRunning(
  context: ReconcileContext,
  revision: ProviderRevision,
  { outcome, alone, obstacle }: RuntimePreconditions,
): Promise<Found> {
  const { runtimes, rules, state } = context.ports;
  const ungranted = await permissionProblem(context, revision);
  const excluded = describeFamilyExclusion(revision, state);
  const started = !state.environment.externalRuntime && state.deploymentsOf(revision).length > 0;

  const waiting: Problem | undefined =
    obstacle ??
    (alone ? undefined : { reason: 'Installing', message: "waiting for the previous revision's pods to stop" }) ??
    (started ? undefined : (ungranted ?? headStartProblem(context, outcome)));
  if (waiting) return { runtimeProblem: waiting, excluded };

  const suspended = rules.suspension(revision);
  const idle = await isIdle(context, revision);
  const request = context.runtimeOf(context.fresh(revision));
  const { ready, halted, message, retryAfterMs } = await runtimes.run(request, { suspended, idle });
  const runtimeActive = halted ? undefined : !idle;
  context.retryAfter(retryAfterMs);
  const remark = await watchTrial(context, revision, { ready, halted: halted ?? suspended !== undefined });
  if (ready)
    return {
      runtimeProblem: ungranted ?? cutOffProblem(revision, outcome, state),
      runtimeActive,
      excluded,
      warnings: message ? [message] : [],
    };
  const reason = suspended
    ? 'WaitingForActivationRule'
    : halted
      ? 'Stopped'
      : runtimeObstacle(state, revision, context.pkg)
        ? 'RuntimeMisconfigured'
        : 'RuntimeUnavailable';
  const text = [message ?? suspended ?? 'its deployment is not available', ...(remark ? [remark] : [])].join(' ');
  return { runtimeProblem: { reason, message: text }, runtimeActive, excluded };
}

/** ProviderConfigs are not watched. While they alone keep a pod, they are counted again, less and less often. */
async function isIdle(context: ReconcileContext, revision: ProviderRevision): Promise<boolean> {
  const { state, checks, timeIn } = context.ports;
  const workload = await workloadOf(revision, state, (crds) => checks.countObjects(crds));
  if (workload === 'configs') context.retryAfter(Math.min(LONGEST_RECOUNT_MS, RECHECK_MS + timeIn('only configs')));
  return workload === 'none';
}
