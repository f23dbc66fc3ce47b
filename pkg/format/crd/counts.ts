// How many objects CRDs hold.
import { count } from '../../util/text.ts';

/** Or why that is not known. */
export type ObjectCount = number | { readonly unknown: string };

/** By CRD name. */
export type ObjectCounts = ReadonlyMap<string, ObjectCount>;

/** Those of `names` that hold objects. One that could not be counted does. */
export function nonEmpty(names: readonly string[], counts: ObjectCounts): Map<string, ObjectCount> {
  return new Map(
    names.flatMap((name) => (counts.get(name) === 0 ? [] : [[name, counts.get(name) ?? { unknown: 'no answer' }]])),
  );
}

/** `atMost` is where counting stopped. */
export function describeCount(amount: ObjectCount, atMost = Infinity): string {
  if (typeof amount !== 'number') return `cannot be counted: ${amount.unknown}`;
  return `${count(amount, 'object')}${amount === atMost ? ' or more' : ''}`;
}

/** Such as `buckets.example.org (2 objects)`, sorted. */
export function describeCounts(counts: ObjectCounts, atMost?: number): string[] {
  return [...counts].map(([name, amount]) => `${name} (${describeCount(amount, atMost)})`).sort();
}
