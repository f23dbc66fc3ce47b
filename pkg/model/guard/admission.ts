// The guard's rules that concern the delete request itself rather than its cost.
import { z } from 'zod';
import { MRD, XRDS } from '../../../apis/installed.ts';
import {
  isBeingCollected,
  isDeleting,
  type KubeObject,
  ObjectMeta,
  type OwnerReference,
  ownersOf,
} from '../../../apis/kubernetes.ts';
import { ON_DELETE } from '../../../apis/metadata.ts';
import { isPackageKind, isRevisionKind } from '../../../apis/package-kinds.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { type DeletionCost, describeDependents } from './cost.ts';

/** The part of an AdmissionReview that the guard reads. The rest, such as a CRD's schemas, is dropped. */
export const AdmissionReview = z.object({
  request: z.object({
    uid: z.string(),
    operation: z.string(),
    userInfo: z.object({ username: z.string().optional() }).optional(),
    dryRun: z.boolean().nullish(),
    options: z.object({ propagationPolicy: z.string().nullish() }).nullish(),
    oldObject: z.object({ kind: z.string(), metadata: ObjectMeta.omit({ managedFields: true }) }),
  }),
});
export type AdmissionRequest = z.infer<typeof AdmissionReview>['request'];

/** The AdmissionReview that answers request `uid`. Without a `refusal`, it allows the request. */
export function admissionResponse(uid: string, refusal: string | undefined): object {
  const status = refusal === undefined ? undefined : { code: 403, reason: 'Forbidden', message: refusal };
  const response = { uid, allowed: refusal === undefined, status };
  return { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response };
}

/**
 * Whether `object` is deleted only because its owners were. The guard allowed the owners' deletion, and that covers
 * what the garbage collector and Crossplane then delete. An owner of a kind that the state lacks counts as present.
 */
export function followsDeletedOwners(object: KubeObject, state: ClusterState): boolean {
  const isDeleted = ({ kind, name, uid }: OwnerReference) => {
    if (!isPackageKind(kind) && !isRevisionKind(kind) && kind !== XRDS.kind && kind !== MRD) return false;
    const owner = state.get(kind, name);
    return owner?.metadata.uid !== uid || isBeingCollected(owner) || (kind === XRDS.kind && isDeleting(owner));
  };
  const owners = ownersOf(object);
  return owners.length > 0 && owners.every(isDeleted);
}

/** The guard's answer to the deletion of a Provider that `family` would only install again. */
export function describeMemberRefusal({ metadata }: KubeObject, family: KubeObject, cost: DeletionCost): string {
  const anyway = cost.isRefused
    ? `It is in use by ${describeDependents(cost.dependents)}.`
    : `To have it installed afresh, annotate it ${ON_DELETE}=Delete and delete it again.`;
  return (
    `Provider ${metadata.name} stays, as a member of ProviderFamily ${family.metadata.name}. ` +
    `If a GitOps tool pruned it, nothing is needed: the next sync leaves it alone. ` +
    `To remove it, take it out of the family. ${anyway}`
  );
}
