// Unquoted scalars as Kubernetes reads them: YAML 1.1, but dates, base 60 and a bare `=` stay text.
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

/** What only starts like a number, such as `1.2.3`, stays text. Underscores may group digits. */
function readNumber(text: string): unknown {
  if (NOT_FINITE.test(text)) throw new RangeError(`${text} is not a number that JSON can hold`);
  const digits = text.replaceAll('_', '');
  if (INTEGER.test(digits)) {
    const magnitude = BigInt(digits.replace(/^[-+]/, '').replace(/^0(?=\d)/, '0o'));
    return integerOf(digits.startsWith('-') ? -magnitude : magnitude);
  }
  return FLOAT.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : text;
}
