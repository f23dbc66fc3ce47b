// The phases for the revisions that are not committed: deactivates them, stops their pods, and deletes the oldest.
import { isControlledBy, isDeleting, type KubeObject } from '../../../apis/kubernetes.ts';
import { annotationOf, FALLBACK, isAnchored, isPaused, REVISION_FINALIZER } from '../../../apis/metadata.ts';
import { hasRuntime, packageKeyOf } from '../../../apis/package-kinds.ts';
import { isManual } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { isStarting, runningSuccessor } from '../../model/lifecycle/control.ts';
import { finalizerRemoval } from '../../model/lifecycle/edits.ts';
import { otherOwnedObjects, ownershipEdit, type WantedObject } from '../../model/lifecycle/objects.ts';
import { activate, deactivate, surplusRevisions } from '../../model/lifecycle/revisions.ts';
import { describeUnobserved } from '../../model/runtime/availability.ts';
import type { CutoverResult } from './advance.ts';
import type { PhaseResult, ReconcileContext } from './context.ts';

/** How long a deactivated package delays its CRD patches, so that the packages that replace it can start first. */
const SUCCESSOR_START_MS = 60_000;

/**
 * Sets desiredState to Inactive on the superseded revisions, and then to Active on the committed one, so that two are
 * never Active at once. Deletes the start-check pods of all revisions but the candidate.
 */
export async function deactivateOtherRevisions(context: ReconcileContext, { current, candidate }: CutoverResult) {
  const isSuperseded = ({ metadata }: Revision) => current !== undefined && metadata.name !== current.metadata.name;
  for (const revision of uncommittedRevisions(context).filter((one) => isAnchored(one) || isSuperseded(one)))
    await context.edit(deactivate(context.fresh(revision)));
  const { committed, pkg } = context;
  if (committed && !isPaused(committed) && !isPaused(pkg) && !isManual(pkg)) await context.edit(activate(committed));
  for (const revision of context.revisions.filter(hasRuntime)) {
    if (revision.metadata.name !== candidate?.name)
      await context.ports.runtimes.endStartCheck(context.runtimeInput(revision));
  }
}

/** True if a revision other than the committed one has a Deployment that is not scaled to zero. */
export function hasOtherRunningDeployment(context: ReconcileContext): boolean {
  const deployments = uncommittedRevisions(context).flatMap((revision) => context.state.deploymentsOf(revision));
  return deployments.some(({ spec }) => spec?.replicas !== 0);
}

/** Removes the Deployments of all revisions but the committed one. Resolves to whether their pods are gone too. */
export async function stopOtherRuntimes(context: ReconcileContext): Promise<boolean> {
  const stopped = await Promise.all(uncommittedRevisions(context).map((revision) => stopRuntime(context, revision)));
  return stopped.every(Boolean);
}

/** The problem to report while the other revisions' Deployments or pods still exist. */
export function stopWaitProblem(context: ReconcileContext): Problem {
  const { state } = context;
  const others = uncommittedRevisions(context);
  const [pod] = others.flatMap((revision) => state.podsOf(revision));
  const cause =
    describeUnobserved(others.flatMap((revision) => state.deploymentsOf(revision))) ??
    (pod && `See: kubectl -n ${pod.metadata.namespace} describe pod ${pod.metadata.name}`);
  return {
    reason: 'Installing',
    message: `waiting for the previous revision's pods to stop${cause ? `. ${cause}` : ''}`,
  };
}

/** Removes the revision's Deployment. Resolves to whether its pods are gone too. */
export async function stopRuntime(context: ReconcileContext, revision: Revision): Promise<boolean> {
  return !hasRuntime(revision) || context.ports.runtimes.stop(context.runtimeInput(revision));
}

/**
 * Once the old pods are gone, deletes the revisions beyond revisionHistoryLimit and lets deleted revisions go. A package
 * with no committed revision also drops control of its objects.
 */
export async function cleanUp(
  context: ReconcileContext,
  { current }: CutoverResult,
  oldPodsGone: boolean,
): Promise<PhaseResult> {
  if (!oldPodsGone) return {};
  const result = context.committed ? {} : await dropControlOfAllObjects(context);
  const { pkg, committed, revisions } = context;
  if (pkg && current) {
    const fallback = revisions.find(({ metadata }) => metadata.name === annotationOf(committed, FALLBACK));
    const surplus = surplusRevisions(pkg, revisions, [committed, current]);
    for (const revision of surplus.filter((one) => one !== fallback)) await context.ports.writer.delete(revision);
  }
  for (const revision of uncommittedRevisions(context)) await finalizeDeletedRevision(context, revision);
  return result;
}

/** If `revision` is being deleted, stops its runtime, and removes its finalizer once its pods are gone. */
export async function finalizeDeletedRevision(context: ReconcileContext, revision: Revision): Promise<void> {
  if (!isDeleting(revision) || isPaused(revision) || !(await stopRuntime(context, revision))) return;
  await context.edit(finalizerRemoval(context.fresh(revision), REVISION_FINALIZER));
}

/**
 * Clears the controller flag on the package's objects that are not `wanted`, such as a CRD that an upgrade dropped, so
 * that another package can take them. They stay owned and anchored. Paused revisions and `keptBy` remain controllers.
 * `skip` is called just before each write.
 */
export async function dropControlOfOtherObjects(
  context: ReconcileContext,
  wanted: readonly WantedObject[],
  { keptBy, skip }: { readonly keptBy?: Revision; readonly skip?: (live: KubeObject) => boolean } = {},
): Promise<void> {
  const { key, revisions, state } = context;
  const controllers = revisions.filter((one) => isPaused(one) || one.metadata.uid === keptBy?.metadata.uid);
  const others = otherOwnedObjects(key, wanted, state).filter((live) => !isDeleting(live));
  const keptController = (live: KubeObject) => controllers.find((revision) => isControlledBy(live, revision));
  const edits = others.flatMap((live) => ownershipEdit(live, { key, controller: keptController(live) }, state) ?? []);
  await context.writeAll(edits, (edit) => context.edit(skip?.(edit.object) ? undefined : edit));
}

/**
 * Drops control of every object of a deactivated package. It waits while packages that co-own the objects are starting,
 * and skips the objects of those that run, because they take control themselves.
 */
async function dropControlOfAllObjects(context: ReconcileContext): Promise<PhaseResult> {
  const { key, state, ports } = context;
  const successors = new Set(
    state.ownedObjects(key).flatMap((live) => state.successorsOf(live, key).map(packageKeyOf)),
  );
  const waitLeftMs = () => {
    const revisions = [...successors].flatMap((other) => state.currentRevision(other) ?? []);
    const isAnyStarting = revisions.some((one) => isStarting(one, state));
    return isAnyStarting ? SUCCESSOR_START_MS - ports.timeIn('successors are starting') : 0;
  };
  const skip = (live: KubeObject) => waitLeftMs() > 0 || runningSuccessor(live, key, state) !== undefined;
  await dropControlOfOtherObjects(context, [], { skip });
  const retryAfterMs = waitLeftMs();
  return retryAfterMs > 0 ? { retryAfterMs } : {};
}

/** All revisions but the committed one and those that a user has paused. */
function uncommittedRevisions(context: ReconcileContext): Revision[] {
  return context.revisions.filter((revision) => !context.isCommitted(revision) && !isPaused(revision));
}
