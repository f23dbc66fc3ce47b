// Which kinds of a safe-start provider are active, which of its CRDs are to go, and whether it needs a pod.
import { z } from 'zod';
import { ACTIVATION_POLICIES, MRDS, REMOVE_INACTIVE, TRIM_POLICY } from '../../../apis/activation-policy.ts';
import { FAMILIES, type ProviderFamily } from '../../../apis/family.ts';
import { isWebhookConfiguration } from '../../../apis/installed.ts';
import { isDeleting, type KubeObject, namesOf } from '../../../apis/kubernetes.ts';
import { annotationOf, jsonAnnotationOf, labelOf, MEMBER_LABEL, STATE_PREFIX } from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import type { Revision } from '../../../apis/revision.ts';
import { nonEmpty, type ObjectCounts } from '../../format/crd/counts.ts';
import { isCatchAll, isConfigCrd, isOptional, matcherOf, optionalCrds } from '../../format/crd/selection.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { canonicalJson } from '../../util/hash.ts';
import type { PackageContent, PackagedObject } from '../../format/xpkg/content.ts';
import { decideWith, type Needs } from './facts.ts';

/** On a revision of a safe-start provider: the kinds that policies decide on, so that no command needs its package. */
export const OPTIONAL_KINDS = `${STATE_PREFIX}optional-kinds`;
/** Half of what an object's annotations may hold. */
const RECORD_LIMIT = 128 * 1024;

export interface KnownKind {
  /** The name of its CRD. */
  readonly name: string;
  readonly group: string;
  /** Empty when only the name of the CRD is known. */
  readonly kind: string;
}

const OptionalKinds = z.object({
  /** By group and plural. */
  kinds: z.record(z.string(), z.record(z.string(), z.string())),
  /** It has work to do without them: it serves a webhook, or a kind that is always active. */
  alwaysRuns: z.boolean(),
});

/** The value of OPTIONAL_KINDS. Undefined when there are none, or too many. */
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

export function optionalKindsOf(revision: Revision | undefined): KnownKind[] {
  return Object.entries(jsonAnnotationOf(revision, OPTIONAL_KINDS, OptionalKinds)?.kinds ?? {}).flatMap(
    ([group, kinds]) => Object.entries(kinds).map(([plural, kind]) => ({ name: `${plural}.${group}`, group, kind })),
  );
}

/** The ProviderFamily of package `key`, if that lists its kinds and xfam installs them. */
export function familyWithKinds(key: string, state: ClusterState): ProviderFamily | undefined {
  const name = labelOf(state.packageOf(key), MEMBER_LABEL);
  const family = name === undefined ? undefined : state.get(FAMILIES, name);
  return family?.spec.kinds && !state.isCrossplanes(key) ? family : undefined;
}

/**
 * The globs that choose kinds, or undefined for all kinds. With no policy, that is all, but none where Crossplane 2 runs.
 *
 * A family's own list takes the place of a catch-all, such as the one that Crossplane makes.
 */
export function policiesFor(key: string, state: ClusterState): string[] | undefined {
  const policies = state.list(ACTIVATION_POLICIES);
  const listed = familyWithKinds(key, state)?.spec.kinds;
  const globs = policies.flatMap(({ metadata, spec }) =>
    spec.activate.filter((glob) => !listed || metadata.name === TRIM_POLICY || !isCatchAll(glob)),
  );
  const isCrossplane2 = (state.isCrossplanes(key) || state.isHandedOver(key)) && state.serves(MRDS);
  const isChosen = listed !== undefined || policies.length > 0 || isCrossplane2;
  return isChosen ? [...globs, ...(listed ?? [])] : undefined;
}

/** Tests the names of the optional kinds of package `key`. */
export function activationOf(key: string, state: ClusterState): (name: string) => boolean {
  return matcherOf(policiesFor(key, state) ?? ['*']);
}

/** A trim gives up the inactive CRDs that were created up to this time. Without one, it is -Infinity. */
export function trimmedUntil(state: ClusterState): number {
  const times = state.list(ACTIVATION_POLICIES).flatMap((policy) => {
    const time = annotationOf(policy, REMOVE_INACTIVE);
    // A policy that is not stored yet will be younger than every CRD.
    return time === undefined ? [] : [Date.parse(time) || 0, createdAt(policy, Infinity)];
  });
  return Math.max(...times);
}

/** The CRDs among the `optional` ones of package `key` that go if they are empty. `isPruning` is the gate KindPruning. */
export function spareCrds(
  key: string,
  optional: readonly string[],
  state: ClusterState,
  isPruning: boolean,
): KubeObject[] {
  const until = isPruning ? Infinity : trimmedUntil(state);
  if (until === -Infinity || state.isCrossplanes(key)) return [];
  const isActivated = activationOf(key, state);
  return optional
    .flatMap((name) => (isActivated(name) ? [] : (state.crd(name) ?? [])))
    .filter((crd) => !isDeleting(crd) && createdAt(crd, 0) <= until && !state.otherControllerOf(crd, key));
}

/** `configs` is for a pod that only its ProviderConfigs keep: nothing else would lift their finalizers. */
export type Workload = 'kinds' | 'configs' | 'none';

/** What a revision's runtime has to do. */
export function decideWorkload(
  revision: Revision,
  state: ClusterState,
  { counts }: { readonly counts?: ObjectCounts },
): { workload: Workload } | Needs<{ counts: ObjectCounts }> {
  const mayIdle = jsonAnnotationOf(revision, OPTIONAL_KINDS, OptionalKinds)?.alwaysRuns === false;
  if (!mayIdle || state.environment.externalRuntime) return { workload: 'kinds' };
  const key = packageKeyOf(revision);
  const [crds, isActivated] = [namesOf(state.crdsOf(key)), activationOf(key, state)];
  const hasKinds =
    !crds.every(isConfigCrd) || optionalKindsOf(revision).some(({ name }) => isActivated(name) || state.crd(name));
  if (hasKinds) return { workload: 'kinds' };
  if (crds.length === 0) return { workload: 'none' };
  return counts ? { workload: nonEmpty(crds, counts).size > 0 ? 'configs' : 'none' } : { needs: 'counts', crds };
}

/** `decideWorkload`, with the counts that it asks for. */
export async function workloadOf(
  revision: Revision,
  state: ClusterState,
  counts: (crds: readonly string[]) => Promise<ObjectCounts>,
): Promise<Workload> {
  const { workload } = await decideWith<{ counts: ObjectCounts }, { workload: Workload }>({ counts }, (facts) =>
    decideWorkload(revision, state, facts),
  );
  return workload;
}

function createdAt({ metadata }: KubeObject, otherwise: number): number {
  return metadata.creationTimestamp ? Date.parse(metadata.creationTimestamp) : otherwise;
}
