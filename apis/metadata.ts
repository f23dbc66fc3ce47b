// The labels, annotations and finalizers that xfam reads and writes. Their names are a stored format.
import { z } from 'zod';
import type { KubeObject, OwnerReference, StringMap } from './kubernetes.ts';

// Crossplane's.
export const PACKAGE_LABEL = 'pkg.crossplane.io/package';
export const FAMILY_LABEL = 'pkg.crossplane.io/provider-family';
export const REVISION_LABEL = 'pkg.crossplane.io/revision';
export const PROVIDER_LABEL = 'pkg.crossplane.io/provider';
export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
export const PAUSED = 'crossplane.io/paused';
export const REVISION_FINALIZER = 'revision.pkg.crossplane.io';
export const LOCK_FINALIZER = 'lock.pkg.crossplane.io';

// Set by users, on a package.
/** Label on a Provider or a ProviderFamily: `true` has xfam manage it although Crossplane runs. */
export const MANAGED_LABEL = 'xfam.dev/managed';
/** `true` pauses it. Beside Crossplane, `crossplane.io/paused` is taken: it keeps Crossplane off what xfam manages. */
export const XFAM_PAUSED = 'xfam.dev/paused';
/** `Orphan` leaves a deleted package's CRDs and objects. `Delete` removes them. */
export const ON_DELETE = 'xfam.dev/on-delete';
/** `true` on a package whose deletion waits takes the deletion back, without stopping its pods. */
export const UNDELETE = 'xfam.dev/undelete';
/** The tag, digest or whole reference of an upgrade that may go on although stored objects would break. */
export const ALLOW_UPGRADE = 'xfam.dev/allow-upgrade';
/** `true` lets xfam rewrite stored objects when an upgrade drops a version that they may be stored in. */
export const MIGRATE_STORAGE = 'xfam.dev/migrate-storage';
/** How long a new runtime may take to become available before it is rolled back, such as `5m`. */
export const RUNTIME_DEADLINE = 'xfam.dev/runtime-deadline';
/** How long a new runtime must keep its resources Synced before the Provider is Ready, such as `2m`. */
export const TRIAL_WAIT = 'xfam.dev/trial-wait';
/** The share of Synced resources that may fail under a new runtime before it is rolled back, such as `10%`. */
export const TRIAL_TOLERANCE = 'xfam.dev/trial-tolerance';
/** `true` makes a Provider the first service to move when its family is upgraded. */
export const CANARY = 'xfam.dev/canary';
/** `false` lets a Provider's upgrade go ahead without waiting for a step of its family's rollout. */
export const ROLLOUT_STEPS = 'xfam.dev/rollout-steps';
/** How long a restart of the provider waits for its creates in flight, such as `30m`. */
export const CREATE_DEADLINE = 'xfam.dev/create-deadline';
/** Annotation on a Provider or a ProviderFamily: how long all kinds must be empty before the pod stops, such as `30m`. */
export const SLEEP_AFTER = 'xfam.dev/sleep-after';
/** The digest of a package whose pod may replace the running one without the start check. */
export const SKIP_START_CHECK = 'xfam.dev/skip-start-check';

