import { expect } from 'chai';
import { isValidGlob, globMatcher, selectObjects } from './selection.ts';

describe('activation globs', () => {
  const cases = [
    ['*', true],
    ['*.aws.upbound.io', true],
    ['buckets.*.io', true],
    ['bucket?.s3.aws.upbound.io', true],
    ['[a-c]uckets.*', true],
    ['[^a-c]uckets.*', false],
    ['buckets', false],
    ['*.s3', false],
    ['buckets.s3.aws.upbound.io*io', false],
    ['buckets.s3.aws.upbound..o', false],
    ['[z-a]*', false],
    [`${'*u'.repeat(200)}x`, false],
  ];
  for (const [glob, matches] of cases) {
    it(`${glob.slice(0, 30)} ${matches ? 'matches' : 'does not match'} buckets.s3.aws.upbound.io`, () => {
      expect(globMatcher([glob])('buckets.s3.aws.upbound.io')).to.equal(matches);
    });
  }

  it('calls an open class, a reversed range and a trailing backslash invalid', () => {
    expect(['[a', '[z-a]', 'a\\', 'a\\*'].map(isValidGlob)).to.deep.equal([false, false, false, true]);
  });
});

describe('selecting kinds', () => {
  const objects = [
    { name: 'clusterproviderconfigs.x.io', crd: {} },
    { name: 'as.x.io', crd: {} },
    { name: 'bs.x.io', crd: {}, declaredState: 'Active' },
    { name: 'cs.x.io', crd: {}, declaredState: 'Inactive' },
    { name: 'hooks' },
  ];
  const cases = [
    ['every kind, with no policy', ['safe-start'], [], [], 'as bs cs'],
    ['every kind of a provider that cannot start without', [], [['none']], [], 'as bs cs'],
    ['what any policy matches, and what is declared Active', ['SafeStart'], [['none'], ['cs.*']], [], 'bs cs'],
    ['a kind that is installed already', ['safe-start'], [['none']], ['as.x.io'], 'as bs'],
  ];
  for (const [title, capabilities, globs, existing, expected] of cases) {
    it(`takes ${title}`, () => {
      const policies = globs.length > 0 ? globs.flat() : undefined;
      const names = selectObjects({ meta: { capabilities }, objects }, policies, (name) => existing.includes(name)).map(
        ({ name }) => name.split('.')[0],
      );
      expect(names.join(' ')).to.equal(`clusterproviderconfigs ${expected} hooks`);
    });
  }
});
