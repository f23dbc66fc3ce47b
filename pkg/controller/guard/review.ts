// Answers one admission request of the deletion guard.
import { GUARD_PROBE_ANSWER } from '../../../apis/guard.ts';
import { idOf, type KubeObject } from '../../../apis/kubernetes.ts';
import { ON_DELETE } from '../../../apis/metadata.ts';
import { isPackage } from '../../../apis/package-kinds.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { DELETION_STATE, judgeDeletion } from '../../cluster/deletion-cost.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import { type AdmissionRequest, followsDeletedOwners, removeGitOpsTracking } from '../../model/guard/admission.ts';
import { describeRefusal } from '../../model/guard/cost.ts';
import { findKeepingFamily } from '../../model/guard/scope.ts';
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
  if (!cost.isRefused) return undefined;

  const family = isPackage(object) ? findKeepingFamily(object, state) : undefined;
  // A commit replaced this Provider by its family. The GitOps tool would otherwise retry the prune for ever.
  const untracking = family && !request.dryRun ? removeGitOpsTracking(object) : undefined;
  if (family && untracking) {
    await patchIfUnchanged(context.cluster.cacheOf(object.kind), untracking).catch((error: unknown) => {
      if (!hasStatus(error, 409)) throw error;
    });
    return `Provider ${object.metadata.name} stays, as a member of ProviderFamily ${family.metadata.name}. xfam has removed its GitOps tracking labels, so the next sync leaves it alone.`;
  }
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
