// Decides whether a provider sleeps: with `xfam.dev/sleep-after`, one whose kinds all stay empty has no pod until an
// object is created.
import { z } from 'zod';
import { conditionOf } from '../../../apis/conditions.ts';
import { splitCrdName } from '../../../apis/crd.ts';
import { isWebhookConfiguration } from '../../../apis/installed.ts';
import { isControlledBy, isDeleting, type KubeObject } from '../../../apis/kubernetes.ts';
import { annotationOf, ASLEEP, parseJsonAnnotation, SLEEP_AFTER, STATE_PREFIX } from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import type { Package } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';
import { parseDuration } from '../../util/duration.ts';
import { canonicalJson } from '../../util/hash.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { activationMatcher, recordedOptionalKinds } from './activation.ts';

/** Annotation on a revision: the webhooks that its pod serves, so that no command needs the package image. */
export const WEBHOOKS = `${STATE_PREFIX}webhooks`;
/** A quarter of the 256 KiB that Kubernetes allows for all annotations of an object. */
const RECORD_LIMIT = 64 * 1024;

const WebhookRecord = z.object({
  /** The CRDs that have several versions and a conversion webhook. */
  converted: z.array(z.string()),
  /** Whether the package has a validating or mutating webhook configuration. */
  admission: z.boolean(),
});

/** One rule of one of the provider's admission webhooks. */
export interface AdmissionRule {
  readonly apiGroups: readonly string[];
  readonly resources: readonly string[];
}

/** What is known of the objects of a provider's kinds. */
export type Occupancy =
  | { readonly state: 'unknown' }
  | { readonly state: 'empty'; readonly since: Date }
  | { readonly state: 'occupied'; readonly crd: string }
  | { readonly state: 'unreadable'; readonly message: string };

/** The value of the WEBHOOKS annotation. Undefined if it would be too long, and then the provider never sleeps. */
export function recordWebhooks({ objects }: Pick<PackageContent, 'objects'>): string | undefined {
  const converted = objects.flatMap(({ crd }) => (crd?.conversionWebhook && crd.versions.length > 1 ? crd.name : []));
  const record = canonicalJson({ converted, admission: objects.some(isWebhookConfiguration) });
  return record.length <= RECORD_LIMIT ? record : undefined;
}

/** The value of the sleep-after annotation in milliseconds. Undefined if it is absent or no duration. */
export function sleepAfterMs(pkg: Package | undefined): number | undefined {
  return parseDuration(annotationOf(pkg, SLEEP_AFTER) ?? '');
}

/** A warning if the sleep-after annotation is no duration. */
export function sleepWarnings(pkg: Package | undefined): string[] {
  const text = annotationOf(pkg, SLEEP_AFTER);
  if (text === undefined || sleepAfterMs(pkg) !== undefined) return [];
  return [`${SLEEP_AFTER} is ${JSON.stringify(text)}, which is no duration such as 30m, so the provider stays awake.`];
}

/** True if the Provider is marked as asleep and may stay so under `revision`, as far as the caches can tell. */
export function isAsleep(revision: Revision, state: ClusterState): boolean {
  const pkg = state.packageOf(packageKeyOf(revision));
  if (annotationOf(pkg, ASLEEP) === undefined || sleepAfterMs(pkg) === undefined) return false;
  return kindsNeedingWebhooks(revision, state, [])?.length === 0;
}

/** The CRDs that a revision of package `key` controls. An object of any of them needs the provider's pod. */
export function controlledCrds(key: string, state: ClusterState): KubeObject[] {
  const revisions = state.revisionsOf(key);
  return state.crdsOf(key).filter((crd) => revisions.some((revision) => isControlledBy(crd, revision)));
}

/**
 * The active kinds that cannot be written without the revision's pod, as CRD names, because it serves their conversion
 * or admission webhook. A rule for another API group counts too. `rules` is undefined if the webhook configurations have
 * not been read. Returns undefined if it cannot be told.
 */
export function kindsNeedingWebhooks(
  revision: Revision,
  state: ClusterState,
  rules: readonly AdmissionRule[] | undefined,
): string[] | undefined {
  const record = parseJsonAnnotation(revision, WEBHOOKS, WebhookRecord);
  if (!record || (record.admission && !rules)) return undefined;
  const key = packageKeyOf(revision);
  const optional = new Set(recordedOptionalKinds(revision).map(({ name }) => name));
  const isActivated = activationMatcher(key, state);
  const isActive = (name: string) => !optional.has(name) || isActivated(name) || state.crd(name) !== undefined;
  const admitted = (rules ?? []).flatMap(({ apiGroups, resources }) =>
    apiGroups.flatMap((group) =>
      resources.flatMap((resource) => {
        const plural = resource.split('/')[0] ?? '';
        const own = plural === '*' ? [...optional, ...state.crdNamesOf(revision)] : [];
        const matching = own.filter((name) => splitCrdName(name).group === group);
        return matching.length > 0 ? matching : [group ? `${plural}.${group}` : plural];
      }),
    ),
  );
  return [...new Set([...record.converted, ...admitted])].filter(isActive).sort();
}

/** Whether a provider that may sleep is to be asleep now. `retryAfterMs` says when an empty one's time is up. */
export function decideSleep(
  pkg: Package,
  occupancy: Occupancy,
  now: Date,
): { readonly asleep: boolean; readonly retryAfterMs?: number } {
  const wasAsleep = annotationOf(pkg, ASLEEP) !== undefined;
  const afterMs = sleepAfterMs(pkg);
  if (afterMs === undefined || occupancy.state === 'occupied' || occupancy.state === 'unreadable')
    return { asleep: false };
  // While the kinds are being listed, as after a restart of xfam, nothing changes.
  if (wasAsleep || occupancy.state === 'unknown') return { asleep: wasAsleep };
  const ready = conditionOf(pkg, 'Ready');
  const isSettled = ready?.reason === 'Available' && ready.observedGeneration === pkg.metadata.generation;
  if (!isSettled || isDeleting(pkg)) return { asleep: false };
  const msLeft = occupancy.since.getTime() + afterMs - now.getTime();
  return msLeft > 0 ? { asleep: false, retryAfterMs: msLeft } : { asleep: true };
}
