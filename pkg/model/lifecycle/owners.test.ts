import { expect } from 'chai';
import { referenceTo } from '../../../apis/kubernetes.ts';
import { OWNER_LABEL } from '../../../apis/metadata.ts';
import { stateWith } from '../../../test/support/state.ts';
import { withoutPackage, withOwners } from './owners.ts';
import { objectsDeletedWithPackage } from './removal.ts';

const object = (kind, name, metadata = {}) => ({ apiVersion: 'v1', kind, metadata: { name, uid: name, ...metadata } });
const revision = (name, pkg) => ({
  ...object('ProviderRevision', name, { ownerReferences: [referenceTo(pkg, true)] }),
  spec: {},
});
const [s3, other, leaving] = [
  object('Provider', 's3'),
  object('Provider', 'other'),
  object('Provider', 'leaving', { deletionTimestamp: 'now' }),
];
const [old, next, foreign, doomed] = [
  revision('old', s3),
  revision('next', s3),
  revision('foreign', other),
  revision('doomed', leaving),
];
const namespace = object('Namespace', 'kube-system');
const state = stateWith({ all: [s3, other, leaving, old, next, foreign, doomed, namespace] });
const { anchor } = state;
const crd = (...ownerReferences) => object('CustomResourceDefinition', 'buckets.x.io', { ownerReferences });
const flags = (references) => references.map(({ name, controller }) => `${name}:${controller}`).join(' ');
const key = 'Provider/s3';

describe('ownership', () => {
  const cases = [
    [
      'a new CRD gets its revision, its package and the anchor',
      crd(),
      { controller: next },
      'next:true s3:false kube-system:undefined',
    ],
    [
      'an upgrade keeps the old revision as an owner',
      crd(referenceTo(old, true), anchor),
      { controller: next },
      'old:false kube-system:undefined next:true s3:false',
    ],
    [
      "staging leaves another package's control alone",
      crd(referenceTo(foreign, true), anchor),
      { coOwner: next },
      'foreign:true kube-system:undefined next:undefined s3:false',
    ],
    [
      'naming no revision gives control up',
      crd(referenceTo(old, true), anchor),
      {},
      'old:false kube-system:undefined s3:false',
    ],
    [
      'a package that is being deleted is not added again',
      crd(anchor),
      { key: 'Provider/leaving', controller: doomed },
      'kube-system:undefined doomed:true',
    ],
  ];
  for (const [title, live, desired, expected] of cases) {
    it(title, () => expect(flags(withOwners(live, { key, ...desired }, state))).to.equal(expected));
  }

  it('leaves the anchor and the successor when a package is released', () => {
    const live = crd(referenceTo(old, true), referenceTo(s3, false), referenceTo(foreign));
    expect(flags(withoutPackage(live, key, state))).to.equal('foreign:undefined kube-system:undefined');
  });

  const others = [
    ['its own revision', old, undefined],
    ['a revision that no longer exists', object('ProviderRevision', 'vanished'), undefined],
    ["another package's revision", foreign, 'foreign'],
    ['another operator', object('Operator', 'olm'), 'olm'],
  ];
  for (const [title, controller, expected] of others) {
    it(`takes ${title} for ${expected ? 'a' : 'no'} other controller`, () => {
      expect(state.foreignControllerOf(crd(referenceTo(controller, true)), key)?.controller.name).to.equal(expected);
    });
  }

  const marked = (live, annotations) => ({
    ...live,
    metadata: { ...live.metadata, annotations, labels: { [OWNER_LABEL]: 's3' } },
  });
  const histories = [
    ['one that it controls', crd(referenceTo(old, true)), true],
    ['one that an earlier revision controlled', crd(referenceTo(old, false), referenceTo(next)), true],
    ['one whose owners the garbage collector took off', marked(crd(anchor)), true],
    ['one that Crossplane dropped long ago', crd(referenceTo(s3, false)), true],
    ['one that it is staged over', crd(referenceTo(next), referenceTo(s3, false), anchor), false],
    ['one that 0.1.0 staged it over', marked(crd(referenceTo(next), anchor)), false],
    ['one that a deleted revision was staged over', crd(referenceTo(s3, false), anchor), false],
  ];
  for (const [title, live, expected] of histories) {
    it(`lets a package ${expected ? 'delete' : 'leave'} ${title}`, () => {
      expect(objectsDeletedWithPackage(key, state.with([live])).length > 0).to.equal(expected);
    });
  }

  it('counts as successors only the revisions of other packages that stay', () => {
    expect(state.successorsOf(crd(...[old, next, foreign, doomed].map((one) => referenceTo(one))), key)).to.deep.equal([
      foreign,
    ]);
  });
});
