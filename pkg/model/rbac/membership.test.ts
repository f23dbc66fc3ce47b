import { expect } from 'chai';
import { revisionOf } from '../../../test/support/runtime.ts';
import { stateWith } from '../../../test/support/state.ts';
import { describeFamilyAccessLoss } from './membership.ts';

describe('a member that moves to another publisher', () => {
  const ownerReferences = [{ apiVersion: 'v1', kind: 'Namespace', name: 'kube-system', uid: 'uid-kube-system' }];
  const member = (name) => {
    const revision = revisionOf(name, { family: 'fam' });
    return { ...revision, metadata: { ...revision.metadata, ownerReferences } };
  };
  const prefixes = ['r.example.com/acme', 'r.example.com/fork'];
  const alias = { apiVersion: 'xfam.dev/v1alpha1', kind: 'PackageAlias', metadata: { name: 'a' }, spec: { prefixes } };
  const lostBy = (name, org, objects) =>
    describeFamilyAccessLoss(
      revisionOf(name, { number: 2, family: 'fam', spec: { image: `r.example.com/${org}/${name}:v2` } }),
      stateWith(objects),
    );
  const members = [member('fam'), member('s3')];

  it('would lose its family, and is told the alias', () =>
    expect(lostBy('s3', 'fork', { members }))
      .to.contain('would cost s3')
      .and.contain(prefixes.join(' and ')));
  it('would take the family from the others, if it is the config provider', () =>
    expect(lostBy('fam', 'fork', { members })).to.contain('would cost s3'));
  it('costs nothing with an alias', () => expect(lostBy('s3', 'fork', { members, alias })).to.equal(undefined));
  it('costs nothing if it is alone', () => expect(lostBy('s3', 'fork', { s3: member('s3') })).to.equal(undefined));
});
