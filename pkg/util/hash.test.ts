import { expect } from 'chai';
import fc from 'fast-check';
import { canonicalJson, sameJson } from './hash.ts';
import { LongInteger } from './json.ts';

describe('sameJson', () => {
  const cases: [string, unknown, unknown, boolean][] = [
    ['another key order', { a: 1, b: [2] }, { b: [2], a: 1 }, true],
    ['an undefined field', { a: 1, b: undefined }, { a: 1 }, true],
    ['a null field', { a: 1, b: null }, { a: 1 }, false],
    ['another item order', [1, 2], [2, 1], false],
    ['a list and a map', [], {}, false],
    ['an inherited name', { constructor: 1 }, {}, false],
    ['a date and its text', { at: new Date(0) }, { at: '1970-01-01T00:00:00.000Z' }, true],
    ['two long integers', new LongInteger(2n ** 60n), new LongInteger(2n ** 61n), false],
  ];
  for (const [name, one, other, same] of cases) {
    it(`says ${same} of ${name}`, () => {
      expect([sameJson(one, other), sameJson(other, one)]).to.eql([same, same]);
    });
  }

  it('agrees with comparing the canonical text', () => {
    // So few keys and values that two draws are often equal.
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 2 },
        fc.constantFrom(0, '0', null, undefined),
        fc.array(tie('value'), { maxLength: 2 }),
        fc.dictionary(fc.constantFrom('a', 'b'), tie('value')),
      ),
    }));
    const agrees = fc.property(value, value, (a, b) => sameJson(a, b) === (canonicalJson(a) === canonicalJson(b)));
    fc.assert(agrees, { seed: 1, numRuns: 5000 });
  });
});
