// The revisions that do not run: switching them off, stopping them, and letting them go.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { annotationOf, FALLBACK, isAnchored, isPaused, REVISION_FINALIZER } from '../../../apis/metadata.ts';
import { hasRuntime, packageKeyOf } from '../../../apis/package-kinds.ts';
import { isManual } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { isStarting, runningSuccessor } from '../../model/lifecycle/control.ts';
import { finalizerRemoval } from '../../model/lifecycle/edits.ts';
import { activate, deactivate, surplusRevisions } from '../../model/lifecycle/revisions.ts';
import type { ReconcileContext } from './context.ts';
import { keepOtherObjects } from './establish.ts';

/** How long a stopped package lets its successors have the API server to themselves. */
const SUCCESSORS_MS = 60_000;

/** Resolves to whether its pods are gone. */
export async function stopRuntime(context: ReconcileContext, revision: Revision): Promise<boolean> {
  return !hasRuntime(revision) || context.ports.runtimes.stop(context.runtimeOf(revision));
}

/** Leaves the committed revision the only active one, the old ones first. */
export async function deactivateOthers(context: ReconcileContext, current: Revision | undefined): Promise<void> {
  const others = othersOf(context);
  const superseded = ({ metadata }: Revision) => current !== undefined && metadata.name !== current.metadata.name;
  for (const revision of others.filter((one) => isAnchored(one) || superseded(one))) {
    await context.edit(deactivate(context.fresh(revision)));
  }
  const { committed, pkg } = context;
  if (committed && !isPaused(committed) && !isPaused(pkg) && !isManual(pkg)) await context.edit(activate(committed));
}

export function othersRun(context: ReconcileContext): boolean {
  const deployments = othersOf(context).flatMap((revision) => context.state.deploymentsOf(revision));
  return deployments.some(({ spec }) => spec?.replicas !== 0);
}

/** Resolves to whether the pods of every revision but the committed one are gone. */
export async function stopOthers(context: ReconcileContext): Promise<boolean> {
  const stopped = await Promise.all(othersOf(context).map((revision) => stopRuntime(context, revision)));
  return stopped.every(Boolean);
}

/** Of a package with no committed revision. Successors that are starting go first, and take what is theirs themselves. */
export async function releaseControl(context: ReconcileContext): Promise<void> {
  const { key, state, ports } = context;
  const owned = state.ownedObjects(key);
  const successors = new Set(owned.flatMap((live) => state.successorsOf(live, key).map(packageKeyOf)));
  const mustWait = () => {
    const starting = [...successors]
      .flatMap((other) => state.currentRevision(other) ?? [])
      .some((one) => isStarting(one, state));
    const msLeft = starting ? SUCCESSORS_MS - ports.timeIn('successors are starting') : 0;
    if (msLeft > 0) context.retryAfter(msLeft);
    return msLeft > 0;
  };
  await keepOtherObjects(context, [], {
    unless: (live) => mustWait() || runningSuccessor(live, key, state) !== undefined,
  });
}

export async function endStartChecks(context: ReconcileContext, except?: string): Promise<void> {
  for (const revision of context.revisions.filter(hasRuntime)) {
    if (revision.metadata.name !== except) await context.ports.runtimes.endStartCheck(context.runtimeOf(revision));
  }
}

/** Applies the history limit, and lets deleted revisions go. */
export async function dropHistory(context: ReconcileContext, current: Revision | undefined): Promise<void> {
  const { pkg, committed, revisions } = context;
  if (pkg && current) {
    const fallback = revisions.find(({ metadata }) => metadata.name === annotationOf(committed, FALLBACK));
    const surplus = surplusRevisions(pkg, revisions, [committed, current]);
    for (const revision of surplus.filter((one) => one !== fallback)) await context.ports.writer.delete(revision);
  }
  for (const revision of othersOf(context)) await removeFinalizer(context, revision);
}

/** Takes the finalizer off a revision that has been deleted, once its pods are gone. */
export async function removeFinalizer(context: ReconcileContext, revision: Revision): Promise<void> {
  if (!isDeleting(revision) || isPaused(revision) || !(await stopRuntime(context, revision))) return;
  await context.edit(finalizerRemoval(context.fresh(revision), REVISION_FINALIZER));
}

function othersOf({ revisions, committed }: ReconcileContext): Revision[] {
  return revisions.filter((revision) => revision.metadata.name !== committed?.metadata.name && !isPaused(revision));
}
