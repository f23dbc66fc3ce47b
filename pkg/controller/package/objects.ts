// The objects phase: creates and updates the committed revision's CRDs, webhook configurations, XRDs and Compositions.
import { CRD, isWebhookConfiguration, MRD } from '../../../apis/installed.ts';
import {
  isAbridged,
  isBeingCollected,
  isControlledBy,
  isDeleting,
  isOwnedBy,
  type KubeObject,
} from '../../../apis/kubernetes.ts';
import { hasRoles, hasRuntime } from '../../../apis/package-kinds.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';
import { isTakingOver, ownershipConflicts, ownershipProblem } from '../../model/lifecycle/control.ts';
import { decideTerminating, pauseOf, type CutoverVerdict } from '../../model/lifecycle/cutover.ts';
import { decideWith } from '../../model/lifecycle/facts.ts';
import {
  isIntact,
  otherOwnedObjects,
  buildObjectRefs,
  skippedKindWarnings,
  type WantedObject,
  wantedObjects,
} from '../../model/lifecycle/objects.ts';
import type { RemovalFacts } from '../../model/lifecycle/removal.ts';
import {
  generationCorrection,
  metadataEdit,
  needsWholeMetadata,
  render,
  buildRenderOptions,
  requiredWrite,
  type RenderOptions,
} from '../../model/lifecycle/render.ts';
import type { RevisionReport } from '../../model/lifecycle/status.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import { hashOf } from '../../util/hash.ts';
import { mergeResults, type PhaseResult, type ReconcileContext, waitingForDownload } from './context.ts';
import { addAsOwner } from './cutover.ts';
import { dropControlOfOtherObjects, hasOtherRunningDeployment } from './deactivate.ts';
import type { Fetch } from './ports.ts';
import { removeInactiveCrds } from './prune.ts';
import { grantRoles } from './runtime.ts';

/** After this long without being served, a CRD is read in full to see whether its names were refused. */
const UNSERVED_TOO_LONG_MS = 2000;

export interface AppliedObjects extends PhaseResult, Pick<RevisionReport, 'objectRefs' | 'warnings'> {
  /** The revision has not yet become the controller of its unchanged CRDs. `takeDeferredControl` does that. */
  readonly isControlDeferred?: boolean;
}

/** Chooses the objects that one pass writes. `isUnchangedCrd` means that at most the CRD's metadata must be patched. */
type ObjectFilter = (wanted: WantedObject, isUnchangedCrd: boolean) => boolean;

/** Why nothing may be written for `revision`: a user has paused it, or it is being deleted in the foreground. */
export function whyUntouchable(revision: Revision): Problem | undefined {
  // The garbage collector removes ownerReferences to such a revision, so adding them back would never end.
  const collected = { reason: 'Installing', message: `revision ${revision.metadata.name} is being deleted` } as const;
  return pauseOf(revision) ?? (isBeingCollected(revision) ? collected : undefined);
}

/**
 * While the previous revision's pods still run, creates the new CRDs, takes control of the unchanged ones and grants
 * roles, which shortens the time with no pod. A problem means that the old pods must keep running for now.
 */
export async function prepareWhileOldPodsRun(context: ReconcileContext): Promise<PhaseResult> {
  const { state, roles } = context.ports;
  const revision = context.committed;
  if (!revision || !hasOtherRunningDeployment(context) || whyUntouchable(revision)) return {};
  const fetch = context.fetchRevision(revision);
  if (fetch.state !== 'ready') return waitingForDownload(revision.spec.image, fetch);
  const isHarmless: ObjectFilter = ({ object, live }, isUnchangedCrd) => isUnchangedCrd || (!!object.crd && !live);
  const { problem } = await writeObjects(context, revision, fetch.content, isHarmless);
  if (problem || !hasRuntime(revision)) return { problem };

  const changing = wantedObjects(context.key, fetch.content, state).filter(
    ({ live }) => live && !isControlledBy(live, revision),
  );
  // Roles cover only the CRDs that a revision owns. Becoming an owner early costs a second write of each changing CRD,
  // which is worth it only if the roles come from another process, because that process may be down.
  if (roles?.isExternal) await addAsOwner(context, revision, changing);
  return roles?.isExternal || changing.length === 0 ? grantRoles(context, revision) : {};
}

/**
 * Makes the cluster's objects match the revision's package. A revision that takes CRDs over from another owner defers
 * becoming their controller, so that hundreds of metadata patches do not delay the start of its pod.
 */
export async function applyObjects(
  context: ReconcileContext,
  revision: Revision,
  oldPodsGone: boolean,
): Promise<AppliedObjects> {
  const isControlDeferred = isTakingOver(revision, context.state);
  return { ...(await syncObjects(context, revision, { oldPodsGone, isControlDeferred })), isControlDeferred };
}

