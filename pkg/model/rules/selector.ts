// Label selectors, as ActivationRules write them.
import type { Expression, Selector } from '../../../apis/activation-rule.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';

export function selects(selector: Selector, { metadata: { labels = {} } }: KubeObject): boolean {
  return toExpressions(selector).every((term) =>
    matchesValue(term, Object.hasOwn(labels, term.key) ? labels[term.key] : undefined),
  );
}

/**
 * Whether `wide` selects every object that `narrow` does. Terms are compared one by one, so a true case can be missed.
 */
export function covers(wide: Selector, narrow: Selector): boolean {
  return toExpressions(wide).every((term) =>
    toExpressions(narrow).some((own) => own.key === term.key && implies(own, term)),
  );
}

function toExpressions({ matchLabels = {}, matchExpressions = [] }: Selector): Expression[] {
  const labels = Object.entries(matchLabels).map(([key, value]): Expression => ({
    key,
    operator: 'In',
    values: [value],
  }));
  return [...labels, ...matchExpressions];
}

function matchesValue({ operator, values = [] }: Expression, value: string | undefined): boolean {
  if (operator === 'Exists' || operator === 'DoesNotExist') return (value !== undefined) === (operator === 'Exists');
  return (value !== undefined && values.includes(value)) === (operator === 'In');
}

/** Whether every label value that matches `own` also matches `term`. */
function implies(own: Expression, term: Expression): boolean {
  // It is enough to try each named value, a missing label, and one other value. No real label can be a space.
  const samples = [...(own.values ?? []), ...(term.values ?? []), undefined, ' '];
  return samples.every((value) => !matchesValue(own, value) || matchesValue(term, value));
}
