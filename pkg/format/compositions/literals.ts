// Reads the mappings that KCL, CUE or Python code spells out between braces. Any other expression is a computed value.
import { YAML_LIMITS } from '../../util/yaml/limits.ts';
import { COMPUTED, merged, MORE_FIELDS, nested } from './body.ts';

const TOKEN = /#.*|\/\/ .*|"""[^]*?"""|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[\w$.-]+|[=!<>+]=|\*\*|\S|\n/g;
const CLOSERS: Readonly<Record<string, string>> = { '{': '}', '[': ']', '(': ')' };
const CONSTANTS: Readonly<Record<string, boolean>> = { True: true, true: true, False: false, false: false };

type Term = string | { readonly opener: string; readonly terms: Term[] };

/** Each outermost mapping that has an apiVersion, wherever it stands in the code. */
export function literalsIn(code: string): unknown[] {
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
  return objectsIn(open[0] ?? []);
}

function objectsIn(terms: readonly Term[]): unknown[] {
  return terms.flatMap((term) => {
    if (typeof term === 'string') return [];
    const isObject = term.opener === '{' && term.terms.some((inner) => /^["']?apiVersion["']?$/.test(textOf(inner)));
    return isObject ? [mappingOf(term.terms)] : objectsIn(term.terms);
  });
}

function mappingOf(terms: readonly Term[]): unknown {
  return entriesOf(terms).map(fieldOf).reduce(merged, {});
}

function fieldOf(entry: readonly Term[]): unknown {
  const [first, sign, ...rest] = entry;
  const name = textOf(first);
  if (/^(if|elif|else)$/.test(name)) {
    // KCL ends a condition with a colon, and CUE with a block.
    const last = entry.at(-1);
    if (entry.includes(':')) return entry.at(-1) === ':' ? {} : fieldOf(entry.slice(entry.indexOf(':') + 1));
    return typeof last === 'object' ? mappingOf(last.terms) : {};
  }
  if (!['=', ':', '+='].includes(textOf(sign)) || !/^["'\w$]/.test(name)) return { [MORE_FIELDS]: COMPUTED };
  // CUE nests as in `spec: forProvider: {…}`.
  const value = rest[1] === ':' && rest.length < YAML_LIMITS.nesting.max ? fieldOf(rest) : valueOf(rest);
  return /^["']/.test(name) ? { [name.slice(1, -1)]: value } : nested(name, value);
}

function valueOf([term, ...more]: readonly Term[]): unknown {
  if (term === undefined) return COMPUTED;
  if (typeof term === 'string') return more.length > 0 ? COMPUTED : constantOf(term);
  if (term.opener === '(') return COMPUTED;
  const value = term.opener === '{' ? mappingOf(term.terms) : entriesOf(term.terms).map(valueOf);
  return more.length > 0 ? merged(value, COMPUTED) : value;
}

function constantOf(token: string): unknown {
  if (/^["']/.test(token)) return /\$\{|\\/.test(token) ? COMPUTED : token.slice(1, -1);
  if (/^-?\d+(\.\d+)?$/.test(token)) return Number(token);
  return Object.hasOwn(CONSTANTS, token) ? CONSTANTS[token] : COMPUTED;
}

function entriesOf(terms: readonly Term[]): Term[][] {
  const entries: Term[][] = [[]];
  for (const term of terms) {
    if (term === ',' || term === '\n') entries.push([]);
    else entries.at(-1)?.push(term);
  }
  return entries.filter((entry) => entry.length > 0);
}

function textOf(term: Term | undefined): string {
  return typeof term === 'string' ? term : '';
}
