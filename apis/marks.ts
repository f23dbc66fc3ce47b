// The labels, annotations and finalizers that xfam reads and writes. Their names are a stored format.
import type { KubeObject, OwnerReference, StringMap } from './kubernetes.ts';

// Crossplane's.
export const PACKAGE_LABEL = 'pkg.crossplane.io/package';
export const FAMILY_LABEL = 'pkg.crossplane.io/provider-family';
export const PAUSED = 'crossplane.io/paused';
export const REVISION_FINALIZER = 'revision.pkg.crossplane.io';
export const LOCK_FINALIZER = 'lock.pkg.crossplane.io';

// Set by users, on a package.
/** `Orphan` leaves a deleted package's CRDs and objects. `Delete` removes them. */
export const ON_DELETE = 'xfam.dev/on-delete';
/** The tag, digest or whole reference of an upgrade that may go on although stored objects would break. */
export const ALLOW_UPGRADE = 'xfam.dev/allow-upgrade';
/** `true` lets xfam rewrite stored objects when an upgrade drops a version that they may be stored in. */
export const MIGRATE_STORAGE = 'xfam.dev/migrate-storage';
/** How long a new runtime may take to become available before it is rolled back, such as `5m`. */
export const RUNTIME_DEADLINE = 'xfam.dev/runtime-deadline';

/** Set by a package's author, in its meta document. `none` means that there is nothing to run. */
export const RUNTIME = 'xfam.dev/runtime';

// xfam's own state.
export const STATE_PREFIX = 'state.xfam.dev/';
/** Keeps a deleted package until its CRDs are safe. */
export const PROTECTION_FINALIZER = 'xfam.dev/protect-objects';
/** Label on an installed object: its package's name, for when the garbage collector has taken the owners off. */
export const OWNER_LABEL = `${STATE_PREFIX}package`;
/** Label on a Provider: the name of the ProviderFamily that keeps it. */
export const MEMBER_LABEL = 'xfam.dev/family';
/** Label on what `xfam apply` created: the name of its set. */
export const APPLY_SET_LABEL = 'xfam.dev/apply-set';
/** On an installed object: the hash of what was applied, and the generation that it led to. */
export const APPLIED = `${STATE_PREFIX}applied`;
/** On an installed object: which label and annotation keys came from xfam. */
export const APPLIED_KEYS = `${STATE_PREFIX}keys`;
/** On a revision: the digest of its package. */
export const DIGEST = `${STATE_PREFIX}digest`;
/** On a revision: its dependencies and capabilities, as JSON, so that a restart needs no registry. */
export const RECORDED_META = `${STATE_PREFIX}meta`;
/** On a revision: when it last passed the check and took over. */
export const ADMITTED = `${STATE_PREFIX}admitted`;
/** On a revision: what the check warned of when it took over. */
export const WARNINGS = `${STATE_PREFIX}warnings`;
/** On a revision whose runtime has not been available yet: the name of the revision to fall back on. */
export const FALLBACK = `${STATE_PREFIX}fallback`;
/** On a revision: why it was rolled back. Its digest is held while this is set. */
export const ROLLED_BACK = `${STATE_PREFIX}rolled-back`;
/** On a package: the hash of its spec, when xfam installed it as a dependency. */
export const AUTOMATIC = `${STATE_PREFIX}automatic`;

/** Adds the mark that tells Kopf operators to ignore xfam's state annotations. */
export function stateAnnotations(annotations: StringMap): StringMap {
  return { ...annotations, [`${STATE_PREFIX}kopf-managed`]: 'yes' };
}

export function annotationOf(object: KubeObject | undefined, key: string): string | undefined {
  return object?.metadata.annotations?.[key];
}

export function labelOf(object: KubeObject | undefined, key: string): string | undefined {
  return object?.metadata.labels?.[key];
}

export function isPaused(object: KubeObject | undefined): boolean {
  return annotationOf(object, PAUSED) === 'true';
}

/** An owner that cannot be deleted, so that the garbage collector never takes what it owns. */
export const ANCHOR_NAMESPACE = 'kube-system';

export function isAnchor({ kind, name }: OwnerReference): boolean {
  return kind === 'Namespace' && name === ANCHOR_NAMESPACE;
}

export function isAnchored(object: KubeObject): boolean {
  return object.metadata.ownerReferences?.some(isAnchor) ?? false;
}
