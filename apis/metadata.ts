// The labels, annotations and finalizers that xfam reads and writes. Their names are a stored format.
import { z } from 'zod';
import type { KubeObject, OwnerReference, StringMap } from './kubernetes.ts';

// Defined by Crossplane or kubectl.
export const PACKAGE_LABEL = 'pkg.crossplane.io/package';
export const FAMILY_LABEL = 'pkg.crossplane.io/provider-family';
export const REVISION_LABEL = 'pkg.crossplane.io/revision';
export const PROVIDER_LABEL = 'pkg.crossplane.io/provider';
export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
export const PAUSED = 'crossplane.io/paused';
export const REVISION_FINALIZER = 'revision.pkg.crossplane.io';
export const LOCK_FINALIZER = 'lock.pkg.crossplane.io';

// Set by users.
/**
 * Label on a Provider or a ProviderFamily: `true` makes xfam manage it while Crossplane runs, and `false` hands it back
 * to Crossplane.
 */
export const MANAGED_LABEL = 'xfam.dev/managed';
/**
 * Annotation on a package, a revision or a ProviderFamily: `true` stops xfam from changing it. Inside Crossplane, use
 * this one: xfam itself sets `crossplane.io/paused` on the Providers that it manages.
 */
export const XFAM_PAUSED = 'xfam.dev/paused';
/**
 * Annotation on a package, a ProviderFamily, a revision, a CRD, an XRD or a Composition: `Delete` allows its deletion
 * although objects depend on it. On a package that xfam manages or a ProviderFamily, `Orphan` allows the deletion and
 * keeps the CRDs and their objects.
 */
export const ON_DELETE = 'xfam.dev/on-delete';
/** Annotation on a package whose deletion waits: `true` takes the deletion back, without stopping its pods. */
export const UNDELETE = 'xfam.dev/undelete';
/**
 * Annotation on a package or a ProviderFamily: the tag, digest or whole reference of one upgrade that may go on
 * although the upgrade check holds it.
 */
export const ALLOW_UPGRADE = 'xfam.dev/allow-upgrade';
/**
 * Annotation on a package or a ProviderFamily: `true` lets xfam rewrite stored objects when an upgrade drops an API
 * version that they may be stored in.
 */
export const MIGRATE_STORAGE = 'xfam.dev/migrate-storage';
/**
 * Annotation on a Provider: how long a new Deployment may take to become available before the upgrade is rolled back,
 * such as `5m`.
 */
export const RUNTIME_DEADLINE = 'xfam.dev/runtime-deadline';
/**
 * Annotation on a Provider: how long managed resources must stay Synced under a new pod before the Provider is Ready,
 * such as `2m`.
 */
export const TRIAL_WAIT = 'xfam.dev/trial-wait';
/**
 * Annotation on a Provider: the share of Synced managed resources that may fail under a new pod before the upgrade is
 * rolled back, such as `10%`.
 */
export const TRIAL_TOLERANCE = 'xfam.dev/trial-tolerance';
/** Annotation on a Provider: `true` makes it the first service to move when its family is upgraded. */
export const CANARY = 'xfam.dev/canary';
/** Annotation on a Provider: `false` lets its upgrade go ahead without waiting for a step of its family's rollout. */
export const ROLLOUT_STEPS = 'xfam.dev/rollout-steps';
/**
 * Annotation on a Provider: how long a restart of its pod waits for external resources that are still being created,
 * such as `30m`.
 */
export const CREATE_DEADLINE = 'xfam.dev/create-deadline';
/** Annotation on a Provider or a ProviderFamily: how long all kinds must be empty before the pod stops, such as `30m`. */
export const SLEEP_AFTER = 'xfam.dev/sleep-after';
/**
 * Annotation on a Provider: the digest of one package whose pod may replace the running pod without the start check.
 */
export const SKIP_START_CHECK = 'xfam.dev/skip-start-check';

/**
 * Annotation on an object that `xfam apply` created: any value but `true` or `enabled` exempts the object from
 * `--prune`.
 */
