// Builds the smallest patch that makes an object as wanted.
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { sameJson } from '../../util/hash.ts';

type Fields = Readonly<Record<string, unknown>>;

/** A merge patch that holds only while `object` is as it was read. */
export interface Edit<T extends KubeObject = KubeObject> {
  readonly object: T;
  readonly patch: Fields & { readonly metadata?: Fields; readonly status?: unknown };
}

/**
 * The edit that gives `object` these fields, or undefined when it has them. Fields that are not named stay, as do the
 * labels and annotations that are not named. Undefined as a value removes.
 */
export function editOf<T extends KubeObject & { spec?: unknown; status?: unknown }>(
  object: T,
  wanted: { readonly metadata?: Fields; readonly spec?: Fields; readonly status?: Fields },
): Edit<T> | undefined {
  const { labels, annotations, ...rest } = wanted.metadata ?? {};
  const metadata = withoutEmpty({
    ...changesTo(object.metadata, rest),
    labels: changesTo(object.metadata.labels, asFields(labels)),
    annotations: changesTo(object.metadata.annotations, asFields(annotations)),
  });
  const patch = withoutEmpty({
    metadata,
    spec: changesTo(object.spec, wanted.spec),
    status: changesTo(object.status, wanted.status),
  });
  return patch && { object, patch };
}

/**
 * As `editOf`, for a status. Crossplane's CRDs drop the fields of `unkept`, which would therefore differ for ever. They
 * are sent only along with another change.
 */
export function statusEdit<T extends KubeObject & { status?: unknown }>(
  object: T,
  status: Fields,
  unkept: Fields,
): Edit<T> | undefined {
  return editOf(object, { status }) && editOf(object, { status: { ...status, ...unkept } });
}

/** Half of what etcd takes for an object, which is some 5,000 references to CRDs. */
const STATUS_LIST_BYTES = 750_000;

/** As many of the first `items` as a status can hold. */
export function fittingStatus<T>(items: readonly T[]): T[] {
  let bytes = 0;
  return items.filter((item) => (bytes += JSON.stringify(item).length + 1) <= STATUS_LIST_BYTES);
}

export function withFinalizer(object: KubeObject, finalizer: string): string[] {
  const present = object.metadata.finalizers ?? [];
  return present.includes(finalizer) ? present : [...present, finalizer];
}

export function finalizerRemoval<T extends KubeObject>(object: T, finalizer: string): Edit<T> | undefined {
  return editOf(object, { metadata: { finalizers: object.metadata.finalizers?.filter((one) => one !== finalizer) } });
}

function changesTo(present: unknown, wanted: Fields | undefined): Fields | undefined {
  const before = asFields(present);
  const changed = Object.entries(wanted ?? {}).filter(([key, value]) => !isSame(before?.[key], value));
  return withoutEmpty(Object.fromEntries(changed.map(([key, value]) => [key, replacing(before?.[key], value)])));
}

/** A merge patch merges maps, so the keys that are to go must be named. */
function replacing(present: unknown, wanted: unknown): unknown {
  const [before, after] = [asFields(present), asFields(wanted)];
  if (!before || !after) return wanted ?? null;
  return { ...Object.fromEntries(Object.keys(before).map((key) => [key, null])), ...after };
}

/** The API server does not keep every empty list or map, so those equal none. */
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
