// The revisions that do not serve: switching them off, stopping them, and letting them go.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { annotationOf, FALLBACK, isAnchored, isPaused, REVISION_FINALIZER } from '../../../apis/marks.ts';
import type { Revision } from '../../../apis/revision.ts';
import { finalizerRemoval } from '../../lifecycle/edits.ts';
import { activate, deactivate, isManual, surplusRevisions } from '../../lifecycle/revisions.ts';
import type { Turn } from './turn.ts';

/** Resolves to whether its pods are gone. */
export async function stopRuntime({ ports }: Turn, revision: Revision): Promise<boolean> {
  return revision.kind !== 'ProviderRevision' || ports.runtimes.stop(revision);
}

/**
 * Leaves the serving revision the only active one, the old ones first. Resolves to whether every other revision's pods
 * are gone.
 */
export async function retireOthers(turn: Turn, current: Revision | undefined): Promise<boolean> {
  const others = othersOf(turn);
  const superseded = ({ metadata }: Revision) => current !== undefined && metadata.name !== current.metadata.name;
  for (const revision of others.filter((one) => isAnchored(one) || superseded(one))) {
    await turn.edit(deactivate(turn.fresh(revision)));
  }
  const { serving, pkg } = turn;
  if (serving && !isPaused(serving) && !isPaused(pkg) && !isManual(pkg)) await turn.edit(activate(serving));
  const stopped = await Promise.all(others.map((revision) => stopRuntime(turn, revision)));
  return stopped.every(Boolean);
}

/** Applies the history limit, and lets deleted revisions go. */
export async function dropHistory(turn: Turn, current: Revision | undefined): Promise<void> {
  const { pkg, serving, revisions } = turn;
  if (pkg && current) {
    const fallback = revisions.find(({ metadata }) => metadata.name === annotationOf(serving, FALLBACK));
    const surplus = surplusRevisions(pkg, revisions, [serving, current]);
    for (const revision of surplus.filter((one) => one !== fallback)) await turn.ports.writer.delete(revision);
  }
  for (const revision of othersOf(turn)) await letGo(turn, revision);
}

/** Takes the finalizer off a revision that has been deleted, once its pods are gone. */
export async function letGo(turn: Turn, revision: Revision): Promise<void> {
  if (!isDeleting(revision) || isPaused(revision) || !(await stopRuntime(turn, revision))) return;
  await turn.edit(finalizerRemoval(turn.fresh(revision), REVISION_FINALIZER));
}

function othersOf({ revisions, serving }: Turn): Revision[] {
  return revisions.filter((revision) => revision.metadata.name !== serving?.metadata.name && !isPaused(revision));
}
