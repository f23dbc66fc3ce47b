// How many objects CRDs hold, and how many CRDs a cluster should have.
import { count } from '../../util/text.ts';

/** The number of a CRD's objects, or why they could not be counted. */
export type ObjectCount = number | { readonly unknown: string };

/** By CRD name. */
export type ObjectCounts = ReadonlyMap<string, ObjectCount>;

/** The counts of those CRDs in `names` that have objects. A CRD that could not be counted is assumed to have some. */
export function nonEmpty(names: readonly string[], counts: ObjectCounts): Map<string, ObjectCount> {
  return new Map(
    names.flatMap((name) => (counts.get(name) === 0 ? [] : [[name, counts.get(name) ?? { unknown: 'no answer' }]])),
  );
}

/** Such as `2 objects`, or `500 objects or more` if counting stopped at `atMost`. */
export function describeCount(amount: ObjectCount, atMost = Infinity): string {
  if (typeof amount !== 'number') return `cannot be counted: ${amount.unknown}`;
  return `${count(amount, 'object')}${amount === atMost ? ' or more' : ''}`;
}

/** Such as `buckets.example.org (2 objects)`, sorted. */
export function describeCounts(counts: ObjectCounts, atMost?: number): string[] {
  return [...counts].map(([name, amount]) => `${name} (${describeCount(amount, atMost)})`).sort();
}

/** How many CRDs a control plane serves comfortably. */
export const CRD_BUDGET = 500;

/** Warnings begin at four fifths of the budget, while there is still room for a service or two. */
export function nearsBudget(crds: number, budget = CRD_BUDGET): boolean {
  return crds >= 0.8 * budget;
}