/** Makes the patches that `applyObjects` deferred, unless the Deployment is still about to be created. */
export async function takeDeferredControl(
  context: ReconcileContext,
  revision: Revision,
  { oldPodsGone, applied, runtime }: { oldPodsGone: boolean; applied: AppliedObjects; runtime: PhaseResult },
): Promise<AppliedObjects> {
  if (!applied.isControlDeferred) return applied;
  const { problem } = runtime;
  const startsSoon = problem?.reason === 'Installing' || problem?.reason === 'WaitingForDependencies';
  return startsSoon
    ? { ...applied, problem }
    : syncObjects(context, revision, { oldPodsGone, isControlDeferred: false });
}

/** Writes the revision's objects, removes what its package no longer has, and waits until its CRDs are served. */
async function syncObjects(
  context: ReconcileContext,
  revision: Revision,
  { oldPodsGone, isControlDeferred }: { readonly oldPodsGone: boolean; readonly isControlDeferred: boolean },
): Promise<AppliedObjects> {
  const { state, checks, runtimes } = context.ports;
  const fetch = context.fetchRevision(revision);
  if (fetch.state !== 'ready') return checkWithoutPackage(context, revision, fetch);
  const { content } = fetch;
  const isDue: ObjectFilter = ({ live }, isUnchangedCrd) =>
    !(isControlDeferred && isUnchangedCrd && live && isOwnedBy(live, revision));
  const { problem: conflict, webhooks } = await writeObjects(context, revision, content, isDue);
  if (webhooks && hasRuntime(revision)) await runtimes.confirm(context.runtimeInput(revision), webhooks);
  const installed = wantedObjects(context.key, content, state);
  const blocked = conflict ? { problem: conflict } : await checkTerminatingCrds(context, installed);
  await deleteDroppedWebhookConfigurations(context, installed);
  if (oldPodsGone) await dropControlOfOtherObjects(context, installed);
  if (blocked.problem) return blocked;

  const isSettled = oldPodsGone && !isControlDeferred;
  if (isSettled) await deleteMrds(context);
  const pruning = isSettled ? await removeInactiveCrds(context, revision, content) : {};
  const wanted = pruning.hasRemoved ? wantedObjects(context.key, content, state) : installed;
  const lastUnserved = (await checks.unserved(wanted)).at(-1);
  return {
    ...mergeResults(pruning, lastUnserved === undefined ? {} : await waitUntilServed(context, lastUnserved)),
    objectRefs: buildObjectRefs(wanted),
    warnings: [...content.warnings, ...skippedKindWarnings(content, state)],
  };
}

/**
 * Prepares the webhook Service and certificates, and writes the objects that differ and pass `filter`. Writes no object
 * if another package or controller controls any of them.
 */
async function writeObjects(
  context: ReconcileContext,
  revision: Revision,
  content: PackageContent,
  filter: ObjectFilter,
) {
  const { state, runtimes, roles } = context.ports;
  const webhooks = hasRuntime(revision) ? await runtimes.prepare(context.runtimeInput(revision)) : undefined;
  const wanted = wantedObjects(context.key, content, state);
  const problem = ownershipProblem(ownershipConflicts(wanted, context.key, state), state);
  if (problem) return { problem };

  const options = buildRenderOptions(revision, webhooks);
  const outdated = wanted.filter((one) => {
    if (one.live && isDeleting(one.live)) return false;
    const write = requiredWrite(one, options, state);
    const isOutdated = write !== undefined || mustCompareFullMetadata(context, one, revision);
    return isOutdated && filter(one, one.object.crd !== undefined && write !== 'whole');
  });
  if (outdated.length > 0 && hasRoles(revision)) roles?.defer(revision);
  await context.writeAll(
    outdated,
    (one) => writeObject(context, one, content, options),
    hasOtherRunningDeployment(context),
  );
  return { webhooks };
}

/** Creates, replaces or patches one object. It reads the cache again first, as the write may have been queued for long. */
async function writeObject(
  context: ReconcileContext,
  queued: WantedObject,
  content: PackageContent,
  options: RenderOptions,
): Promise<void> {
  const { state, writer, checks, comparedMetadata } = context.ports;
  const { object, name } = queued;
  const wanted = { ...queued, live: state.get(object.kind, name) };
  // A CRD that was deleted meanwhile may no longer be wanted, so the next reconcile decides.
  if ((queued.live && !wanted.live) || ownershipConflicts([wanted], context.key, state).length > 0) return;
  const write = requiredWrite(wanted, options, state);
  try {
    if (write !== 'whole' && !mustCompareFullMetadata(context, wanted, options.revision))
      return await context.edit(write);
    await content.use(object, async (document) => {
      const live = wanted.live && isAbridged(wanted.live) ? await checks.wholeMetadata(wanted.live) : wanted.live;
      if (live && write !== 'whole') {
        const edit = metadataEdit(live, document.metadata, options, state);
        if (!edit) comparedMetadata.set(name, hashMetadataInputs(wanted.live, options.revision));
        return context.edit(edit);
      }
      const body = render({ ...wanted, live }, document, options, state);
      const written = await (live ? writer.replace(body) : writer.create(body));
      await context.edit(generationCorrection(written, object, options));
    });
  } catch (error) {
    if (hasStatus(error, 409)) throw error;
    throw new UserError(`${object.kind} ${name} cannot be written: ${messageOf(error)}`, { cause: error });
  }
}

