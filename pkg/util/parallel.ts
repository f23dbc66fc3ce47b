import pLimit from 'p-limit';

/** Maps with at most `width` at a time. After a failure nothing more starts, and what runs is waited for. */
export async function mapParallel<T, R>(
  items: readonly T[],
  width: number,
  work: (item: T) => Promise<R>,
): Promise<R[]> {
  const limit = pLimit(width);
  const failures: unknown[] = [];
  const attempt = async (item: T) => {
    try {
      return failures.length === 0 ? [await work(item)] : [];
    } catch (error) {
      failures.push(error);
      return [];
    }
  };
  const results = await Promise.all(items.map((item) => limit(attempt, item)));
  if (failures.length > 0) throw failures[0];
  return results.flat();
}
