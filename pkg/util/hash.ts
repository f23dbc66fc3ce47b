import { createHash } from 'node:crypto';

/** JSON with the keys of every object sorted, so that equal values give equal text. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value, (_key, inner: unknown) =>
    inner !== null && typeof inner === 'object' && !Array.isArray(inner)
      ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1)))
      : inner,
  );
}

/** Whether two values have the same JSON. Key order and undefined fields make no difference. */
export function sameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  const [one, other] = [asJsonValue(a), asJsonValue(b)];
  if (typeof one !== 'object' || typeof other !== 'object' || one === null || other === null) return one === other;
  if (Array.isArray(one) || Array.isArray(other)) {
    if (!Array.isArray(one) || !Array.isArray(other) || one.length !== other.length) return false;
    return one.every((item, index) => sameJson(item ?? null, other[index] ?? null));
  }
  return (
    hasEqualFields(one, other) &&
    Object.entries(other).every(([key, value]) => value === undefined || hasField(one, key))
  );
}

/**
 * Whether `other` has every defined field of `one`, with an equal value. It builds no text, because the controllers
 * compare objects on every reconcile.
 */
function hasEqualFields(one: object, other: object): boolean {
  return Object.entries(one).every(
    ([key, value]) => value === undefined || (hasField(other, key) && sameJson(value, Reflect.get(other, key))),
  );
}

function hasField(object: object, key: string): boolean {
  return Object.hasOwn(object, key) && Reflect.get(object, key) !== undefined;
}

/** A Date or LongInteger as the string or number that JSON would hold. Other values are unchanged. */
function asJsonValue(value: unknown): unknown {
  return value instanceof Date || value instanceof Number ? (JSON.parse(JSON.stringify(value)) as unknown) : value;
}

/** A short hash of a small value, for annotations. */
export function hashOf(value: unknown): string {
  return createHash('sha256').update(canonicalJson(value)).digest('hex').slice(0, 24);
}
