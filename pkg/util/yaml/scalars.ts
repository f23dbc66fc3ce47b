// Unquoted scalars as Kubernetes reads them: YAML 1.1, but dates, base 60 and a bare `=` stay text. The rules are given
// as schemas for both parsers: js-yaml, which is fast, and `yaml`, which reports positions.
import { FAILSAFE_SCHEMA, Type } from 'js-yaml';
import type { ScalarTag } from 'yaml';
import { integerOf } from '../json.ts';

export interface ScalarType {
  readonly tag: string;
  readonly pattern?: RegExp;
  readonly read: (text: string) => unknown;
}

const TRUE = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const BOOLEAN = new RegExp(`${TRUE.source}|^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$`);
const MAYBE_NUMBER = /^[-+.\d][-+.\w]*$/;
const INTEGER = /^[-+]?(0[xX][\da-fA-F]{1,16}|0[oO]?[0-7]{1,22}|0[bB][01]{1,64}|0|[1-9]\d{0,19})$/;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?$/;
const NOT_FINITE = /^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/;

/** The first type whose pattern matches reads the scalar. One that none matches is text. */
export const SCALAR_TYPES: readonly ScalarType[] = [
  { tag: 'tag:yaml.org,2002:null', pattern: /^(~|null|Null|NULL|)$/, read: () => null },
  { tag: 'tag:yaml.org,2002:bool', pattern: BOOLEAN, read: (text) => TRUE.test(text) },
  { tag: 'tag:yaml.org,2002:int', pattern: MAYBE_NUMBER, read: readNumber },
  { tag: 'tag:yaml.org,2002:float', pattern: MAYBE_NUMBER, read: readNumber },
];

/** These apply only where their tag is written. */
export const TAGGED_TYPES: readonly ScalarType[] = [
  { tag: 'tag:yaml.org,2002:timestamp', read: String },
  { tag: 'tag:yaml.org,2002:value', read: String },
  { tag: 'tag:yaml.org,2002:binary', read: (text) => Buffer.from(text, 'base64').toString() },
];

/** Whether Kubernetes would read this text as something else, unless it is quoted. */
export function needsQuotes(text: string): boolean {
  const type = SCALAR_TYPES.find(({ pattern }) => pattern?.test(text));
  return NOT_FINITE.test(text) || (type !== undefined && type.read(text) !== text);
}

/**
 * Parses a scalar as a number, with optional underscores between digits. Text that only starts like a number, such as
 * `1.2.3`, stays text.
 */
function readNumber(text: string): unknown {
  if (NOT_FINITE.test(text)) throw new RangeError(`${text} is not a number that JSON can hold`);
  const digits = text.replaceAll('_', '');
  if (INTEGER.test(digits)) {
    const magnitude = BigInt(digits.replace(/^[-+]/, '').replace(/^0(?=\d)/, '0o'));
    return integerOf(digits.startsWith('-') ? -magnitude : magnitude);
  }
  return FLOAT.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : text;
}

const MERGE: ScalarType = { tag: 'tag:yaml.org,2002:merge', pattern: /^<<$/, read: String };

function typeOf({ tag, pattern, read }: ScalarType): Type {
  return new Type(tag, {
    kind: 'scalar',
    resolve: (text: string | null) => pattern?.test(text ?? '') ?? true,
    construct: (text: string | null) => read(text ?? ''),
  });
}

export const JS_YAML_SCHEMA = FAILSAFE_SCHEMA.extend({
  implicit: [...SCALAR_TYPES, MERGE].map(typeOf),
  explicit: TAGGED_TYPES.map(typeOf),
});

export const YAML_TAGS: readonly ScalarTag[] = [...SCALAR_TYPES, ...TAGGED_TYPES].map(({ tag, pattern, read }) => ({
  tag,
  default: pattern !== undefined,
  test: pattern,
  resolve: read,
}));
