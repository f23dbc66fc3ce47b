// Brings the serving revision's objects into the cluster, and keeps them as the package has them.
import { isDeleting, type KubeObject } from '../../../apis/kubernetes.ts';
import { isPaused } from '../../../apis/marks.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { holdsObjects } from '../../crd/ownership.ts';
import { requestedObjects } from '../../crd/selection.ts';
import { contestsOver, ownershipProblem } from '../../lifecycle/admission.ts';
import { occupied } from '../../lifecycle/deletion.ts';
import { claimEdit, isControlledBy, otherBelongings, wantedObjects, type Wanted } from '../../lifecycle/objects.ts';
import { generationCorrection, render, settingOf, writeFor, type Setting } from '../../lifecycle/render.ts';
import { MRD } from '../../lifecycle/state.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import type { PackageContent } from '../../xpkg/content.ts';
import { hasStatus } from '../../kube/errors.ts';
import type { Turn } from './turn.ts';

const PRUNE_AGAIN_MS = 60_000;

/** Writes what differs, and nothing at all if something else controls one of the objects. */
export async function establish(turn: Turn, revision: Revision, content: PackageContent): Promise<Problem | undefined> {
  const { view, runtimes, grants, gates } = turn.ports;
  const runtime = revision.kind === 'ProviderRevision' ? { provider: turn.pkg, revision } : undefined;
  const webhooks = runtime && (await runtimes.prepare(runtime));
  const wanted = wantedObjects(turn.subject, content, view);
  const contested = ownershipProblem(
    contestsOver(
      wanted.map(({ live }) => live),
      turn.key,
      view,
    ),
    view,
  );
  if (contested) return contested;

  const setting = settingOf(turn.subject, revision, webhooks);
  const stale = wanted.filter((one) => !(one.live && isDeleting(one.live)) && writeFor(one, setting, view));
  if (stale.length > 0 && revision.kind === 'ProviderRevision') grants?.defer(revision);
  await turn.writeAll(stale, (one) => write(turn, one, content, setting));
  if (runtime && webhooks) await runtimes.confirm(runtime, webhooks);
  if (gates.KindPruning) await pruneKinds(turn, content, wanted);
  return terminatingProblem(turn, wantedObjects(turn.subject, content, view));
}

/** A runtime that started now would carry out the deletion of these CRDs' objects. */
export async function terminatingProblem(turn: Turn, wanted: readonly Wanted[]): Promise<Problem | undefined> {
  const terminating = wanted.flatMap(({ live }) => (live && holdsObjects(live) && isDeleting(live) ? [live] : []));
  if (terminating.length === 0) return undefined;
  const full = occupied(terminating, await turn.ports.inspector.census(namesOf(terminating)));
  if (full.length === 0) {
    turn.tentative = true;
    return {
      reason: 'Installing',
      message: `waiting for ${listOf(namesOf(terminating))} to go, to be installed again`,
    };
  }
  return {
    reason: 'CRDTerminating',
    message:
      `${listOf(namesOf(full))} is terminating and still has objects, so no runtime is started: it would delete what they ` +
      'stand for. Save the objects and remove their finalizers. xfam then installs the CRD again.',
  };
}

/**
 * Keeps the package's other objects owned and anchored, such as a CRD that an upgrade dropped, and gives up control of
 * them so that an heir can take it. `keeper` keeps the control that it has.
 */
export async function keepOthers(turn: Turn, wanted: readonly Wanted[], keeper?: Revision): Promise<void> {
  const { subject, ports } = turn;
  const keepers = subject.revisions.filter((one) => isPaused(one) || one.metadata.uid === keeper?.metadata.uid);
  const others = otherBelongings(subject, wanted, ports.view).filter((live) => !isDeleting(live));
  const controllerOf = (live: KubeObject) => keepers.find((revision) => isControlledBy(live, revision));
  await turn.editAll(others.map((live) => claimEdit(live, subject, { controller: controllerOf(live) }, ports.view)));
}

/** Crossplane's MRDs, once their CRDs have their new owners. Left behind, one could bring a stale schema back. */
export async function removeMrds(turn: Turn): Promise<void> {
  const { view, writer } = turn.ports;
  const mrds = view.belongingsOf(turn.key).filter((live) => live.kind === MRD && !isDeleting(live));
  await turn.writeAll(mrds, (mrd) => writer.delete(mrd, 'Orphan'));
}

/** Decides anew, as the object may have changed while this write waited for its turn. */
async function write(turn: Turn, stale: Wanted, content: PackageContent, setting: Setting): Promise<void> {
  const { view, writer } = turn.ports;
  const { object, name } = stale;
  const wanted = { ...stale, live: view.live(object.kind, name) };
  if (contestsOver([wanted.live], turn.key, view).length > 0) return;
  const needed = writeFor(wanted, setting, view);
  try {
    if (needed !== 'whole') return await turn.edit(needed);
    const body = render(wanted, await content.read(object), setting, view);
    const written = await (wanted.live ? writer.replace(body) : writer.create(body));
    await turn.edit(generationCorrection(written, object, setting));
  } catch (error) {
    if (hasStatus(error, 409)) throw error;
    throw new UserError(`${object.kind} ${name} cannot be written: ${messageOf(error)}`, { cause: error });
  }
}

async function pruneKinds(turn: Turn, content: PackageContent, wanted: readonly Wanted[]): Promise<void> {
  const { view, inspector } = turn.ports;
  const requested = new Set(requestedObjects(content, view.policies()));
  const spare = wanted.flatMap(({ object, live }) =>
    live && !isDeleting(live) && !requested.has(object) ? [live] : [],
  );
  await turn.writeAll(spare, async (crd) => {
    if (!(await inspector.deleteIfEmpty(crd).catch(() => false))) turn.retryAfter(PRUNE_AGAIN_MS);
  });
}

function namesOf(objects: readonly KubeObject[]): string[] {
  return objects.map(({ metadata }) => metadata.name);
}
