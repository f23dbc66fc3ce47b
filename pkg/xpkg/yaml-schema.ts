// The scalars of YAML 1.1 as Kubernetes reads them. Dates stay strings, and so does a bare `=`.
import { FAILSAFE_SCHEMA, Type } from 'js-yaml';
import { integerOf } from '../util/json.ts';

const NULL = /^(~|null|Null|NULL|)$/;
const TRUE = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const BOOLEAN = new RegExp(`${TRUE.source}|^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$`);
const INTEGER = /^[-+]?(0[xX][\da-fA-F]{1,16}|0[oO]?[0-7]{1,22}|0[bB][01]{1,64}|0|[1-9]\d{0,19})$/;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?$/;
const NOT_FINITE = /^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/;

/** Underscores may group the digits of a number. */
function digitsOf(text: string): string {
  return /^[-+.\d]/.test(text) ? text.replaceAll('_', '') : '';
}

function integer(text: string): unknown {
  const digits = digitsOf(text);
  const magnitude = BigInt(digits.replace(/^[-+]/, '').replace(/^0(?=\d)/, '0o'));
  return integerOf(digits.startsWith('-') ? -magnitude : magnitude);
}

function isFloat(text: string): boolean {
  const digits = digitsOf(text);
  return NOT_FINITE.test(digits) || (FLOAT.test(digits) && Number.isFinite(Number(digits)));
}

function float(text: string): number {
  if (NOT_FINITE.test(text)) throw new RangeError(`${text} is not a number that JSON can hold`);
  return Number(digitsOf(text));
}

function scalar(name: string, accepts: (text: string) => boolean, valueOf: (text: string) => unknown): Type {
  return new Type(`tag:yaml.org,2002:${name}`, {
    kind: 'scalar',
    resolve: (text: string | null) => accepts(text ?? ''),
    construct: (text: string | null) => valueOf(text ?? ''),
  });
}

const always = () => true;

export const KUBERNETES_SCHEMA = FAILSAFE_SCHEMA.extend({
  implicit: [
    scalar('null', NULL.test.bind(NULL), () => null),
    scalar('bool', BOOLEAN.test.bind(BOOLEAN), TRUE.test.bind(TRUE)),
    scalar('int', (text) => INTEGER.test(digitsOf(text)), integer),
    scalar('float', isFloat, float),
    scalar('merge', (text) => text === '<<', String),
  ],
  explicit: [
    scalar('timestamp', always, String),
    scalar('value', always, String),
    scalar('binary', always, (text) => Buffer.from(text, 'base64').toString()),
  ],
});
