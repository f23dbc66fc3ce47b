// An object as a Composition writes it, with a mark wherever its content is only known at run time.
import { YAML_LIMITS } from '../../util/yaml/limits.ts';
import type { FieldPath } from '../crd/field-path.ts';
import { valueAt, isMapping } from '../manifests/document.ts';

export type Body = Readonly<Record<string, unknown>>;

/** Stands for a value that a patch or a template computes at run time. */
export const COMPUTED = Symbol('computed');
/** A mapping has this key, with the value COMPUTED, if it may get further fields at run time. */
export const MORE_FIELDS = '…';

/** The union of the fields that two bodies write, such as a base and its patch, or two branches of a condition. */
export function mergeBodies(one: unknown, other: unknown): unknown {
  if (Array.isArray(one) && Array.isArray(other)) {
    return Array.from({ length: Math.max(one.length, other.length) }, (_, at) => mergeBodies(one[at], other[at]));
  }
  if (isMapping(one) && isMapping(other)) {
    const keys = Object.keys({ ...one, ...other });
    return Object.fromEntries(keys.map((key) => [key, mergeBodies(valueAt(one, [key]), valueAt(other, [key]))]));
  }
  const collection = [one, other].find((value) => isMapping(value) || Array.isArray(value));
  if (collection === undefined || ![one, other].includes(COMPUTED)) return collection ?? other ?? one;
  return Array.isArray(collection) ? [collection, COMPUTED].flat() : { ...collection, [MORE_FIELDS]: COMPUTED };
}

/** Builds an object that has only `leaf`, at a field path such as `spec.rules[0].tags[example.org/team]`. */
export function valueWithLeaf(fieldPath: string, leaf: unknown): unknown {
  const steps = [...fieldPath.matchAll(/\[["']?([^[\]]*?)["']?\]|([^.[\]]+)/g)].slice(0, YAML_LIMITS.nesting.max);
  return steps.reduceRight((inner, [, bracketed, name = bracketed ?? '']) => {
    if (bracketed === undefined || !/^(\d{1,3}|\*)$/.test(name)) return { [name]: inner };
    return [...Array.from({ length: Number(name) || 0 }), inner];
  }, leaf);
}

/** Whether a parent of the field at `path` is computed, so that it is unknown whether the field is written. */
export function hasComputedParent(value: unknown, [step, ...rest]: FieldPath): boolean {
  if (step === undefined) return false;
  if (typeof value !== 'object' || value === null) return value === COMPUTED;
  if (typeof step !== 'string') return Object.values(value).some((inner) => hasComputedParent(inner, rest));
  return Object.hasOwn(value, step) ? hasComputedParent(valueAt(value, [step]), rest) : MORE_FIELDS in value;
}

/** Drops the computed values at any depth, leaving the literal ones. */
export function withoutComputed(value: unknown): unknown {
  if (Array.isArray(value)) return value.filter((item) => item !== COMPUTED).map(withoutComputed);
  if (!isMapping(value)) return value;
  const known = Object.entries(value).filter(([, inner]) => inner !== COMPUTED);
  return Object.fromEntries(known.map(([key, inner]) => [key, withoutComputed(inner)]));
}

/**
 * Returns the base of each entry of `holder.resources`, with COMPUTED in every field that a patch writes. `holder` is a
 * Composition's spec or a pipeline step's input.
 */
export function patchedBases(holder: unknown): unknown[] {
  const sets = listAt(holder, 'patchSets');
  const expanded = (patch: unknown) => {
    if (valueAt(patch, ['type']) !== 'PatchSet') return [patch];
    const set = sets.find((one) => valueAt(one, ['name']) === valueAt(patch, ['patchSetName']));
    return listAt(set, 'patches');
  };
  return listAt(holder, 'resources').map((resource) => {
    const base = valueAt(resource, ['base']);
    if (base === undefined) return resource;
    return listAt(resource, 'patches').flatMap(expanded).flatMap(patchTargetPaths).reduce(withComputedField, base);
  });
}

/** Whether a patch of `holder` sets the apiVersion or kind of a resource, so that its base may name another kind. */
export function patchesType(holder: unknown): boolean {
  return [...listAt(holder, 'resources'), ...listAt(holder, 'patchSets')]
    .flatMap((owner) => listAt(owner, 'patches').flatMap(patchTargetPaths))
    .some((path) => path === 'apiVersion' || path === 'kind');
}

/**
 * The field path that a patch writes on the composed resource. None if it writes to the composite or the environment.
 */
function patchTargetPaths(patch: unknown): string[] {
  const type = valueAt(patch, ['type']);
  const target = valueAt(patch, ['toFieldPath']) ?? valueAt(patch, ['fromFieldPath']);
  const writesElsewhere = typeof type === 'string' && /^(Combine)?To/.test(type);
  return typeof target === 'string' && !writesElsewhere ? [target] : [];
}

function withComputedField(base: unknown, fieldPath: string): unknown {
  return ['apiVersion', 'kind'].includes(fieldPath) ? base : mergeBodies(base, valueWithLeaf(fieldPath, COMPUTED));
}

/** The list at `path`, or an empty list if there is anything else. */
export function listAt(value: unknown, ...path: string[]): unknown[] {
  const found = valueAt(value, path);
  return Array.isArray(found) ? found : [];
}
