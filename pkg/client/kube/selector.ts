// Evaluates selectors as the API server does, so that a cache can tell whether an object that it wrote belongs in it.
import type { KubeObject } from '../../../apis/kubernetes.ts';

interface Selectors {
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
}

type Test = (valueOf: (key: string) => string | undefined) => boolean;

/** A predicate that is true for the objects that match both selectors. */
export function selects({ labelSelector, fieldSelector }: Selectors): (object: KubeObject) => boolean {
  const labels = parseSelector(labelSelector);
  const fields = parseSelector(fieldSelector);
  return (object) =>
    labels.every((test) => test((key) => object.metadata.labels?.[key])) &&
    fields.every((test) => test((path) => fieldAsText(object, path)));
}

function parseSelector(selector = ''): Test[] {
  return (selector.match(/(?:[^,(]|\([^)]*\))+/g) ?? []).map((term) => parseRequirement(term.trim()));
}

/** One comma-separated term of a selector, such as `a=b`, `a in (b,c)` or `!a`. */
function parseRequirement(term: string): Test {
  const comparison = /^([^\s!=]+)\s*(==?|!=|\sin\b|\snotin\b)\s*\(?([^)]*)\)?$/.exec(term);
  if (!comparison) return (valueOf) => (valueOf(term.replace(/^!\s*/, '')) === undefined) === term.startsWith('!');
  const [, key = '', operator = '', list = ''] = comparison;
  const values: readonly (string | undefined)[] = list.split(',').map((value) => value.trim());
  const negated = ['!=', 'notin'].includes(operator.trim());
  return (valueOf) => values.includes(valueOf(key)) !== negated;
}

function fieldAsText(object: KubeObject, path: string): string {
  const value = path.split('.').reduce<unknown>((inner, key) => Reflect.get(Object(inner) as object, key), object);
  return typeof value === 'string' ? value : (JSON.stringify(value) ?? '');
}
