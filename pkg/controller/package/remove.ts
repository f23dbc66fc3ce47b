// Carries out a package's deletion, once that can lose no object.
import { isDeleting, type KubeObject } from '../../../apis/kubernetes.ts';
import { isPaused, PAUSED, PROTECTION_FINALIZER, REVISION_FINALIZER } from '../../../apis/marks.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { heirsOf, holdsObjects, rivalOf } from '../../crd/ownership.ts';
import { deletionPolicyOf, leave, occupied, waitingMessage, withoutHeir } from '../../lifecycle/deletion.ts';
import { finalizerRemoval } from '../../lifecycle/edits.ts';
import { isWebhookConfiguration, otherBelongings } from '../../lifecycle/objects.ts';
import { stopRuntime } from './retire.ts';
import type { Turn } from './turn.ts';

/** The objects of a provider's kinds are not watched: there can be a hundred thousand. */
const RECOUNT_MS = 5000;

/** Undefined when the package is gone. With `keepsServing`, it is to be kept in repair while it waits. */
export type Removal = { readonly problem: Problem; readonly keepsServing: boolean } | undefined;

export async function remove(turn: Turn): Promise<Removal> {
  const { view, inspector, writer } = turn.ports;
  const paused = turn.revisions.find(isPaused);
  if (paused)
    return wait('Paused', `its deletion waits, as revision ${paused.metadata.name} has the annotation ${PAUSED}`, true);

  const policy = deletionPolicyOf(turn.pkg);
  const doomed = () => (policy === 'Orphan' ? [] : withoutHeir(belongingsOf(turn), turn.key, view));
  const crds = doomed();
  const census = await inspector.recount(crds.map(({ metadata }) => metadata.name));
  const full = occupied(crds, census);
  if (full.length > 0) {
    if (policy === 'Delete')
      await turn.writeAll(
        full.filter((crd) => !isDeleting(crd)),
        (crd) => writer.delete(crd),
      );
    turn.retryAfter(RECOUNT_MS);
    return wait('DeletionWaiting', waitingMessage(turn.pkg, full, census), policy !== 'Delete');
  }

  // The runtime goes first: it would crash without its CRDs, and must not run beside an heir's.
  const stopped = await Promise.all(turn.revisions.map((revision) => stopRuntime(turn, revision)));
  if (!stopped.every(Boolean)) return wait('DeletionWaiting', 'waiting for its pods to stop', false);
  let raced = false;
  await turn.writeAll(
    doomed().filter((crd) => !isDeleting(crd)),
    async (crd) => {
      if (!raced && !(await inspector.deleteIfEmpty(crd))) raced = true;
    },
  );
  if (raced) {
    turn.retryAfter(0);
    return wait('DeletionWaiting', 'an object appeared during its deletion', false);
  }

  await leaveTheRest(turn, policy === 'Orphan');
  await removeRevisions(turn);
  const pkg = view.packageOf(turn.key);
  if (pkg && isDeleting(pkg)) await turn.edit(finalizerRemoval(pkg, PROTECTION_FINALIZER));
  return undefined;
}

function wait(reason: Problem['reason'], message: string, keepsServing: boolean): Removal {
  return { problem: { reason, message }, keepsServing };
}

function belongingsOf(turn: Turn): KubeObject[] {
  return otherBelongings(turn.subject, [], turn.ports.view);
}

/** A webhook configuration goes even when orphaning: with nothing behind it, it would block every write. */
async function leaveTheRest(turn: Turn, orphaning: boolean): Promise<void> {
  const { view, writer } = turn.ports;
  const goes = (live: KubeObject) =>
    !holdsObjects(live) &&
    (!orphaning || isWebhookConfiguration(live)) &&
    !rivalOf(live, turn.key, view) &&
    heirsOf(live, turn.key, view).length === 0;
  await turn.writeAll(belongingsOf(turn), (live) =>
    goes(live) ? writer.delete(live) : turn.edit(leave(live, turn.subject, view)),
  );
}

/** The serving revision has an anchor, so the garbage collector would never take it. It goes last. */
async function removeRevisions(turn: Turn): Promise<void> {
  for (const revision of turn.revisions.toSorted((a, b) => Number(a === turn.serving) - Number(b === turn.serving))) {
    if (!isDeleting(revision)) await turn.ports.writer.delete(revision);
    const remains = turn.ports.view.revisionOf(revision.metadata.uid ?? '');
    if (remains) await turn.edit(finalizerRemoval(remains, REVISION_FINALIZER));
  }
}