export const PRUNE = 'xfam.dev/prune';

/**
 * Annotation on a package's meta document, set by its author: `none` means that the package has no program, so it gets
 * no Deployment.
 */
export const RUNTIME = 'xfam.dev/runtime';

// Set by xfam.
/** The prefix of the labels and annotations in which xfam stores its own state. */
export const STATE_PREFIX = 'state.xfam.dev/';
/**
 * Finalizer on a package that xfam manages: keeps the deleted package until each of its CRDs is empty or another
 * package has taken it over.
 */
export const PROTECTION_FINALIZER = 'xfam.dev/protect-objects';
/**
 * Label on an object that a package installed: the package's name. It identifies the package after the garbage
 * collector has removed the owner references.
 */
export const OWNER_LABEL = `${STATE_PREFIX}package`;
/** Label on a Provider: the name of the ProviderFamily of which it is a member. */
export const MEMBER_LABEL = 'xfam.dev/family';
/** Label on an object that `xfam apply` created: the name of the set within which `--prune` deletes. */
export const APPLY_SET_LABEL = 'xfam.dev/apply-set';
/**
 * Annotation on an object that a package installed: the hash of the applied content and the resulting generation. With
 * it, xfam detects a change from the object's metadata alone.
 */
export const APPLIED = `${STATE_PREFIX}applied`;
/**
 * Annotation on an object that a package installed: the label and annotation keys that xfam set, so that it can remove
 * them later and leave all others.
 */
export const APPLIED_KEYS = `${STATE_PREFIX}keys`;
/** Annotation on a revision: the digest of its package image. */
export const DIGEST = `${STATE_PREFIX}digest`;
/**
 * Annotation on a revision: its package's dependencies and capabilities, as JSON, so that a restart of xfam needs no
 * registry.
 */
export const RECORDED_META = `${STATE_PREFIX}meta`;
/**
 * Annotation on a revision and its pods: when xfam last removed some of its CRDs. Changing it restarts the pod, which
 * would otherwise keep watching the deleted CRDs.
 */
export const KINDS_REMOVED = `${STATE_PREFIX}kinds-removed`;
/** Annotation on a revision: when it last passed the upgrade check and became the revision that runs. */
export const COMMITTED_AT = `${STATE_PREFIX}admitted`;
/**
 * Annotation on the revision that runs: the UID that it had when it took over. If its UID differs now, it was restored
 * from a backup.
 */
export const COMMITTED_UID = `${STATE_PREFIX}uid`;
/**
 * Annotation on a package that runs another image than `spec.package`, as during a held upgrade: the running image and
 * digest, for a restore from a backup that lacks the revisions.
 */
export const RUNNING = `${STATE_PREFIX}running`;
/** Annotation on a Provider: since when it has slept, with no pod. */
export const ASLEEP = `${STATE_PREFIX}asleep`;
/** Annotation on a revision: another image reference with the same digest, by which another package depends on it. */
export const SAME_AS = `${STATE_PREFIX}same-as`;
/** Annotation on a revision: the warnings that the upgrade check gave when the revision took over. */
export const WARNINGS = `${STATE_PREFIX}warnings`;
/**
 * Annotation on a revision that took over in an upgrade: the name of the last good revision, to which a rollback
 * returns.
 */
export const FALLBACK = `${STATE_PREFIX}fallback`;
/** Annotation on a revision: the state of the trial that judges its new pod after an upgrade, as JSON. */
export const TRIAL = `${STATE_PREFIX}trial`;
/** Annotation on a revision: its part in the rollout of its family, as JSON. */
export const ROLLOUT = `${STATE_PREFIX}rollout`;
/**
 * Annotation on a revision and its Provider: the name of an earlier revision's ServiceAccount that the pod keeps using.
 */
