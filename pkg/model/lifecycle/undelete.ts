// Takes a waiting deletion back. Kubernetes cannot clear a deletionTimestamp, so the package is created again under its
// name, while its revision, which has an anchor, keeps running. A copy of the package is saved on that revision first,
// so that a crash between the two steps loses nothing.
import { z } from 'zod';
import { isBeingCollected, isDeleting, type KubeObject, ObjectMeta } from '../../../apis/kubernetes.ts';
import {
  annotationOf,
  hasProtectionFinalizer,
  parseJsonAnnotation,
  PROTECTION_FINALIZER,
  STATE_PREFIX,
  UNDELETE,
} from '../../../apis/metadata.ts';
import { packageKindInfo, packageKeyOf } from '../../../apis/package-kinds.ts';
import type { Package } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { type Edit, editOf, finalizerRemoval } from './edits.ts';

/** Annotation on a revision: its package as JSON, from just before the package is removed until it exists again. */
const SAVED_PACKAGE = `${STATE_PREFIX}saved-package`;

const SavedPackage = z.object({ apiVersion: z.string(), kind: z.string(), metadata: ObjectMeta, spec: z.unknown() });
type SavedPackage = z.infer<typeof SavedPackage>;

export type UndeleteStep =
  | { readonly action: 'edit'; readonly edit: Edit | undefined }
  | { readonly action: 'create'; readonly pkg: SavedPackage }
  /** `managedFields` are those of the deleted package. With them, its GitOps tool owns the same fields as before. */
  | {
      readonly action: 'finish';
      readonly pkg: Package;
      readonly managedFields: unknown;
      readonly edit: Edit | undefined;
    };

/** The next write that takes the deletion of package `key` back, or undefined if there is nothing to do. */
export function decideUndelete(key: string, state: ClusterState): UndeleteStep | undefined {
  const [pkg, revision] = [state.packageOf(key), state.committedRevision(key)];
  if (!revision) return undefined;
  const saved = readSavedPackage(revision);
  const save = (value: string | undefined) =>
    editOf(revision, { metadata: { annotations: { [SAVED_PACKAGE]: value } } });

  if (!pkg) return saved && { action: 'create', pkg: withoutIdentity(saved) };
  if (!isDeleting(pkg) || annotationOf(pkg, UNDELETE) !== 'true')
    return saved && { action: 'finish', pkg, managedFields: saved.metadata.managedFields, edit: save(undefined) };
  // The garbage collector removes its own finalizer within moments, and would undo writes to the revision until then.
  if (!hasProtectionFinalizer(pkg) || isBeingCollected(pkg)) return undefined;
  const { apiVersion, kind, metadata, spec } = pkg;
  const saving = save(JSON.stringify({ apiVersion, kind, metadata, spec }));
  return { action: 'edit', edit: saving ?? finalizerRemoval(pkg, PROTECTION_FINALIZER) };
}

/**
 * The packages that are absent only for the moment between their removal and their creation. The solver
 * counts them as installed, or a package that depends on one would get a second copy of it.
 */
export function packagesBeingRecreated(state: ClusterState): Package[] {
  return state.revisions.flatMap((revision) => {
    const saved = readSavedPackage(revision);
    if (!saved || state.packageOf(packageKeyOf(revision))) return [];
    return packageKindInfo(revision.kind).packages.parse(withoutIdentity(saved));
  });
}

function readSavedPackage(revision: Revision): SavedPackage | undefined {
  return parseJsonAnnotation(revision, SAVED_PACKAGE, SavedPackage);
}

/** Drops what the API server assigned to the deleted object, and the request to undelete it. */
function withoutIdentity<T extends KubeObject>(saved: T): T {
  const { name, labels, annotations: { [UNDELETE]: _done, ...annotations } = {} } = saved.metadata;
  return { ...saved, metadata: { name, labels, annotations, finalizers: [PROTECTION_FINALIZER] } };
}