/** True if a CRD's labels and annotations are too large to be cached, and have not been compared since they changed. */
function mustCompareFullMetadata({ ports }: ReconcileContext, wanted: WantedObject, revision: Revision): boolean {
  return (
    needsWholeMetadata(wanted) && ports.comparedMetadata.get(wanted.name) !== hashMetadataInputs(wanted.live, revision)
  );
}

/** Changes whenever the live or the wanted metadata does. Cached metadata includes a hash of the entries it leaves out. */
function hashMetadataInputs(live: KubeObject | undefined, { metadata, spec }: Revision): string {
  const liveMetadata = { ...live?.metadata, resourceVersion: undefined };
  return hashOf([liveMetadata, metadata.uid, spec.commonLabels, spec.commonAnnotations]);
}

/** Returns a problem while one of the wanted CRDs is being deleted. */
async function checkTerminatingCrds(
  { ports }: ReconcileContext,
  wanted: readonly WantedObject[],
): Promise<PhaseResult> {
  const { problem } = await decideWith<RemovalFacts, CutoverVerdict>(
    { counts: (crds) => ports.checks.countObjects(crds) },
    (facts) => decideTerminating(wanted, facts),
  );
  return { problem, provisional: problem?.reason === 'Installing' };
}

/** Deletes webhook configurations that the release no longer has. With no server behind it, one would block writes. */
async function deleteDroppedWebhookConfigurations(context: ReconcileContext, wanted: readonly WantedObject[]) {
  const { key, state } = context;
  const dropped = otherOwnedObjects(key, wanted, state).filter(
    (live) => isWebhookConfiguration(live) && !isDeleting(live) && !state.foreignControllerOf(live, key),
  );
  await context.writeAll(dropped, (live) => context.ports.writer.delete(live));
}

/** Deletes Crossplane's ManagedResourceDefinitions and keeps their CRDs. A leftover MRD could restore an old schema. */
async function deleteMrds(context: ReconcileContext): Promise<void> {
  const { state, writer } = context.ports;
  const mrds = state.objectsNaming(context.key).filter((live) => live.kind === MRD && !isDeleting(live));
  await context.writeAll(mrds, (mrd) => writer.delete(mrd, 'Orphan'));
}

/**
 * The result for a CRD that discovery does not list yet. Discovery cannot be watched, but lists a CRD just after its
 * status changes. So the retry delay starts at 150 ms after each change to the CRD, and then grows.
 */
async function waitUntilServed(context: ReconcileContext, crdName: string): Promise<PhaseResult> {
  const { checks, timeIn, state } = context.ports;
  const unchangedMs = timeIn(`unserved ${crdName} ${state.resourceVersionOf(CRD, crdName)}`);
  const clash = unchangedMs > UNSERVED_TOO_LONG_MS ? await checks.nameClash(crdName) : undefined;
  if (clash !== undefined) {
    const message = `${crdName} is not served: ${clash} by another CRD of its group. Delete the other CRD if it is unused.`;
    return { problem: { reason: 'OwnershipConflict', message } };
  }
  const message = `waiting for the API server to serve ${crdName}`;
  return { problem: { reason: 'Installing', message }, retryAfterMs: Math.min(30_000, 150 + unchangedMs) };
}

/**
 * For when the package image is not at hand. The revision stays healthy if its objects are unchanged, unless a signature
 * policy applies and the image has not been verified.
 */
async function checkWithoutPackage(
  context: ReconcileContext,
  revision: Revision,
  fetch: Exclude<Fetch, { state: 'ready' }>,
): Promise<PhaseResult> {
  const { state } = context;
  const { image } = revision.spec;
  if (fetch.state === 'failed') await dropControlOfOtherObjects(context, [], { keptBy: revision });
  const isUnverified =
    fetch.state === 'failed'
      ? fetch.problem.reason === 'VerificationFailed'
      : settingsFor(image, state.imageConfigs).verification !== undefined;
  const waiting = waitingForDownload(image, fetch);
  return !isUnverified && isIntact(revision, state) ? { provisional: waiting.provisional } : waiting;
}
