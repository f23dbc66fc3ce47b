import { expect } from 'chai';
import { FAMILIES } from '../../../apis/family.ts';
import { AWAITED_OBJECTS } from '../../../apis/guard.ts';
import { referenceTo } from '../../../apis/kubernetes.ts';
import { MEMBER_LABEL, ON_DELETE, PROTECTION_FINALIZER } from '../../../apis/metadata.ts';
import { revisionOf } from '../../../test/support/runtime.ts';
import { crdOf, providerOf, stateWith } from '../../../test/support/state.ts';
import { removeGitOpsTracking } from '../lifecycle/adoption.ts';
import { followsDeletedOwners } from './admission.ts';
import { decideDeletionCost, describeRefusal } from './cost.ts';
import { findDeletionScope } from './scope.ts';

const BUCKETS = 'buckets.acme.io';
const TERMINATING = { deletionTimestamp: '2026-01-01T00:00:00Z' };
const ANCHOR = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'kube-system', uid: 'anchor' } };

const definition = (kind, name, ...owners) => ({
  apiVersion: 'apiextensions.crossplane.io/v1',
  kind,
  metadata: { name, uid: `uid-${kind}-${name}`, ownerReferences: owners.map((owner) => referenceTo(owner, true)) },
});
const withMetadata = (object, metadata) => ({ ...object, metadata: { ...object.metadata, ...metadata } });
const familyOf = (name, services) =>
  FAMILIES.parse({
    apiVersion: 'xfam.dev/v1alpha1',
    kind: 'ProviderFamily',
    metadata: { name, uid: `uid-${name}` },
    spec: { package: 'r.example.com/acme/{service}', version: 'v1', services },
  });

const revision = revisionOf('s3');
const theirs = providerOf('s3');
const ours = withMetadata(theirs, { finalizers: [PROTECTION_FINALIZER] });
const member = withMetadata(ours, { labels: { [MEMBER_LABEL]: 'acme' } });
const buckets = crdOf(BUCKETS, revision, theirs);
const xrd = definition('CompositeResourceDefinition', 'stores.acme.io');
const family = familyOf('acme', ['s3']);

describe('what a deletion would remove', () => {
  const successor = revisionOf('other');
  const conflicting = providerOf('other', {
    status: { conditions: [{ type: 'Ready', status: 'False', reason: 'OwnershipConflict', lastTransitionTime: '' }] },
  });
  const awaiting = withMetadata(successor, { annotations: { [AWAITED_OBJECTS]: `${buckets.kind}/${BUCKETS}` } });

  for (const [name, object, others, manager, crds] of [
    ['a CRD', buckets, [], 'xfam', [BUCKETS]],
    [
      'an XRD, with its claims',
      xrd,
      [crdOf('claims.acme.io', xrd)],
      'crossplane',
      ['stores.acme.io', 'claims.acme.io'],
    ],
    ["Crossplane's Provider", theirs, [revision, buckets], 'crossplane', [BUCKETS]],
    ["xfam's Provider", ours, [revision, buckets], 'xfam', [BUCKETS]],
    [
      'a Provider with a staged successor',
      theirs,
      [revision, successor, conflicting, crdOf(BUCKETS, revision, successor)],
      'crossplane',
      [],
    ],
    ["xfam's Provider that another waits to replace", ours, [revision, buckets, awaiting, conflicting], 'xfam', []],
    [
      'the same, once the other has stopped waiting',
      ours,
      [revision, buckets, awaiting, providerOf('other')],
      'xfam',
      [BUCKETS],
    ],
    ["xfam's Provider that a family creates again", ours, [revision, buckets, family], 'xfam', []],
    ["Crossplane's Provider in a family", theirs, [revision, buckets, family], 'crossplane', [BUCKETS]],
    ['a revision whose Provider also owns the CRD', revision, [theirs, buckets], 'crossplane', []],
    ['a revision whose Provider is gone', revision, [buckets], 'crossplane', [BUCKETS]],
    ['a revision whose CRD has an anchor', revision, [crdOf(BUCKETS, revision, ANCHOR)], 'xfam', []],
    ['a family', family, [member, revision, buckets], 'xfam', [BUCKETS]],
    [
      'a family whose member another family wants',
      family,
      [member, revision, buckets, familyOf('new', ['s3'])],
      'xfam',
      [],
    ],
    ['a kind that is not guarded', ANCHOR, [], 'xfam', []],
  ]) {
    it(name, () => {
      expect(findDeletionScope(object, stateWith({ object, others }, { manager })).crds).to.deep.equal(crds);
    });
  }
});

