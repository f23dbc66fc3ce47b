import { expect } from 'chai';
import fc from 'fast-check';
import { parseDocuments } from '../../format/manifests/document.ts';
import { throwProblems } from '../../format/manifests/problems.ts';
import { UserError } from '../errors.ts';
import { parseJson, stringifyJson } from '../json.ts';
import { toYaml } from './emit.ts';
import { parseYaml } from './parse.ts';

const READERS = {
  packages: (text: string) => parseYaml(text),
  manifests(text: string) {
    const { documents, problems } = parseDocuments('f.yaml', text);
    throwProblems(problems);
    return documents[0]?.value;
  },
};

const CASES = {
  '[yes, No, on, y, "yes"]': '[true,false,true,true,"yes"]',
  '[2020-01-01, =, 1:30, <<, 1.2.3, 1e999, 10Gi]': '["2020-01-01","=","1:30","<<","1.2.3","1e999","10Gi"]',
  '[0644, 0x1F, 0x_1F, 0B11, 1_000, 089, 1e3, -.5, ~]': '[420,31,31,3,1000,89,1000,-0.5,null]',
  '[9223372036854775807, -9223372036854775808, "9223372036854775807"]':
    '[9223372036854775807,-9223372036854775808,"9223372036854775807"]',
  '[!!str 1, !!int "2", !!float 3, !!binary aGk=, !!timestamp 2020-01-01]': '["1",2,3,"hi","2020-01-01"]',
  '{a: &x {b: 1, c: 2}, d: {<<: *x, c: 3}}': '{"a":{"b":1,"c":2},"d":{"b":1,"c":3}}',
  '{a: &a {p: 1}, b: &b {p: 2, q: 2}, c: {r: 0, <<: [*a, *b]}}':
    '{"a":{"p":1},"b":{"p":2,"q":2},"c":{"r":0,"p":1,"q":2}}',
  '[&a 1, *a, &a 2, *a, {9223372036854775807: 0}]': '[1,1,2,2,{"9223372036854775807":0}]',
  '{__proto__: 3}': '{"__proto__":3}',
};

const nested = (first: string, next: (alias: string) => string) =>
  [`a0: &a0 ${first}`, ...Array.from({ length: 14 }, (_, n) => `a${n + 1}: &a${n + 1} ${next(`*a${n}`)}`)].join('\n');

const REFUSED = {
  'aliases of aliases': [nested('x', (alias) => `[${`${alias},`.repeat(9)}]`), 'alias expansion'],
  'aliases of empty lists': [nested('[]', (alias) => `[${`${alias},`.repeat(9)}]`), 'alias expansion'],
  'merges of merges': [
    nested('{}', (alias) => `{a: {<<: ${alias}}, b: {<<: ${alias}}, c: {<<: ${alias}}}`),
    'alias expansion',
  ],
  'a long text many times': [`a: &a ${'x'.repeat(1e5)}\nb: [${'*a,'.repeat(400)}]`, 'alias expansion'],
  'an alias in its own anchor': ['&a [*a]', 'nesting depth'],
  'a number that JSON cannot hold': ['a: .nan', 'JSON'],
} as const;

for (const [name, read] of Object.entries(READERS)) {
  describe(`YAML in ${name}`, () => {
    for (const [yaml, json] of Object.entries(CASES)) {
      it(`reads ${yaml}, also after writing it`, () => {
        expect(stringifyJson(read(yaml))).to.equal(json);
        expect(stringifyJson(read(toYaml(parseJson(json))))).to.equal(json);
      });
    }

    for (const [what, [text, message]] of Object.entries(REFUSED)) {
      it(`refuses ${what}`, () => expect(() => read(text)).to.throw(UserError, message));
    }

    it('reads any text back as it was written', () => {
      const pieces = fc.constantFrom(...'0 1 8 _ . - + e x X o O B y N on ~ : inf NaN <<'.split(' '));
      const property = fc.property(fc.array(pieces, { maxLength: 4 }), (parts) => {
        const value = [parts.join('')];
        expect(read(toYaml(value))).to.eql(value);
      });
      fc.assert(property, { seed: 7, numRuns: 1000 });
    });
  });
}

describe('parseYaml', () => {
  it('lets the last of two keys win, or counts lines from where the document starts', () => {
    expect(parseYaml('a: 1\na: 2')).to.eql({ a: 2 });
    expect(() => parseYaml('a: 1\na: 2', { line: 10, uniqueKeys: true })).to.throw('line 11');
  });

  for (const [what, text, message] of [
    ['a long string repeated in a key', `a: &a ${'x'.repeat(1e6)}\n? [${'*a,'.repeat(400)}]\n: 1`, 'alias expansion'],
    ['deep nesting', '['.repeat(5000), 'nesting depth'],
    ['a flood of values', `[${'1,'.repeat(600_000)}]`, 'values per document'],
    ['a tag that would run code', 'a: !!js/function x', 'unknown tag'],
  ] as const) {
    it(`refuses ${what}`, () => expect(() => parseYaml(text)).to.throw(UserError, message));
  }
});
