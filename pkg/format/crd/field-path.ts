// Paths into the objects of a kind.
import { isRecord, unwrapLongInteger } from './spec.ts';

/** A field's name, every item of a list, or every key of a map but some. */
export type PathStep =
  string | { readonly each: 'item' } | { readonly each: 'key'; readonly except: readonly string[] };

export type FieldPath = readonly PathStep[];

/** Such as `spec.rules[*].tags.*`. */
export function formatPath(path: FieldPath): string {
  const text = (step: PathStep) => (typeof step === 'string' ? `.${step}` : step.each === 'item' ? '[*]' : '.*');
  return path.map(text).join('').slice(1) || '.';
}

/** Whether `test` holds for any value at `path`. A null counts as no value. */
export function someValueAt(root: unknown, path: FieldPath, test: (value: unknown) => boolean, depth = 0): boolean {
  if (root === undefined || root === null) return false;
  const step = path[depth];
  if (step === undefined) return test(unwrapLongInteger(root));
  const below = (value: unknown) => someValueAt(value, path, test, depth + 1);
  if (typeof step === 'string') return isRecord(root) && Object.hasOwn(root, step) && below(root[step]);
  if (step.each === 'item') return Array.isArray(root) && root.some(below);
  return isRecord(root) && Object.entries(root).some(([key, value]) => !step.except.includes(key) && below(value));
}

export function hasValueAt(root: unknown, path: FieldPath): boolean {
  return someValueAt(root, path, () => true);
}
