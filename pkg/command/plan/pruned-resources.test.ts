import { expect } from 'chai';
import { deletesExternalResource } from './pruned-resources.ts';

describe('deleting a managed resource', () => {
  for (const [spec, expected] of [
    [{}, true],
    [{ deletionPolicy: 'Orphan' }, false],
    [{ deletionPolicy: 'Orphan', managementPolicies: ['*'] }, false],
    [{ deletionPolicy: 'Orphan', managementPolicies: ['Observe', 'Delete'] }, true],
    [{ deletionPolicy: 'Delete', managementPolicies: ['Observe', 'Create', 'Update'] }, false],
    [{ managementPolicies: [] }, false],
  ]) {
    it(`${expected ? 'deletes' : 'keeps'} the external resource with ${JSON.stringify(spec)}`, () => {
      expect(deletesExternalResource({ spec })).to.equal(expected);
    });
  }
});
