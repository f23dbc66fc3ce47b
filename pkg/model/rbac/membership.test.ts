import { expect } from 'chai';
import { RECORDED_META, ROLLED_BACK } from '../../../apis/metadata.ts';
import { revisionOf } from '../../../test/support/runtime.ts';
import { providerOf, stateWith } from '../../../test/support/state.ts';
import { automaticPackage } from '../solver/installations.ts';
import { describeFamilyAccessLoss, findFamilyExclusions } from './membership.ts';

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
  const fork = (name) => `r.example.com/fork/${name}:v2`;
  it('is told which members to repoint, and costs nothing once they are', () => {
    expect(lostBy('fam', 'fork', { members, s3: providerOf('s3') })).to.contain('repoint s3 too');
    expect(lostBy('fam', 'fork', { members, s3: providerOf('s3', { spec: { package: fork('s3') } }) })).to.equal(
      undefined,
    );
  });

  it('shares the role with the members that have yet to follow', () => {
    const revision = (name, number, image, desiredState) =>
      revisionOf(name, { number, family: 'fam', spec: { image, desiredState } });
    const excluded = (...revisions) => [...findFamilyExclusions(revisions, stateWith({}).identities).keys()];
    const movedConfig = [
      revision('fam', 1, member('fam').spec.image, 'Inactive'),
      revision('fam', 2, fork('fam'), 'Active'),
    ];
    expect(excluded(...movedConfig, member('s3'))).to.eql(['s3-1']);
    expect(excluded(...movedConfig, member('s3'), revision('s3', 2, fork('s3'), 'Inactive'))).to.eql([]);
    const failed = revision('s3', 0, fork('s3'), 'Inactive');
    failed.metadata.annotations = { [ROLLED_BACK]: 'It crashed.' };
    expect(excluded(...movedConfig, member('s3'), failed)).to.eql([]);
    const repointedInPlace = revision('fam', 1, fork('fam'), 'Active');
    expect(excluded(repointedInPlace, member('s3'), revision('s3', 2, fork('s3'), 'Inactive'))).to.eql([]);
  });

  it('counts on a dependency to follow only if the new release names it under the new publisher', () => {
    const fam = automaticPackage({
      kind: 'Provider',
      name: 'fam',
      reference: member('fam').spec.image,
      pullSecrets: [],
    });
    const lostNeeding = (org) => {
      const dependencies = [{ kind: 'Provider', package: `r.example.com/${org}/fam`, constraint: '*' }];
      const annotations = { [RECORDED_META]: JSON.stringify({ dependencies, capabilities: [] }) };
      const next = revisionOf('s3', {
        number: 2,
        family: 'fam',
        metadata: { annotations },
        spec: { image: fork('s3') },
      });
      return describeFamilyAccessLoss(next, stateWith({ members, fam }));
    };
    expect(lostNeeding('fork')).to.equal(undefined);
    expect(lostNeeding('acme')).to.contain('would cost s3');
  });

  it('costs nothing with an alias', () => expect(lostBy('s3', 'fork', { members, alias })).to.equal(undefined));
  it('costs nothing if it is alone', () => expect(lostBy('s3', 'fork', { s3: member('s3') })).to.equal(undefined));
});
