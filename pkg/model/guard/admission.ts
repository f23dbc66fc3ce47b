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
import { isPackageKind, isRevisionKind } from '../../../apis/package-kinds.ts';
import { type Edit, editOf } from '../lifecycle/edits.ts';
import type { ClusterState } from '../state/cluster-state.ts';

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

/**
 * Removes the labels and annotations by which Flux and Argo CD recognise an object as theirs. Without them, neither
 * tries to prune it again. Undefined if the object has none.
 */
export function removeGitOpsTracking<T extends KubeObject>(object: T): Edit<T> | undefined {
  const labels = {
    'kustomize.toolkit.fluxcd.io/name': undefined,
    'kustomize.toolkit.fluxcd.io/namespace': undefined,
    'argocd.argoproj.io/instance': undefined,
    'app.kubernetes.io/instance': undefined,
  };
  return editOf(object, { metadata: { labels, annotations: { 'argocd.argoproj.io/tracking-id': undefined } } });
}
