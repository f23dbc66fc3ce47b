import { expect } from 'chai';
import { referenceTo } from '../../apis/kubernetes.ts';
import { claimed, heirsOf, ownersIn, released, rivalOf } from './ownership.ts';

const object = (kind, name, metadata = {}) => ({ apiVersion: 'v1', kind, metadata: { name, uid: name, ...metadata } });
const revision = (name, pkg) => object('ProviderRevision', name, { ownerReferences: [referenceTo(pkg, true)] });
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
const owners = ownersIn([s3, other, leaving], [old, next, foreign, doomed]);
const anchor = referenceTo(object('Namespace', 'kube-system'));
const crd = (...ownerReferences) => object('CustomResourceDefinition', 'buckets.x.io', { ownerReferences });
const flags = (references) => references.map(({ name, controller }) => `${name}:${controller}`).join(' ');
const key = 'Provider/s3';

describe('ownership', () => {
  const claims = [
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
      'a claim without a revision gives control up',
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
  for (const [title, live, claim, expected] of claims) {
    it(title, () => expect(flags(claimed(live, { key, anchor, ...claim }, owners))).to.equal(expected));
  }

  it('leaves the anchor and the heir when a package is released', () => {
    const live = crd(referenceTo(old, true), referenceTo(s3, false), referenceTo(foreign));
    expect(flags(released(live, { key, anchor }, owners))).to.equal('foreign:undefined kube-system:undefined');
  });

  const rivals = [
    ['its own revision', old, undefined],
    ['a revision that no longer exists', object('ProviderRevision', 'vanished'), undefined],
    ["another package's revision", foreign, 'foreign'],
    ['another operator', object('Operator', 'olm'), 'olm'],
  ];
  for (const [title, controller, expected] of rivals) {
    it(`takes ${title} for ${expected ? 'a' : 'no'} rival`, () => {
      expect(rivalOf(crd(referenceTo(controller, true)), key, owners)?.controller.name).to.equal(expected);
    });
  }

  it('counts as heirs only the revisions of other packages that stay', () => {
    expect(heirsOf(crd(...[old, next, foreign, doomed].map((one) => referenceTo(one))), key, owners)).to.deep.equal([
      foreign,
    ]);
  });
});
