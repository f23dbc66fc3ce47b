import { expect } from 'chai';
import fc from 'fast-check';
import { UserError } from '../util/errors.ts';
import { parseJson, stringifyJson } from '../util/json.ts';
import { parseYaml, splitDocuments } from './yaml.ts';

describe('YAML as Kubernetes reads it', () => {
  const cases = {
    '[yes, No, on, y, "yes"]': '[true,false,true,true,"yes"]',
    '[2020-01-01, =, 1:30, <<, 1.2.3]': '["2020-01-01","=","1:30","<<","1.2.3"]',
    '[0644, 0x1F, 1_000, 089, 1e3, -.5, ~]': '[420,31,1000,89,1000,-0.5,null]',
    '[9223372036854775807, -9223372036854775808, "9223372036854775807"]':
      '[9223372036854775807,-9223372036854775808,"9223372036854775807"]',
    '{a: &x {b: 1, c: 2}, d: {<<: *x, c: 3}}': '{"a":{"b":1,"c":2},"d":{"b":1,"c":3}}',
    '{a: 1, a: 2, __proto__: 3}': '{"a":2,"__proto__":3}',
  };
  for (const [yaml, json] of Object.entries(cases)) {
    it(`reads ${yaml}`, () => {
      expect(stringifyJson(parseYaml(yaml))).to.equal(json);
      expect(stringifyJson(parseJson(json))).to.equal(json);
    });
  }

  it('counts lines from where the document starts', () => {
    expect(() => parseYaml('a: 1\na: 2', { line: 10, uniqueKeys: true })).to.throw('line 11');
  });

  const laughs = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]`);
  const refusals: readonly (readonly [string, string, string])[] = [
    ['aliases of aliases', ['a0: &a0 x', ...laughs].join('\n'), 'alias expansion'],
    ['a long string repeated in a key', `a: &a ${'x'.repeat(1e6)}\n? [${'*a,'.repeat(400)}]\n: 1`, 'alias expansion'],
    ['an alias in its own anchor', '&a [*a]', 'nesting depth'],
    ['deep nesting', '['.repeat(5000), 'nesting depth'],
    ['a flood of values', `[${'1,'.repeat(600_000)}]`, 'values per document'],
    ['what JSON cannot hold', 'a: .nan', 'JSON'],
    ['a tag that would run code', 'a: !!js/function x', 'unknown tag'],
  ];
  for (const [what, text, message] of refusals) {
    it(`refuses ${what}`, () => expect(() => parseYaml(text)).to.throw(UserError, message));
  }
});

describe('splitting a YAML stream', () => {
  async function documentsOf(...chunks: Buffer[]) {
    const found = [];
    for await (const document of splitDocuments(chunks)) found.push(document);
    return found;
  }

  it('splits at separator lines alone', async () => {
    const documents = await documentsOf(Buffer.from('---\na: |\n  ---\n----\n--- # note\r\nb: 1\n---'));
    const found = documents.map(({ bytes, line }) => [line, bytes.toString()]);
    expect(found).to.deep.equal([
      [2, 'a: |\n  ---\n----\n'],
      [6, 'b: 1\n'],
    ]);
  });

  it('gives the same documents however the stream is cut', async () => {
    const stream = fc.array(fc.constantFrom('---', '\n', '\n', '-', ' ', '#', 'é', '\r'), { size: 'medium' });
    const property = fc.asyncProperty(stream, fc.integer({ min: 1, max: 9 }), async (pieces, step) => {
      const bytes = Buffer.from(pieces.join(''));
      const chunks = Array.from({ length: Math.ceil(bytes.length / step) }, (_, n) =>
        bytes.subarray(n * step, (n + 1) * step),
      );
      expect(await documentsOf(...chunks)).to.deep.equal(await documentsOf(bytes));
    });
    await fc.assert(property, { seed: 7, numRuns: 500 });
  });
});
