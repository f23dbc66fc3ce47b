// Label selectors, as ActivationRules write them.
import type { Expression, Selector } from '../../../apis/activation-rule.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';

export function selects(selector: Selector, { metadata: { labels = {} } }: KubeObject): boolean {
  return termsOf(selector).every((term) =>
    allows(term, Object.hasOwn(labels, term.key) ? labels[term.key] : undefined),
  );
}

/** Whether `wide` selects whatever `narrow` does. It may say no where only several terms together would show it. */
export function covers(wide: Selector, narrow: Selector): boolean {
  return termsOf(wide).every((term) => termsOf(narrow).some((own) => own.key === term.key && implies(own, term)));
}

function termsOf({ matchLabels = {}, matchExpressions = [] }: Selector): Expression[] {
  const labels = Object.entries(matchLabels).map(([key, value]): Expression => ({
    key,
    operator: 'In',
    values: [value],
  }));
  return [...labels, ...matchExpressions];
}

function allows({ operator, values = [] }: Expression, value: string | undefined): boolean {
  if (operator === 'Exists' || operator === 'DoesNotExist') return (value !== undefined) === (operator === 'Exists');
  return (value !== undefined && values.includes(value)) === (operator === 'In');
}

function implies(own: Expression, term: Expression): boolean {
  // Terms tell apart only the values that they name, no value, and any other, which no label can be.
  const samples = [...(own.values ?? []), ...(term.values ?? []), undefined, ' '];
  return samples.every((value) => !allows(own, value) || allows(term, value));
}
