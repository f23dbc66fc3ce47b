/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** Every item that can be reached from `start` by following `next`, including `start`, in breadth-first order. */
export function closure<T>(start: Iterable<T>, next: (item: T) => Iterable<T>): Set<T> {
  const reached = new Set(start);
  for (const item of reached) for (const other of next(item)) reached.add(other);
  return reached;
}

/** Copies labels or annotations without the keys that `isDropped` matches. Undefined if none is left. */
export function omitKeys(
  entries: Readonly<Record<string, string | undefined>> | undefined,
  isDropped: (key: string) => boolean,
): Record<string, string> | undefined {
  const kept = Object.entries(entries ?? {}).flatMap(([key, value]) =>
    value === undefined || isDropped(key) ? [] : [[key, value] as const],
  );
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}
