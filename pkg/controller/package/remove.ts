// Carries out a package's deletion, once that can lose no object.
import { holdsObjects, isWebhookConfiguration } from '../../../apis/installed.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { PROTECTION_FINALIZER, REVISION_FINALIZER } from '../../../apis/metadata.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { finalizerRemoval } from '../../model/lifecycle/edits.ts';
import { decideWith } from '../../model/lifecycle/facts.ts';
import {
  decideRemoval,
  deletionPolicyOf,
  disown,
  isKindDeleted,
  objectsGoingWith,
  type RemovalFacts,
  type RemovalVerdict,
  waitingMessage,
} from '../../model/lifecycle/removal.ts';
import type { ReconcileContext } from './context.ts';
import { stopRuntime } from './deactivate.ts';

/** The objects of a provider's kinds are not watched: there can be a hundred thousand. */
const RECOUNT_MS = 5000;

/** Undefined when the package is gone. With `keepsRunning`, it is to be kept in repair while it waits. */
export type RemovalWait = { readonly problem: Problem; readonly keepsRunning: boolean } | undefined;

export async function removePackage(context: ReconcileContext): Promise<RemovalWait> {
  const { state, checks, writer } = context.ports;
  const policy = deletionPolicyOf(context.pkg);
  const verdict = await decideWith<RemovalFacts, RemovalVerdict>({ counts: (crds) => checks.recount(crds) }, (facts) =>
    decideRemoval(context.key, policy, state, facts),
  );
  const { pkg: deleted } = context;
  if (deleted && isKindDeleted(deleted, state)) {
    // Nobody asked for this package to go. Its revision lives on for as long as it has objects.
    await context.edit(finalizerRemoval(state.packageOf(context.key) ?? deleted, PROTECTION_FINALIZER));
    return undefined;
  }
  if (verdict.paused) return { problem: verdict.paused, keepsRunning: true };
  if (verdict.outcome === 'destroys') {
    const full = verdict.definitions.filter((crd) => verdict.nonEmpty.has(crd.metadata.name) && !isDeleting(crd));
    await context.writeAll(full, (crd) => writer.delete(crd));
  }
  if (verdict.outcome !== 'proceeds') {
    context.retryAfter(RECOUNT_MS);
    return wait(waitingMessage(context.pkg, verdict.nonEmpty), verdict.outcome === 'waits');
  }

  // The runtime goes first: it would crash without its CRDs, and must not run beside a successor's.
  const stopped = await Promise.all(context.revisions.map((revision) => stopRuntime(context, revision)));
  if (!stopped.every(Boolean)) return wait('waiting for its pods to stop', false);
  let raced = false;
  await context.writeAll(
    objectsGoingWith(context.key, state).filter(
      (live) => policy !== 'Orphan' && holdsObjects(live) && !isDeleting(live),
    ),
    async (crd) => {
      if (!raced && !(await checks.deleteIfEmpty(crd))) raced = true;
    },
  );
  if (raced) {
    context.retryAfter(0);
    return wait('an object appeared during its deletion', false);
  }

  await removeOtherObjects(context, policy === 'Orphan');
  await removeRevisions(context);
  const pkg = state.packageOf(context.key);
  if (pkg && isDeleting(pkg)) await context.edit(finalizerRemoval(pkg, PROTECTION_FINALIZER));
  return undefined;
}

function wait(message: string, keepsRunning: boolean): RemovalWait {
  return { problem: { reason: 'DeletionWaiting', message }, keepsRunning };
}

/** A webhook configuration goes even when orphaning: with nothing behind it, it would block every write. */
async function removeOtherObjects(context: ReconcileContext, orphaning: boolean): Promise<void> {
  const { key, state } = context;
  const going = new Set(
    objectsGoingWith(key, state).filter((live) => !holdsObjects(live) && (!orphaning || isWebhookConfiguration(live))),
  );
  await context.writeAll(state.ownedObjects(key), (live) =>
    going.has(live) ? context.ports.writer.delete(live) : context.edit(disown(live, key, state)),
  );
}

/** The committed revision has an anchor, so the garbage collector would never take it. It goes last. */
async function removeRevisions(context: ReconcileContext): Promise<void> {
  for (const revision of context.revisions.toSorted(
    (a, b) => Number(a === context.committed) - Number(b === context.committed),
  )) {
    if (!isDeleting(revision)) await context.ports.writer.delete(revision);
    const remains = context.ports.state.revisionOf(revision.metadata.uid ?? '');
    if (remains) await context.edit(finalizerRemoval(remains, REVISION_FINALIZER));
  }
}
