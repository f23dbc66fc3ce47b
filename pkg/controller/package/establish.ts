// Brings the committed revision's objects into the cluster, and keeps them as the package has them.
import { isWebhookConfiguration, MRD } from '../../../apis/installed.ts';
import { isAbridged, isControlledBy, isDeleting, isOwnedBy, type KubeObject } from '../../../apis/kubernetes.ts';
import { isPaused } from '../../../apis/metadata.ts';
import { hasRoles, hasRuntime } from '../../../apis/package-kinds.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { ownershipConflicts, ownershipProblem } from '../../model/lifecycle/control.ts';
import { decideTerminating, type CutoverVerdict } from '../../model/lifecycle/cutover.ts';
import { decideWith } from '../../model/lifecycle/facts.ts';
import { otherOwnedObjects, ownershipEdit, type WantedObject, wantedObjects } from '../../model/lifecycle/objects.ts';
import type { RemovalFacts } from '../../model/lifecycle/removal.ts';
import {
  generationCorrection,
  metadataEdit,
  needsWholeMetadata,
  render,
  renderOptionsOf,
  writeFor,
  type RenderOptions,
} from '../../model/lifecycle/render.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import { hashOf } from '../../util/hash.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';
import type { ReconcileContext } from './context.ts';

/**
 * Writes what differs, and nothing at all if something else controls one of the objects. `unchanged` leaves out what
 * would disturb a previous revision that still runs: it only adds CRDs, and takes control of those that stay as they are.
 * `needed` leaves out what a runtime can start without: control of the CRDs that the revision owns, and that stay.
 */
export async function establish(
  context: ReconcileContext,
  revision: Revision,
  content: PackageContent,
  which: 'all' | 'unchanged' | 'needed' = 'all',
): Promise<Problem | undefined> {
  const { state, runtimes, roles } = context.ports;
  const runtime = hasRuntime(revision) ? context.runtimeOf(revision) : undefined;
  const webhooks = runtime && (await runtimes.prepare(runtime));
  const wanted = wantedObjects(context.key, content, state);
  const contested = ownershipProblem(ownershipConflicts(wanted, context.key, state), state);
  if (contested) return contested;

  const setting = renderOptionsOf(revision, webhooks);
  const isStale = (one: WantedObject) => writeFor(one, setting, state) ?? needsComparing(context, one, revision);
  const stays = (one: WantedObject) => one.object.crd && one.live && writeFor(one, setting, state) !== 'whole';
  const isDue = {
    all: () => true,
    unchanged: (one: WantedObject) => stays(one) || (one.object.crd && !one.live),
    needed: (one: WantedObject) => !(stays(one) && one.live && isOwnedBy(one.live, revision)),
  }[which];
  const stale = wanted.filter((one) => !(one.live && isDeleting(one.live)) && isDue(one) && isStale(one));
  if (stale.length > 0 && hasRoles(revision)) roles?.defer(revision);
  await context.writeAll(stale, (one) => write(context, one, content, setting));
  if (which === 'unchanged') return undefined;
  if (runtime && webhooks) await runtimes.confirm(runtime, webhooks);
  const { problem } = await decideWith<RemovalFacts, CutoverVerdict>(
    { counts: (crds) => context.ports.checks.countObjects(crds) },
    (facts) => decideTerminating(wantedObjects(context.key, content, state), facts),
  );
  if (problem?.reason === 'Installing') context.tentative = true;
  return problem;
}

/**
 * Keeps the package's other objects owned and anchored, such as a CRD that an upgrade dropped, and gives up control of
 * them so that a successor can take it. `controller` keeps the control that it has. `unless` is asked just before each write.
 */
export async function keepOtherObjects(
  context: ReconcileContext,
  wanted: readonly WantedObject[],
  { controller, unless }: { readonly controller?: Revision; readonly unless?: (live: KubeObject) => boolean } = {},
): Promise<void> {
  const { key, revisions, state } = context;
  const controllers = revisions.filter((one) => isPaused(one) || one.metadata.uid === controller?.metadata.uid);
  const others = otherOwnedObjects(key, wanted, state).filter((live) => !isDeleting(live));
  const controllerOf = (live: KubeObject) => controllers.find((revision) => isControlledBy(live, revision));
  const edits = others.flatMap((live) => ownershipEdit(live, { key, controller: controllerOf(live) }, state) ?? []);
  await context.writeAll(edits, (edit) => context.edit(unless?.(edit.object) ? undefined : edit));
}

/** With nothing behind it, a webhook configuration that the release lacks would refuse every write. */
export async function removeDroppedWebhooks(context: ReconcileContext, wanted: readonly WantedObject[]): Promise<void> {
  const { key, state } = context;
  const dropped = otherOwnedObjects(key, wanted, state).filter(
    (live) => isWebhookConfiguration(live) && !isDeleting(live) && !state.otherControllerOf(live, key),
  );
  await context.writeAll(dropped, (live) => context.ports.writer.delete(live));
}

/** Crossplane's MRDs, once their CRDs have their new owners. Left behind, one could bring a stale schema back. */
export async function removeMrds(context: ReconcileContext): Promise<void> {
  const { state, writer } = context.ports;
  const mrds = state.objectsNaming(context.key).filter((live) => live.kind === MRD && !isDeleting(live));
  await context.writeAll(mrds, (mrd) => writer.delete(mrd, 'Orphan'));
}

/** Decides anew, as the object may have changed while this write waited for its place. */
async function write(
  context: ReconcileContext,
  stale: WantedObject,
  content: PackageContent,
  setting: RenderOptions,
): Promise<void> {
  const { state, writer, checks, comparedMetadata } = context.ports;
  const { object, name } = stale;
  const wanted = { ...stale, live: state.get(object.kind, name) };
  // One that has gone may no longer be wanted. The next reconcile decides.
  if ((stale.live && !wanted.live) || ownershipConflicts([wanted], context.key, state).length > 0) return;
  const needed = writeFor(wanted, setting, state);
  try {
    if (needed !== 'whole' && !needsComparing(context, wanted, setting.revision)) return await context.edit(needed);
    await content.use(object, async (document) => {
      const live = wanted.live && isAbridged(wanted.live) ? await checks.wholeMetadata(wanted.live) : wanted.live;
      if (live && needed !== 'whole') {
        const edit = metadataEdit(live, document.metadata, setting, state);
        if (!edit) comparedMetadata.set(name, comparisonOf(wanted.live, setting.revision));
        return context.edit(edit);
      }
      const body = render({ ...wanted, live }, document, setting, state);
      const written = await (live ? writer.replace(body) : writer.create(body));
      await context.edit(generationCorrection(written, object, setting));
    });
  } catch (error) {
    if (hasStatus(error, 409)) throw error;
    throw new UserError(`${object.kind} ${name} cannot be written: ${messageOf(error)}`, { cause: error });
  }
}

function needsComparing({ ports }: ReconcileContext, wanted: WantedObject, revision: Revision): boolean {
  return needsWholeMetadata(wanted) && ports.comparedMetadata.get(wanted.name) !== comparisonOf(wanted.live, revision);
}

/** All that the comparison rests on. A revision has one package, and abridged metadata has a hash of the rest. */
function comparisonOf(live: KubeObject | undefined, { metadata, spec }: Revision): string {
  return hashOf([
    { ...live?.metadata, resourceVersion: undefined },
    metadata.uid,
    spec.commonLabels,
    spec.commonAnnotations,
  ]);
}
