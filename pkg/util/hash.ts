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
  if (typeof a !== 'object' && typeof b !== 'object') return false;
  const one = asJsonValue(a);
  const other = asJsonValue(b);
  if (typeof one !== 'object' || typeof other !== 'object' || one === null || other === null) return one === other;
  if (Array.isArray(one) || Array.isArray(other)) {
    if (!Array.isArray(one) || !Array.isArray(other) || one.length !== other.length) return false;
    return one.every((item, index) => sameJson(item ?? null, other[index] ?? null));
  }
  return haveSameFields(one as Fields, other as Fields);
}

type Fields = Readonly<Record<string, unknown>>;

/** Allocates nothing, because the controllers compare objects on every reconcile. */
function haveSameFields(one: Fields, other: Fields): boolean {
  let unmatched = 0;
  for (const key in other) if (other[key] !== undefined) unmatched++;
  for (const key in one) {
    if (one[key] === undefined) continue;
    if (!Object.hasOwn(other, key) || !sameJson(one[key], other[key])) return false;
    unmatched--;
  }
  return unmatched === 0;
}

/** A Date or LongInteger as the string or number that JSON would hold. Other values are unchanged. */
function asJsonValue(value: unknown): unknown {
  return value instanceof Date || value instanceof Number ? (JSON.parse(JSON.stringify(value)) as unknown) : value;
}

/** A short hash of a small value, for annotations. */
export function hashOf(value: unknown): string {
  return createHash('sha256').update(canonicalJson(value)).digest('hex').slice(0, 24);
}
