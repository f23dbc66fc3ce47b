import { expect } from 'chai';
import { COMMITTED_AT, COMMITTED_UID, DIGEST } from '../../../apis/metadata.ts';
import { hasRunBefore } from '../../../apis/revision.ts';
import { revisionOf } from '../../../test/support/runtime.ts';

describe('a revision that has run before', () => {
  const read = { [DIGEST]: 'sha256:1' };
  const listed = { objectRefs: [{ apiVersion: 'v1', kind: 'CustomResourceDefinition', name: 'a.x.io' }] };
  const cases = [
    ['an upgrade that xfam holds', { annotations: read }, listed, false],
    ['one that xfam committed to', { annotations: { ...read, [COMMITTED_AT]: 'then' } }, undefined, true],
    ['one that xfam adopted while it ran', { annotations: { ...read, [COMMITTED_UID]: 'uid' } }, listed, true],
    ['one that Crossplane established', {}, listed, true],
    ['one that Crossplane never established', {}, undefined, false],
  ];
  for (const [title, metadata, status, expected] of cases) {
    it(`is ${expected ? '' : 'not '}${title}`, () => {
      expect(hasRunBefore(revisionOf('s3', { metadata, status, spec: { desiredState: 'Inactive' } }))).to.equal(
        expected,
      );
    });
  }
});
