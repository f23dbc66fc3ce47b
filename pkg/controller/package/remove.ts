// The deletion phase: removes a deleted package's runtime, CRDs and revisions, once no custom resource would be lost.
import { isCrdOrXrd, isWebhookConfiguration } from '../../../apis/installed.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { isPaused, PROTECTION_FINALIZER, REVISION_FINALIZER } from '../../../apis/metadata.ts';
import { keyOf } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { reasonToAwaitReturn } from '../../model/lifecycle/adoption.ts';
import { finalizerRemoval } from '../../model/lifecycle/edits.ts';
import { decideWith } from '../../model/lifecycle/facts.ts';
import {
  decideRemoval,
  readDeletionPolicy,
  removePackageAsOwner,
  isDeletedWithItsCrd,
  objectsDeletedWithPackage,
  type RemovalFacts,
  type RemovalVerdict,
  waitingMessage,
} from '../../model/lifecycle/removal.ts';
import { packagesBeingRecreated } from '../../model/lifecycle/undelete.ts';
import type { PhaseResult, ReconcileContext } from './context.ts';
import { stopRuntime } from './deactivate.ts';

/** How often a waiting deletion counts the custom resources. There can be too many to watch. */
const RECOUNT_MS = 5000;

export interface RemovalResult extends PhaseResult {
  /** The package's finalizer has been removed. */
  readonly isGone?: boolean;
  /** The deletion waits, and the later phases must keep the CRDs and the runtime working meanwhile. */
  readonly keepsRunning?: boolean;
}

/** Carries out as much of the package's deletion as is safe. Does nothing for a package that is paused or not deleted. */
export async function removeIfDeleted(context: ReconcileContext): Promise<RemovalResult> {
  if (!context.deleting || isPaused(context.pkg)) return {};
  const { state, checks, writer, now } = context.ports;
  if (!context.pkg && packagesBeingRecreated(state).map(keyOf).includes(context.key)) return { isGone: true };
  context.requestDependencies();
  const policy = readDeletionPolicy(context.pkg);
  const verdict = await decideWith<RemovalFacts, RemovalVerdict>({ counts: (crds) => checks.recount(crds) }, (facts) =>
    decideRemoval(context.key, policy, state, facts),
  );
  const { pkg: deleted } = context;
  if (deleted && isDeletedWithItsCrd(deleted, state)) {
    // Only the deletion of the Provider or Configuration CRD deleted this package, so its revision and CRDs stay.
    await context.edit(finalizerRemoval(state.packageOf(context.key) ?? deleted, PROTECTION_FINALIZER));
    return { isGone: true };
  }
  if (verdict.paused) return { problem: verdict.paused, keepsRunning: true };
  if (verdict.outcome === 'destroys') {
    const full = verdict.definitions.filter((crd) => verdict.nonEmpty.has(crd.metadata.name) && !isDeleting(crd));
    await context.writeAll(full, (crd) => writer.delete(crd));
  }
  if (verdict.outcome !== 'proceeds') {
    const problem = deletionWaiting(waitingMessage(context.pkg, verdict.nonEmpty));
    return { problem, keepsRunning: verdict.outcome === 'waits', retryAfterMs: RECOUNT_MS };
  }

  const awaited = deleted && reasonToAwaitReturn(deleted, state, now());
  if (awaited)
    return { problem: deletionWaiting(awaited.message), keepsRunning: true, retryAfterMs: awaited.retryAfterMs };

  // The pods stop first. They would crash without their CRDs, and must not run beside those of the CRDs' next owner.
  const stopped = await Promise.all(context.revisions.map((revision) => stopRuntime(context, revision)));
  if (!stopped.every(Boolean)) return { problem: deletionWaiting('waiting for its pods to stop') };
  const definitions = policy === 'Orphan' ? [] : objectsDeletedWithPackage(context.key, state).filter(isCrdOrXrd);
  if (
    !(await checks.deleteIfEmpty(
      definitions.filter((live) => !isDeleting(live)),
      true,
    ))
  )
    return { problem: deletionWaiting('an object appeared during its deletion'), retryAfterMs: 0 };

  await removeOtherObjects(context, policy === 'Orphan');
  await removeRevisions(context);
  const pkg = state.packageOf(context.key);
  if (pkg && isDeleting(pkg)) await context.edit(finalizerRemoval(pkg, PROTECTION_FINALIZER));
  return { isGone: true };
}

function deletionWaiting(message: string): Problem {
  return { reason: 'DeletionWaiting', message };
}

/**
 * Deletes the package's objects that are not CRDs or XRDs, and removes its ownerReferences from all that stay. Webhook
 * configurations are deleted even under Orphan, because one with no server behind it would block writes.
 */
async function removeOtherObjects(context: ReconcileContext, orphaning: boolean): Promise<void> {
  const { key, state } = context;
  const going = new Set(
    objectsDeletedWithPackage(key, state).filter(
      (live) => !isCrdOrXrd(live) && (!orphaning || isWebhookConfiguration(live)),
    ),
  );
  await context.writeAll(state.ownedObjects(key), (live) =>
    going.has(live) ? context.ports.writer.delete(live) : context.edit(removePackageAsOwner(live, key, state)),
  );
}

/** Deletes all revisions, the committed one last. Its anchor keeps the garbage collector from deleting it. */
async function removeRevisions(context: ReconcileContext): Promise<void> {
  for (const revision of context.revisions.toSorted(
    (a, b) => Number(a === context.committed) - Number(b === context.committed),
  )) {
    if (!isDeleting(revision)) await context.ports.writer.delete(revision);
    const remains = context.ports.state.revisionOf(revision.metadata.uid ?? '');
    if (remains) await context.edit(finalizerRemoval(remains, REVISION_FINALIZER));
  }
}
