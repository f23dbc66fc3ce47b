// An object as a Composition writes it, with a mark wherever its content is only known at run time.
import type { FieldPath } from '../crd/field-path.ts';
import { isMapping, valueAt } from '../manifests/document.ts';
import { YAML_LIMITS } from '../../util/yaml/limits.ts';

export type Body = Readonly<Record<string, unknown>>;

/** In place of a value that a patch or a template computes. */
export const COMPUTED = Symbol('computed');
/** The key, with the value COMPUTED, of a mapping that may get more fields than it shows. */
export const MORE_FIELDS = '…';

/** What is written in either, as by a base and its patch or by the two branches of a condition. */
export function merged(one: unknown, other: unknown): unknown {
  if (Array.isArray(one) && Array.isArray(other)) {
    return Array.from({ length: Math.max(one.length, other.length) }, (_, at) => merged(one[at], other[at]));
  }
  if (isMapping(one) && isMapping(other)) {
    const keys = Object.keys({ ...one, ...other });
    return Object.fromEntries(keys.map((key) => [key, merged(valueAt(one, [key]), valueAt(other, [key]))]));
  }
  const spelt = [one, other].find((value) => isMapping(value) || Array.isArray(value));
  if (spelt === undefined || ![one, other].includes(COMPUTED)) return spelt ?? other ?? one;
  return Array.isArray(spelt) ? [spelt, COMPUTED].flat() : { ...spelt, [MORE_FIELDS]: COMPUTED };
}

/** The value that has `leaf` at a path such as `spec.rules[0].tags[example.org/team]`. */
export function nested(fieldPath: string, leaf: unknown): unknown {
  const steps = [...fieldPath.matchAll(/\[["']?([^[\]]*?)["']?\]|([^.[\]]+)/g)].slice(0, YAML_LIMITS.nesting.max);
  return steps.reduceRight((inner, [, bracketed, name = bracketed ?? '']) => {
    if (bracketed === undefined || !/^(\d{1,3}|\*)$/.test(name)) return { [name]: inner };
    return [...Array.from({ length: Number(name) || 0 }), inner];
  }, leaf);
}

/** Whether something above `path` is computed, so that the body does not tell if the field is written. */
export function isComputedAbove(value: unknown, [step, ...rest]: FieldPath): boolean {
  if (step === undefined) return false;
  if (typeof value !== 'object' || value === null) return value === COMPUTED;
  if (typeof step !== 'string') return Object.values(value).some((inner) => isComputedAbove(inner, rest));
  return Object.hasOwn(value, step) ? isComputedAbove(valueAt(value, [step]), rest) : MORE_FIELDS in value;
}

/** Only what is spelt out. */
export function literalPart(value: unknown): unknown {
  if (Array.isArray(value)) return value.filter((item) => item !== COMPUTED).map(literalPart);
  if (!isMapping(value)) return value;
  const known = Object.entries(value).filter(([, inner]) => inner !== COMPUTED);
  return Object.fromEntries(known.map(([key, inner]) => [key, literalPart(inner)]));
}
