import { expect } from 'chai';
import { distinctNeeds, kindsMentioned, kindsWithObjects } from '../../model/usage/needs.ts';
import { choosePackages } from './choice.ts';
import fc from 'fast-check';

const need = (id, optional = false) => ({ id, group: '', reason: '', optional });

/** Each is `key: kinds > dependencies`. */
function packages(...lines) {
  return lines.map((line) => {
    const [key, holds, requires = ''] = line.split(/[:>]/);
    return { key, holds: new Set(holds.match(/\w+/g)), requires: requires.match(/\w+/g) ?? [] };
  });
}

const keysOf = ({ layers }) => layers.map((layer) => layer.map(({ key }) => key).join(' ')).join(' | ');

describe('choosing services', () => {
  const family = ['config: pc', 's3: bucket > config', 'core: vpc > config', 'ec2: instance > core'];
  const cases = [
    ['nothing for no need', family, '', [], ''],
    ['a service after its dependency', family, 'bucket', [], 'config | s3'],
    ['only the part of a split that is used', family, 'vpc', [], 'config | core'],
    ['a chain, a layer for each link', family, 'instance bucket', [], 'config | core s3 | ec2'],
    ['a kept service that nothing uses', family, 'pc', ['s3'], 'config | s3'],
    ['one bundle before two services', ['a: x', 'b: y', 'both: x y z'], 'x y', [], 'both'],
    ['the smaller of two holders', ['big: x y z', 'small: x'], 'x', [], 'small'],
    ['the holder with fewer dependencies', ['a: x > c', 'b: x y z', 'c: w'], 'x', [], 'b'],
    ['more packages before two that clash', ['ab: a b', 'bc: b c d', 'c: c', 'd: d'], 'a c d', [], 'ab c d'],
    ['a cycle as one layer', ['a: x > b', 'b: y > a'], 'x', [], 'a b'],
  ];
  for (const [name, candidates, used, kept, expected] of cases) {
    it(`takes ${name}`, () => {
      const needs = (used.match(/\w+/g) ?? []).map((id) => need(id));
      const choice = choosePackages(needs, packages(...candidates), kept);
      expect([keysOf(choice), choice.unmet]).to.deep.equal([expected, []]);
    });
  }

  it('names the needs that nothing holds, unless they are optional', () => {
    const choice = choosePackages([need('queue'), need('topic', true), need('bucket', true)], packages(...family), []);
    expect([keysOf(choice), choice.unmet]).to.deep.equal(['config | s3', [need('queue')]]);
  });

  it('covers every need that can be covered, with no package to spare', () => {
    const kinds = fc.subarray([...'abcdef']);
    const property = fc.property(fc.array(kinds, { maxLength: 6 }), kinds, (holdings, used) => {
      const candidates = holdings.map((holds, at) => ({ key: `p${at}`, holds: new Set(holds), requires: [] }));
      const { layers, unmet } = choosePackages(
        used.map((id) => need(id)),
        candidates,
        [],
      );
      const uncovered = (some) => used.filter((id) => !some.some(({ holds }) => holds.has(id)));
      const chosen = layers.flat();
      expect(unmet.map(({ id }) => id)).to.deep.equal(uncovered(candidates));
      expect(uncovered(chosen)).to.deep.equal(uncovered(candidates));
      for (const one of chosen) {
        expect(uncovered(chosen.filter((other) => other !== one))).to.have.length.above(unmet.length);
      }
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });
});

describe('needs', () => {
  it('come from objects, and from kinds that could not be counted', () => {
    const counts = new Map(Object.entries({ 'as.x.io': 0, 'bs.x.io': 1200, 'cs.x.io': { unknown: 'timeout' } }));
    const needs = kindsWithObjects(['as.x.io', 'bs.x.io', 'cs.x.io', 'ds.x.io'], counts);
    expect(needs.map(({ id, reason }) => `${id}: ${reason}`)).to.deep.equal([
      'bs.x.io: 1,200 objects',
      'cs.x.io: may hold objects: timeout',
      'ds.x.io: may hold objects: no answer',
    ]);
  });

  it("come from mentions of the monolith's kinds, and are certain only where the kind is named", () => {
    const kinds = ['A', 'B'].map((kind) => ({ name: `${kind}s.x.io`, group: 'x.io', kind }));
    const mentions = [
      { group: 'x.io', by: 'template' },
      { group: 'x.io', kind: 'B', by: 'base' },
      { group: 'y.io', kind: 'A', by: 'foreign' },
    ];
    expect(distinctNeeds(kindsMentioned(kinds, mentions))).to.deep.equal([
      { id: 'As.x.io', group: 'x.io', reason: 'template', optional: true },
      { id: 'Bs.x.io', group: 'x.io', reason: 'base', optional: false },
    ]);
  });
});
