// Reads the mappings that KCL, CUE or Python code spells out between braces. Any other expression is a computed value.
import { YAML_LIMITS } from '../../util/yaml/limits.ts';
import { COMPUTED, mergeBodies, MORE_FIELDS, valueWithLeaf } from './body.ts';

const TOKEN = /#.*|\/\/ .*|"""[^]*?"""|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[\w$.-]+|[=!<>+]=|\*\*|\S|\n/g;
const CLOSERS: Readonly<Record<string, string>> = { '{': '}', '[': ']', '(': ')' };
const CONSTANTS: Readonly<Record<string, boolean>> = { True: true, true: true, False: false, false: false };

/** A token, or a bracketed group of terms. */
type Term = string | { readonly opener: string; readonly terms: Term[] };

/** Parses each outermost mapping in the code that has an apiVersion key. */
export function parseObjectLiterals(code: string): unknown[] {
  const open: Term[][] = [[]];
  for (const [token] of code.matchAll(TOKEN)) {
    const terms: Term[] = [];
    if (Object.hasOwn(CLOSERS, token)) {
      open.at(-1)?.push({ opener: token, terms });
      if (open.push(terms) > YAML_LIMITS.nesting.max) return [];
    } else if (Object.values(CLOSERS).includes(token)) {
      if (open.length > 1) open.pop();
    } else if (!/^(#|\/\/)/.test(token)) open.at(-1)?.push(token);
  }
  return findObjectLiterals(open[0] ?? []);
}

function findObjectLiterals(terms: readonly Term[]): unknown[] {
  return terms.flatMap((term) => {
    if (typeof term === 'string') return [];
    const isObject = term.opener === '{' && term.terms.some((inner) => /^["']?apiVersion["']?$/.test(tokenText(inner)));
    return isObject ? [parseMapping(term.terms)] : findObjectLiterals(term.terms);
  });
}

function parseMapping(terms: readonly Term[]): unknown {
  return splitEntries(terms).map(parseField).reduce(mergeBodies, {});
}

/** Parses one entry of a mapping, such as `a.b = 1` or `if x: a = 1`, into an object with that field. */
function parseField(entry: readonly Term[]): unknown {
  const [first, sign, ...rest] = entry;
  const name = tokenText(first);
  if (/^(if|elif|else)$/.test(name)) {
    // KCL ends a condition with a colon, and CUE with a block.
    const last = entry.at(-1);
    if (entry.includes(':')) return entry.at(-1) === ':' ? {} : parseField(entry.slice(entry.indexOf(':') + 1));
    return typeof last === 'object' ? parseMapping(last.terms) : {};
  }
  if (!['=', ':', '+='].includes(tokenText(sign)) || !/^["'\w$]/.test(name)) return { [MORE_FIELDS]: COMPUTED };
  // CUE nests as in `spec: forProvider: {…}`.
  const value = rest[1] === ':' && rest.length < YAML_LIMITS.nesting.max ? parseField(rest) : parseValue(rest);
  return /^["']/.test(name) ? { [name.slice(1, -1)]: value } : valueWithLeaf(name, value);
}

function parseValue([term, ...more]: readonly Term[]): unknown {
  if (term === undefined) return COMPUTED;
  if (typeof term === 'string') return more.length > 0 ? COMPUTED : parseConstant(term);
  if (term.opener === '(') return COMPUTED;
  const value = term.opener === '{' ? parseMapping(term.terms) : splitEntries(term.terms).map(parseValue);
  return more.length > 0 ? mergeBodies(value, COMPUTED) : value;
}

function parseConstant(token: string): unknown {
  if (/^["']/.test(token)) return /\$\{|\\/.test(token) ? COMPUTED : token.slice(1, -1);
  if (/^-?\d+(\.\d+)?$/.test(token)) return Number(token);
  return Object.hasOwn(CONSTANTS, token) ? CONSTANTS[token] : COMPUTED;
}

/** Splits the terms of a mapping or list at commas and line ends. */
function splitEntries(terms: readonly Term[]): Term[][] {
  const entries: Term[][] = [[]];
  for (const term of terms) {
    if (term === ',' || term === '\n') entries.push([]);
    else entries.at(-1)?.push(term);
  }
  return entries.filter((entry) => entry.length > 0);
}

function tokenText(term: Term | undefined): string {
  return typeof term === 'string' ? term : '';
}
