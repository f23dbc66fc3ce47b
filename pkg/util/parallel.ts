/**
 * Maps `items` with at most `width` calls of `work` at a time. After a failure no more calls start, and the first error
 * is thrown once the running calls have ended.
 */
export async function mapParallel<T, R>(
  items: readonly T[],
  width: number,
  work: (item: T) => Promise<R>,
): Promise<R[]> {
  const queue = items.entries();
  const [results, failures]: [R[], unknown[]] = [[], []];
  const worker = async () => {
    for (const [index, item] of queue) {
      if (failures.length > 0) return;
      results[index] = await work(item);
    }
  };
  await Promise.all(
    Array.from({ length: Math.min(width, items.length) }, () =>
      worker().catch((error: unknown) => failures.push(error)),
    ),
  );
  if (failures.length > 0) throw failures[0];
  return results;
}
