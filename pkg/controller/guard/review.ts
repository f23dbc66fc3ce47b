// Answers one admission request of the deletion guard.
import { FAMILIES } from '../../../apis/family.ts';
import { GUARD_PROBE_ANSWER } from '../../../apis/guard.ts';
import { idOf, type KubeObject } from '../../../apis/kubernetes.ts';
import { ON_DELETE } from '../../../apis/metadata.ts';
import { isPackage } from '../../../apis/package-kinds.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { DELETION_STATE, judgeDeletion } from '../../cluster/deletion-cost.ts';
import { listIfServed } from '../../cluster/read.ts';
import { type AdmissionRequest, describeMemberRefusal, followsDeletedOwners } from '../../model/guard/admission.ts';
import { describeRefusal } from '../../model/guard/cost.ts';
import { findKeepingFamily, isLostByPrune, removeGitOpsTracking } from '../../model/lifecycle/adoption.ts';
import { messageOf } from '../../util/errors.ts';
import type { Context } from '../context.ts';

/** Just under the webhooks' timeout in the chart, so that the user reads the guard's reason and not a bare timeout. */
const DEADLINE_MS = 23_000;

/** Resolves to the reason why the request is refused, or to undefined if it is allowed. */
export async function reviewRequest(request: AdmissionRequest, context: Context): Promise<string | undefined> {
  if (request.operation !== 'DELETE') return GUARD_PROBE_ANSWER;
  const { kind, metadata } = request.oldObject;
  const signal = AbortSignal.timeout(DEADLINE_MS);
  const refusal = await reviewDeletion(request, context, signal).catch((error: unknown) => {
    const cause = signal.aborted ? `listing its objects took over ${DEADLINE_MS / 1000} s` : messageOf(error);
    return (
      `xfam cannot tell whether ${kind} ${metadata.name} is in use (${cause}), so it was not deleted. ` +
      `Try again or, to delete it unchecked, annotate it with ${ON_DELETE}=Delete.`
    );
  });
  if (refusal !== undefined && !request.dryRun) {
    const user = request.userInfo?.username;
    context.log.warn('Refused a deletion', { kind, name: metadata.name, user, reason: refusal });
  }
  return refusal;
}

async function reviewDeletion(
  request: AdmissionRequest,
  context: Context,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { state } = context.cluster;
  const object = await findRequestedObject(request, context);
  if (!object || followsDeletedOwners(object, state)) return undefined;
  const orphansOwnedObjects = request.options?.propagationPolicy === 'Orphan';
  const options = { signal, orphansOwnedObjects, atMost: 1, enoughKinds: 1 };
  const cost = await judgeDeletion(context.kube, object, state, options);
  if (isPackage(object) && object.kind === 'Provider' && (cost.isRefused || isLostByPrune(object))) {
    // Flux prunes within milliseconds of applying a family, which the cache may not have yet.
    const families = await listIfServed(context.kube.objects(FAMILIES), { signal });
    const family = findKeepingFamily(object, state.with(families));
    // A GitOps tool would otherwise retry the prune for ever. The API server reviews the deletion again after this
    // write, so the refusal cannot depend on the tracking labels.
    const untracking = family && !request.dryRun && removeGitOpsTracking(object);
    if (untracking) await context.kube.metadata(PROVIDERS).patch(object.metadata.name, untracking.patch, { signal });
    if (family) return describeMemberRefusal(object, family, cost);
  }
  if (!cost.isRefused) return undefined;
  const refusal = describeRefusal(object, cost);
  if (!request.dryRun) context.events.warning(object, 'DeletionRefused', refusal);
  return refusal;
}

/**
 * The stored object that the request is about, or undefined if it is gone. The request must have its UID: any pod can
 * reach the guard, and only a sender who can read the object may learn which objects depend on it.
 */
async function findRequestedObject({ oldObject }: AdmissionRequest, context: Context): Promise<KubeObject | undefined> {
  const { kind, metadata } = oldObject;
  if (!DELETION_STATE.some((resource) => resource.kind === kind)) return undefined;
  const cache = context.cluster.cacheOf(kind);
  const cached = cache.get(metadata.name);
  const isCurrent = cached?.metadata.resourceVersion === metadata.resourceVersion;
  const stored = isCurrent ? cached : await cache.refresh(metadata.name);
  if (stored && stored.metadata.uid !== metadata.uid) throw new Error(`${idOf(stored)} has another UID by now`);
  return stored;
}
