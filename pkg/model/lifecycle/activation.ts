// Decides which kinds of a safe-start provider are active, and which of its inactive CRDs may be deleted.
import { z } from 'zod';
import { ACTIVATION_POLICIES, MRDS, REMOVE_INACTIVE, TRIM_POLICY } from '../../../apis/activation-policy.ts';
import { FAMILIES, type ProviderFamily } from '../../../apis/family.ts';
import { isWebhookConfiguration } from '../../../apis/installed.ts';
import { isDeleting, type KubeObject, namesOf } from '../../../apis/kubernetes.ts';
import { annotationOf, parseJsonAnnotation, labelOf, MEMBER_LABEL, STATE_PREFIX } from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import type { Revision } from '../../../apis/revision.ts';
import { isCatchAll, isConfigCrd, isOptional, globMatcher, optionalCrds } from '../../format/crd/selection.ts';
import type { PackageContent, PackagedObject } from '../../format/xpkg/content.ts';
import { groupBy } from '../../util/collections.ts';
import { canonicalJson } from '../../util/hash.ts';
import type { ClusterState } from '../state/cluster-state.ts';

/**
 * Annotation on a revision of a safe-start provider: the kinds that activation policies can switch on and off. Commands
 * read it in place of the package image.
 */
export const OPTIONAL_KINDS = `${STATE_PREFIX}optional-kinds`;
/** Half of the 256 KiB that Kubernetes allows for all annotations of an object. */
const RECORD_LIMIT = 128 * 1024;

export interface KnownKind {
  /** The name of its CRD. */
  readonly name: string;
  readonly group: string;
  /** Empty when only the name of the CRD is known. */
  readonly kind: string;
}

const OptionalKinds = z.object({
  /** The kind names, by API group and then by plural. */
  kinds: z.record(z.string(), z.record(z.string(), z.string())),
  /**
   * The provider needs a pod even with no optional kind active, because it serves a webhook or a kind that is always
   * active.
   */
  alwaysRuns: z.boolean(),
});

/** The value of the OPTIONAL_KINDS annotation. Undefined if the package has no optional kinds, or too many to fit. */
export function recordOfKinds(content: Pick<PackageContent, 'meta' | 'objects'>): string | undefined {
  const optional = optionalCrds(content);
  const groups = [...groupBy(optional, ({ group }) => group)];
  const kinds = groups.map(
    ([group, crds]) => [group, Object.fromEntries(crds.map(({ plural, kind }) => [plural, kind]))] as const,
  );
  const needsPod = (object: PackagedObject) =>
    object.crd
      ? !isConfigCrd(object.name) || (object.crd.conversionWebhook && object.crd.versions.length > 1)
      : isWebhookConfiguration(object);
  const alwaysRuns = content.objects.some((object) => !isOptional(content, object) && needsPod(object));
  const record = canonicalJson({ kinds: Object.fromEntries(kinds), alwaysRuns });
  return optional.length > 0 && record.length <= RECORD_LIMIT ? record : undefined;
}

/** The kinds that the revision's OPTIONAL_KINDS annotation lists. */
export function recordedOptionalKinds(revision: Revision | undefined): KnownKind[] {
  return Object.entries(parseJsonAnnotation(revision, OPTIONAL_KINDS, OptionalKinds)?.kinds ?? {}).flatMap(
    ([group, kinds]) => Object.entries(kinds).map(([plural, kind]) => ({ name: `${plural}.${group}`, group, kind })),
  );
}

/**
 * The ProviderFamily that package `key` is a member of, if the family sets `spec.kinds` and xfam manages the package.
 */
export function familyWithKinds(key: string, state: ClusterState): ProviderFamily | undefined {
  const name = labelOf(state.packageOf(key), MEMBER_LABEL);
  const family = name === undefined ? undefined : state.get(FAMILIES, name);
  return family?.spec.kinds && state.managerOf(key) === 'xfam' ? family : undefined;
}

/**
 * The globs that select the active kinds of package `key`, or undefined if all kinds are active. With no activation
 * policy all are active, except beside Crossplane 2, where none is. A family's `spec.kinds` replaces catch-all globs,
 * such as the one in Crossplane's default policy.
 */
export function activationGlobs(key: string, state: ClusterState): string[] | undefined {
  const policies = state.list(ACTIVATION_POLICIES);
  const listed = familyWithKinds(key, state)?.spec.kinds;
  const globs = policies.flatMap(({ metadata, spec }) =>
    spec.activate.filter((glob) => !listed || metadata.name === TRIM_POLICY || !isCatchAll(glob)),
  );
  const isCrossplane2 = (state.managerOf(key) === 'crossplane' || state.isHandedOver(key)) && state.serves(MRDS);
  const isChosen = listed !== undefined || policies.length > 0 || isCrossplane2;
  return isChosen ? [...globs, ...(listed ?? [])] : undefined;
}

/** Returns a function that tests whether an optional CRD of package `key` is active, by its name. */
export function activationMatcher(key: string, state: ClusterState): (name: string) => boolean {
  return globMatcher(activationGlobs(key, state) ?? ['*']);
}

/** The time of the last `xfam trim`, in milliseconds, or -Infinity. Inactive CRDs created up to then may be deleted. */
export function lastTrimTime(state: ClusterState): number {
  const times = state.list(ACTIVATION_POLICIES).flatMap((policy) => {
    const time = annotationOf(policy, REMOVE_INACTIVE);
    // A planned policy has no creationTimestamp yet, and will be newer than every CRD.
    return time === undefined ? [] : [Date.parse(time) || 0, createdAt(policy, Infinity)];
  });
  return Math.max(...times);
}

/**
 * The inactive CRDs among `optional` that are to be deleted if they are empty: those that predate the last trim or,
 * with the gate KindPruning (`isPruning`), all of them.
 */
export function spareCrds(
  key: string,
  optional: readonly string[],
  state: ClusterState,
  isPruning: boolean,
): KubeObject[] {
  const until = isPruning ? Infinity : lastTrimTime(state);
  if (until === -Infinity || state.managerOf(key) === 'crossplane') return [];
  const isActivated = activationMatcher(key, state);
  return optional
    .flatMap((name) => (isActivated(name) ? [] : (state.crd(name) ?? [])))
    .filter((crd) => !isDeleting(crd) && createdAt(crd, 0) <= until && !state.foreignControllerOf(crd, key));
}

/** True unless the revision is a safe-start provider with no webhook, and with no active kind but its ProviderConfigs. */
export function needsPodForKinds(revision: Revision, state: ClusterState): boolean {
  if (parseJsonAnnotation(revision, OPTIONAL_KINDS, OptionalKinds)?.alwaysRuns !== false) return true;
  const key = packageKeyOf(revision);
  if (!namesOf(state.crdsOf(key)).every(isConfigCrd)) return true;
  const isActivated = activationMatcher(key, state);
  return recordedOptionalKinds(revision).some(({ name }) => isActivated(name) || state.crd(name));
}

function createdAt({ metadata }: KubeObject, otherwise: number): number {
  return metadata.creationTimestamp ? Date.parse(metadata.creationTimestamp) : otherwise;
}
