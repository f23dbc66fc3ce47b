import { expect } from 'chai';
import { listCrdNames, nameClashes } from './names.ts';

const crd = (plural, kind, more = {}) =>
  listCrdNames({ metadata: { name: plural }, spec: { names: { plural, kind, ...more } } });

describe('nameClashes', () => {
  const policy = crd('policys', 'Policy', { shortNames: ['pol'] });
  for (const [what, added, expected] of [
    ['another plural of one kind', [crd('policies', 'Policy')], ['policys Policy']],
    ['a short name', [crd('pools', 'Pool', { shortNames: ['pol'] })], ['policys pol']],
    ['a kind that is the list kind of another', [crd('policylists', 'PolicyList')], ['policys PolicyList']],
    ['two new CRDs', [crd('as', 'A'), crd('bs', 'B', { singular: 'a' })], ['as a']],
    ['nothing among distinct names', [crd('pools', 'Pool')], []],
  ]) {
    it(`finds ${what}`, () => {
      expect(nameClashes([policy], added).map(({ holder, name }) => `${holder} ${name}`)).to.eql(expected);
    });
  }
});
