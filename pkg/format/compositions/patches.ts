// Adds to the base of a patch-and-transform resource the fields that its patches write.
import { valueAt } from '../manifests/document.ts';
import { COMPUTED, merged, nested } from './body.ts';

/** `holder` is the spec or the input that has the list `resources`. Gives each resource's base. */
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
    return listAt(resource, 'patches').flatMap(expanded).flatMap(writtenBy).reduce(withPatch, base);
  });
}

function writtenBy(patch: unknown): string[] {
  const type = valueAt(patch, ['type']);
  const target = valueAt(patch, ['toFieldPath']) ?? valueAt(patch, ['fromFieldPath']);
  const writesElsewhere = typeof type === 'string' && /^(Combine)?To/.test(type);
  return typeof target === 'string' && !writesElsewhere ? [target] : [];
}

function withPatch(base: unknown, fieldPath: string): unknown {
  return ['apiVersion', 'kind'].includes(fieldPath) ? base : merged(base, nested(fieldPath, COMPUTED));
}

export function listAt(value: unknown, ...path: string[]): unknown[] {
  const found = valueAt(value, path);
  return Array.isArray(found) ? found : [];
}
