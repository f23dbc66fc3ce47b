// Hides the values of environment variables and arguments in a plan. Plans are posted on pull requests, and the live
// values may be secrets that were never in Git.
import { isMapping } from '../../format/manifests/document.ts';
import type { Path } from '../../format/manifests/problems.ts';

const HIDDEN = '(hidden)';

/** Returns `value`, which is at `path` of an object, with names and flags kept and their values hidden. */
export function maskValues(value: unknown, path: Path): unknown {
  if (Array.isArray(value)) return value.map((item, index) => maskValues(item, [...path, index]));
  if (isMapping(value)) {
    return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, maskValues(inner, [...path, key])]));
  }
  if (value === undefined) return undefined;
  const [list, field] = path.filter((step) => typeof step === 'string').slice(-2);
  if (field === 'value' && (list === 'env' || list === 'httpHeaders')) return HIDDEN;
  if (field !== 'args' && field !== 'command') return value;
  const [, flag, rest] = /^(--[a-z][a-z0-9-]*|-[a-z])(=|$)/.exec(typeof value === 'string' ? value : '') ?? [];
  return flag === undefined ? HIDDEN : flag + (rest ? `=${HIDDEN}` : '');
}
