import { expect } from 'chai';
import { referenceTo } from '../../../apis/kubernetes.ts';
import { revisionOf } from '../../../test/support/runtime.ts';
import { crdOf, providerOf, stateWith } from '../../../test/support/state.ts';
import { ownershipConflicts } from './control.ts';

const anchor = { apiVersion: 'v1', kind: 'Namespace', name: 'kube-system', uid: 'uid-kube-system' };
const running = (name) => revisionOf(name, { metadata: { ownerReferences: [anchor] } });
const stopped = (name, metadata = {}) => revisionOf(name, { metadata, spec: { desiredState: 'Inactive' } });

describe('who stands in the way of a CRD', () => {
  const withPod = (revision) => ({
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: 'pod', ownerReferences: [referenceTo(revision, true)] },
  });
  const paused = { annotations: { 'crossplane.io/paused': 'true' } };
  const cases = [
    ['a controller that runs', { controller: running('monolith') }, ['monolith-1']],
    ['not one that has stopped', { controller: stopped('monolith') }, []],
    [
      'one that still has a Deployment',
      { controller: stopped('monolith'), more: withPod(stopped('monolith')) },
      ['monolith-1'],
    ],
    ['one that is paused', { controller: stopped('monolith', paused) }, ['monolith-1']],
    [
      'a successor that has yet to take control',
      { controller: stopped('monolith'), owner: running('fork') },
      ['fork-1'],
    ],
    ['not a successor that is only staged', { controller: stopped('monolith'), owner: stopped('fork') }, []],
  ];
  for (const [title, { controller, owner, more }, expected] of cases) {
    it(`is ${title}`, () => {
      const live = crdOf('buckets.s3.acme.io', controller, ...(owner ? [owner] : []));
      const providers = ['monolith', 'fork', 's3'].map((name) => providerOf(name));
      const conflicts = ownershipConflicts(
        [{ live }],
        'Provider/s3',
        stateWith({ providers, controller, owner, more, live }),
      );
      expect(conflicts.map((conflict) => conflict.controller.name)).to.eql(expected);
    });
  }
});
