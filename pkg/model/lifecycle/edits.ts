// Builds the smallest JSON merge patch that gives an object the wanted fields.
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { sameJson } from '../../util/hash.ts';

type Fields = Readonly<Record<string, unknown>>;

/** A merge patch that is sent with the resourceVersion of `object`, so that it fails if the object has changed. */
export interface Edit<T extends KubeObject = KubeObject> {
  readonly object: T;
  readonly patch: Fields & { readonly metadata?: Fields; readonly status?: unknown };
}

/**
 * The edit that gives `object` the `wanted` fields, or undefined if it has them. Fields, labels and annotations that
 * `wanted` does not name are kept. A value of undefined removes the field.
 */
export function editOf<T extends KubeObject & { spec?: unknown; status?: unknown }>(
  object: T,
  wanted: { readonly metadata?: Fields; readonly spec?: Fields; readonly status?: Fields },
): Edit<T> | undefined {
  const { labels, annotations, ...rest } = wanted.metadata ?? {};
  const metadata = withoutEmpty({
    ...patchChangedFields(object.metadata, rest),
    labels: patchChangedFields(object.metadata.labels, asFields(labels)),
    annotations: patchChangedFields(object.metadata.annotations, asFields(annotations)),
  });
  const patch = withoutEmpty({
    metadata,
    spec: patchChangedFields(object.spec, wanted.spec),
    status: patchChangedFields(object.status, wanted.status),
  });
  return patch && { object, patch };
}

/**
 * Like `editOf`, for a status. Crossplane's CRDs prune the fields in `prunable`, so they would always differ. They are
 * therefore sent only together with another change.
 */
export function statusEdit<T extends KubeObject & { status?: unknown }>(
  object: T,
  status: Fields,
  prunable: Fields,
): Edit<T> | undefined {
  return editOf(object, { status }) && editOf(object, { status: { ...status, ...prunable } });
}

/** Half of the size that etcd allows for an object. It holds about 5,000 references to CRDs. */
const STATUS_LIST_BYTES = 750_000;

/** The leading `items` that fit into a status field. */
export function truncateForStatus<T>(items: readonly T[]): T[] {
  let bytes = 0;
  return items.filter((item) => (bytes += JSON.stringify(item).length + 1) <= STATUS_LIST_BYTES);
}

/** The object's finalizers, with `finalizer` added if it is missing. */
export function withFinalizer(object: KubeObject, finalizer: string): string[] {
  const present = object.metadata.finalizers ?? [];
  return present.includes(finalizer) ? present : [...present, finalizer];
}

export function finalizerRemoval<T extends KubeObject>(object: T, finalizer: string): Edit<T> | undefined {
  return editOf(object, { metadata: { finalizers: object.metadata.finalizers?.filter((one) => one !== finalizer) } });
}

/** The merge patch for those of the `wanted` fields that differ in `present`. */
function patchChangedFields(present: unknown, wanted: Fields | undefined): Fields | undefined {
  const before = asFields(present);
  const changed = Object.entries(wanted ?? {}).filter(([key, value]) => !isSame(before?.[key], value));
  return withoutEmpty(Object.fromEntries(changed.map(([key, value]) => [key, patchValue(before?.[key], value)])));
}

/** The JSON merge patch that turns `before` into `after`. Keys that only `before` has are set to null. */
export function mergePatch(before: Fields, after: Fields, equals = sameJson): Record<string, unknown> {
  const changed = Object.keys({ ...before, ...after }).filter((key) => !equals(before[key], after[key]));
  return Object.fromEntries(changed.map((key) => [key, patchValue(before[key], after[key])]));
}

/** The edit that gives `object` exactly the annotations and the spec of `wanted`, and adds its labels. */
export function replacementEdit<T extends KubeObject & { spec: Fields }>(object: T, wanted: T): Edit<T> | undefined {
  const { labels, annotations = {} } = wanted.metadata;
  const metadata = withoutEmpty({
    labels: patchChangedFields(object.metadata.labels, labels),
    annotations: withoutEmpty(mergePatch(object.metadata.annotations ?? {}, annotations)),
  });
  const patch = withoutEmpty({ metadata, spec: withoutEmpty(mergePatch(object.spec, wanted.spec, isSame)) });
  return patch && { object, patch };
}

/** The value in a merge patch that turns `present` into `wanted`. */
function patchValue(present: unknown, wanted: unknown): unknown {
  const [before, after] = [asFields(present), asFields(wanted)];
  return before && after ? mergePatch(before, after) : (wanted ?? null);
}

/** Deep equality in which an empty list or map equals an absent one, because the API server drops some empty values. */
function isSame(a: unknown, b: unknown): boolean {
  const isEmpty = (value: unknown) =>
    value === undefined || value === null || (typeof value === 'object' && Object.keys(value).length === 0);
  return a === b || (isEmpty(a) && isEmpty(b)) || (typeof a === 'object' && sameJson(a, b));
}

function asFields(value: unknown): Fields | undefined {
  return typeof value === 'object' && value !== null && !Array.isArray(value) ? (value as Fields) : undefined;
}

function withoutEmpty<T extends Fields>(fields: T): T | undefined {
  return Object.values(fields).some((value) => value !== undefined) ? fields : undefined;
}