/** Exempts an object from `xfam apply --prune`, with any value but `true` or `enabled`. */
export const PRUNE = 'xfam.dev/prune';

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
/** On a revision, and from there on its pods: when CRDs of it were last removed. A provider cannot drop a watch. */
export const KINDS_REMOVED = `${STATE_PREFIX}kinds-removed`;
/** On a revision: when it last passed the check and took over. */
export const COMMITTED_AT = `${STATE_PREFIX}admitted`;
/** On the revision that runs: its UID when it took over. With another UID, it was restored from a backup. */
export const COMMITTED_UID = `${STATE_PREFIX}uid`;
/** On a package whose spec does not tell what runs: that revision's image and digest, for a restore that lacks it. */
export const RUNNING = `${STATE_PREFIX}running`;
/** Annotation on a Provider: since when it has slept, with no pod. */
export const ASLEEP = `${STATE_PREFIX}asleep`;
/** On a revision: another reference of its digest, under which a dependent needs it. */
export const SAME_AS = `${STATE_PREFIX}same-as`;
/** On a revision: what the check warned of when it took over. */
export const WARNINGS = `${STATE_PREFIX}warnings`;
/** On a revision that took over in an upgrade: the name of the last good revision, which a rollback returns to. */
export const FALLBACK = `${STATE_PREFIX}fallback`;
/** On a revision: the state of its runtime's trial, as JSON. */
export const TRIAL = `${STATE_PREFIX}trial`;
/** On a revision: its part in its family's rollout, as JSON. */
export const ROLLOUT = `${STATE_PREFIX}rollout`;
/** On a revision and its Provider: the name of the ServiceAccount that it keeps from an earlier revision. */
export const KEPT_ACCOUNT = `${STATE_PREFIX}service-account`;
/** On a revision: the digests of the runtime config's images that passed a signature policy, as JSON. */
export const VERIFIED_IMAGES = `${STATE_PREFIX}verified-images`;
/** On a revision: why it was rolled back. Its digest is held while this is set. */
export const ROLLED_BACK = `${STATE_PREFIX}rolled-back`;
/** On a package: the hash of its spec, when xfam installed it as a dependency. */
export const AUTOMATIC = `${STATE_PREFIX}automatic`;

/** On a Provider or a revision that xfam has taken from a running Crossplane: a `Handover`. */
export const HANDOVER = `${STATE_PREFIX}handover`;

/**
 * - `taken`: xfam set `crossplane.io/paused`.
 * - `taken-paused`: a user had set it.
 * - `returning`: it is on its way back to Crossplane.
 */
export type Handover = 'taken' | 'taken-paused' | 'returning';

/** On a dependency that xfam installed, and on its revisions: the name of its dependent's runtime config. */
export const INHERITED_RUNTIME = `${STATE_PREFIX}runtime-config`;
/** Label on a pod that only checks that a revision's image starts. */
export const START_CHECK_LABEL = `${STATE_PREFIX}start-check`;

/** The type of a condition that is present while a Provider cannot pass between Crossplane and xfam as asked. */
export const HANDOVER_CONDITION = 'HandedOver';

/** Tells Kopf operators to ignore xfam's state annotations. */
export const KOPF_MARK = `${STATE_PREFIX}kopf-managed`;
export function stateAnnotations(annotations: StringMap): StringMap {
  return { ...annotations, [KOPF_MARK]: 'yes' };
}

export function annotationOf(object: KubeObject | undefined, key: string): string | undefined {
  return object?.metadata.annotations?.[key];
}

/** An annotation that holds JSON. Undefined when it is absent or of another shape. */
export function jsonAnnotationOf<T>(object: KubeObject | undefined, key: string, schema: z.ZodType<T>): T | undefined {
  const text = annotationOf(object, key);
  try {
    return text === undefined ? undefined : schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

export function labelOf(object: KubeObject | undefined, key: string): string | undefined {
  return object?.metadata.labels?.[key];
}

export function isHandedOver(object: KubeObject | undefined): boolean {
  return annotationOf(object, HANDOVER) !== undefined;
}

/** The annotation with which a user has paused it, if any. */
export function pauseAnnotationOf(object: KubeObject | undefined): string | undefined {
  const annotations = isHandedOver(object) ? [XFAM_PAUSED] : [XFAM_PAUSED, PAUSED];
  return annotations.find((key) => annotationOf(object, key) === 'true');
}

export function isPaused(object: KubeObject | undefined): boolean {
  return pauseAnnotationOf(object) !== undefined;
}

/** An owner that cannot be deleted, so that the garbage collector never takes what it owns. */
export const ANCHOR_NAMESPACE = 'kube-system';

export function isAnchor({ kind, name }: OwnerReference): boolean {
  return kind === 'Namespace' && name === ANCHOR_NAMESPACE;
}

export function isAnchored(object: KubeObject): boolean {
  return object.metadata.ownerReferences?.some(isAnchor) ?? false;
}

/** Whether xfam guards a package's deletion. Crossplane guards nothing. */
export function isProtected(pkg: KubeObject): boolean {
  return pkg.metadata.finalizers?.includes(PROTECTION_FINALIZER) ?? false;
}
