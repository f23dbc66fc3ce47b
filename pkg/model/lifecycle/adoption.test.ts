import { expect } from 'chai';
import { FAMILIES, FAMILY_CHOICE } from '../../../apis/family.ts';
import { referenceTo } from '../../../apis/kubernetes.ts';
import { MEMBER_LABEL, ON_DELETE, UNDELETE, XFAM_PAUSED } from '../../../apis/metadata.ts';
import { revisionOf } from '../../../test/support/runtime.ts';
import { providerOf, stateWith } from '../../../test/support/state.ts';
import { hashOf } from '../../util/hash.ts';
import { FLUX_LABEL, reasonToAwaitReturn } from './adoption.ts';

const DELETED_AT = '2026-01-01T00:00:00Z';
const ANCHOR = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'kube-system', uid: 'anchor' } };
const TRACKED = { labels: { [FLUX_LABEL]: 'platform' } };

function familyOf(services, metadata = {}, shared?) {
  const spec = { package: 'r.example.com/acme/{service}', version: 'v1', services };
  const family = FAMILIES.parse({
    apiVersion: 'v',
    kind: 'ProviderFamily',
    metadata: { name: 'acme', ...metadata },
    spec,
  });
  const choice = JSON.stringify({ spec: hashOf(family.spec), version: 'v1', shared });
  return shared ? { ...family, metadata: { name: 'acme', annotations: { [FAMILY_CHOICE]: choice } } } : family;
}

describe('a deleted Provider without objects', () => {
  const revision = revisionOf('s3', { metadata: { ownerReferences: [referenceTo(ANCHOR)] } });
  const copy = { ...providerOf('copy'), spec: providerOf('s3').spec };
  const member = { labels: { [MEMBER_LABEL]: 'acme' } };

  for (const [title, metadata, others, secondsLater, waits] of [
    ['that no family lists', {}, [familyOf(['ec2'])], 0, false],
    ['that a family lists as a service', {}, [familyOf(['s3'])], 600, true],
    ['that a family has chosen as its config provider', {}, [familyOf(['ec2'], {}, [revision.spec.image])], 0, true],
    ['that is its config provider no longer', member, [familyOf(['ec2'], {}, [])], 0, false],
    ['whose family is deleted', member, [familyOf(['s3'], { deletionTimestamp: DELETED_AT })], 0, false],
    ['whose family is paused', member, [familyOf(['s3'], { annotations: { [XFAM_PAUSED]: 'true' } })], 0, false],
    ['that has a duplicate for the family to take', member, [familyOf(['s3']), copy], 0, false],
    ['whose deletion has consent', { annotations: { [ON_DELETE]: 'Delete' } }, [familyOf(['s3'])], 0, false],
    ['that is being undeleted', { annotations: { [UNDELETE]: 'true' } }, [], 0, true],
    ['that a sync has just pruned', TRACKED, [], 1, true],
    ['that a sync pruned a while ago', TRACKED, [], 10, false],
  ]) {
    it(`${title} ${waits ? 'keeps running' : 'is removed'}`, () => {
      const pkg = providerOf('s3', { metadata: { deletionTimestamp: DELETED_AT, ...metadata } });
      const state = stateWith({ pkg, revision, others, ANCHOR }, { manager: 'xfam' });
      const now = new Date(Date.parse(DELETED_AT) + secondsLater * 1000);
      expect(reasonToAwaitReturn(pkg, state, now) !== undefined).to.equal(waits);
    });
  }
});