export const KEPT_ACCOUNT = `${STATE_PREFIX}service-account`;
/** Annotation on a revision: the digests of the runtime config's images that passed a signature policy, as JSON. */
export const VERIFIED_IMAGES = `${STATE_PREFIX}verified-images`;
/** Annotation on a revision: why it was rolled back. While it is set, xfam does not activate that digest again. */
export const ROLLED_BACK = `${STATE_PREFIX}rolled-back`;
/**
 * Annotation on a package that xfam installed as a dependency: the hash of the spec that xfam wrote. If the spec
 * differs now, a user has taken the package over.
 */
export const AUTOMATIC = `${STATE_PREFIX}automatic`;

/**
 * Annotation on a Provider or a revision that xfam has taken over from a running Crossplane: `taken`, `taken-paused` or
 * `returning`.
 */
export const HANDOVER = `${STATE_PREFIX}handover`;

/**
 * - `taken`: xfam set `crossplane.io/paused`.
 * - `taken-paused`: a user had set `crossplane.io/paused` before the handover.
 * - `returning`: xfam is handing it back to Crossplane.
 */
export type Handover = 'taken' | 'taken-paused' | 'returning';

/**
 * Annotation on a dependency that xfam installed, and on its revisions: the name of the DeploymentRuntimeConfig that it
 * inherits from the package that needs it.
 */
export const INHERITED_RUNTIME = `${STATE_PREFIX}runtime-config`;
/** Label on a short-lived pod that only checks that a revision's image starts. */
export const START_CHECK_LABEL = `${STATE_PREFIX}start-check`;

/** The type of the condition that a Provider has while a requested handover or hand-back is not possible. */
export const HANDOVER_CONDITION = 'HandedOver';

/**
 * Annotation on an object with xfam's state annotations: tells operators built on Kopf to ignore changes to those
 * annotations.
 */
export const KOPF_MARK = `${STATE_PREFIX}kopf-managed`;
/** Adds `KOPF_MARK` to annotations under `STATE_PREFIX` that are about to be written. */
export function stateAnnotations(annotations: StringMap): StringMap {
  return { ...annotations, [KOPF_MARK]: 'yes' };
}

export function annotationOf(object: KubeObject | undefined, key: string): string | undefined {
  return object?.metadata.annotations?.[key];
}

/** Parses an annotation that holds JSON. Undefined if it is absent, is not JSON or does not match the schema. */
export function parseJsonAnnotation<T>(
  object: KubeObject | undefined,
  key: string,
  schema: z.ZodType<T>,
): T | undefined {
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

/** Whether xfam has taken this Provider or revision over from a running Crossplane. */
export function isHandedOver(object: KubeObject | undefined): boolean {
  return annotationOf(object, HANDOVER) !== undefined;
}

/**
 * The key of the annotation with which a user has paused the object, if any. After a handover, `crossplane.io/paused`
 * does not count, because xfam sets it.
 */
export function findPauseAnnotation(object: KubeObject | undefined): string | undefined {
  const annotations = isHandedOver(object) ? [XFAM_PAUSED] : [XFAM_PAUSED, PAUSED];
  return annotations.find((key) => annotationOf(object, key) === 'true');
}

export function isPaused(object: KubeObject | undefined): boolean {
  return findPauseAnnotation(object) !== undefined;
}

/**
 * The anchor: a Namespace that cannot be deleted. xfam adds it as an owner of CRDs and running revisions, so that the
 * garbage collector never deletes them.
 */
export const ANCHOR_NAMESPACE = 'kube-system';

export function isAnchor({ kind, name }: OwnerReference): boolean {
  return kind === 'Namespace' && name === ANCHOR_NAMESPACE;
}

/** Whether the object has the anchor among its owner references. */
export function isAnchored(object: KubeObject): boolean {
  return object.metadata.ownerReferences?.some(isAnchor) ?? false;
}

/**
 * Whether the package has xfam's finalizer, which makes its deletion wait for its objects. Crossplane's packages have
 * none.
 */
export function hasProtectionFinalizer(pkg: KubeObject): boolean {
  return pkg.metadata.finalizers?.includes(PROTECTION_FINALIZER) ?? false;
}