describe('what a deletion would cost', () => {
  const stored = { crd: BUCKETS, relation: 'stored', count: 2, isPartial: false, examples: ['logs', 'team/media'] };
  const composition = definition('Composition', 'store');
  const decide = (object, policy, facts) => {
    const annotated = withMetadata(object, { annotations: policy && { [ON_DELETE]: policy } });
    const state = stateWith({ annotated, revision, buckets }, { manager: object === ours ? 'xfam' : 'crossplane' });
    return decideDeletionCost(annotated, state, { dependents: [stored], ...facts });
  };

  for (const [name, object, policy, facts, effect, isRefused] of [
    ['unused', theirs, undefined, { dependents: [] }, 'nothing', false],
    ['under Crossplane', theirs, undefined, {}, 'destroys', true],
    ['under xfam', ours, undefined, {}, 'waits', true],
    ['with consent', ours, 'Delete', {}, 'destroys', false],
    ['with misspelt consent', ours, 'delete', {}, 'waits', true],
    ['orphaned by xfam', ours, 'Orphan', {}, 'nothing', false],
    ['Orphan, which Crossplane ignores', theirs, 'Orphan', {}, 'destroys', true],
    ['Orphan, with --cascade=orphan', theirs, 'Orphan', { orphansOwnedObjects: true }, 'nothing', false],
    ['Orphan on an XRD, even with --cascade=orphan', xrd, 'Orphan', { orphansOwnedObjects: true }, 'destroys', true],
    [
      'a kind that cannot be listed',
      buckets,
      undefined,
      { dependents: [{ ...stored, count: { unknown: 'down' } }] },
      'destroys',
      true,
    ],
    ['a Composition', composition, undefined, { dependents: [{ ...stored, relation: 'composed' }] }, 'breaks', true],
  ]) {
    it(name, () => expect(decide(object, policy, facts)).to.include({ effect, isRefused }));
  }

  it('names the objects, puts the revert first, and offers Orphan only where it works', () => {
    const [withXfam, withCrossplane] = [ours, theirs].map((pkg) => describeRefusal(pkg, decide(pkg)));
    expect(withXfam).to.include(`${BUCKETS} (2 objects: logs and team/media)`).and.include('Orphan');
    expect(withCrossplane).to.match(
      /mistake.*kubectl annotate provider.pkg.crossplane.io s3 xfam.dev\/on-delete=Delete/,
    );
    expect(withCrossplane).to.not.include('Orphan');
  });
});

describe('a deletion that follows its owners', () => {
  const collected = (object) => withMetadata(object, { ...TERMINATING, finalizers: ['foregroundDeletion'] });
  for (const [name, object, others, follows] of [
    ['all owners are gone', buckets, [], true],
    ['all owners are in foreground deletion', buckets, [collected(theirs), collected(revision)], true],
    ['one owner is left', buckets, [theirs], false],
    ['the Provider waits for its objects', buckets, [withMetadata(ours, TERMINATING)], false],
    ['it has an anchor', crdOf(BUCKETS, revision, ANCHOR), [], false],
    ['its XRD is terminating', crdOf('stores.acme.io', xrd), [withMetadata(xrd, TERMINATING)], true],
    ['it has no owner', crdOf(BUCKETS), [], false],
  ]) {
    it(name, () => expect(followsDeletedOwners(object, stateWith({ others }))).to.equal(follows));
  }
});

describe('removeGitOpsTracking', () => {
  it("removes Flux's labels and no others", () => {
    const labels = { 'kustomize.toolkit.fluxcd.io/name': 'platform', team: 'storage' };
    expect(removeGitOpsTracking(withMetadata(theirs, { labels })).patch.metadata.labels).to.deep.equal({
      'kustomize.toolkit.fluxcd.io/name': null,
    });
    expect(removeGitOpsTracking(theirs)).to.equal(undefined);
  });
});
