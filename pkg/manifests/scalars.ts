// Unquoted scalars as Kubernetes reads them: YAML 1.1, but with no dates and no base 60.
import type { ScalarTag } from 'yaml';

function tag(name: string, test: RegExp, resolve: (text: string) => unknown): ScalarTag {
  return { tag: `tag:yaml.org,2002:${name}`, default: true, test, resolve };
}

function integer(text: string): number {
  const digits = text.replace(/^[-+]|_/g, '').replace(/^0(?=[0-7]+$)/, '0o');
  return text.startsWith('-') ? -Number(digits) : Number(digits);
}

export const KUBERNETES_SCALARS: readonly ScalarTag[] = [
  tag('null', /^(~|null|Null|NULL)?$/, () => null),
  tag('bool', /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/, () => true),
  tag('bool', /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/, () => false),
  tag('int', /^[-+]?(0[xX][\da-fA-F][\da-fA-F_]*|0[oO][0-7][0-7_]*|0[bB][01][01_]*|\d[\d_]*)$/, integer),
  tag('float', /^[-+]?(\.\d+|\d[\d_]*(\.[\d_]*)?)([eE][-+]?\d{1,3})?$/, (text) => Number(text.replaceAll('_', ''))),
];
