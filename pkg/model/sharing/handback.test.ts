import { expect } from 'chai';
import { referenceTo } from '../../../apis/kubernetes.ts';
import {
  APPLIED,
  INHERITED_RUNTIME,
  OWNER_LABEL,
  KOPF_MARK,
  PROTECTION_FINALIZER,
  RUNNING,
  stateAnnotations,
  RUNTIME,
} from '../../../apis/metadata.ts';
import { revisionOf, runtimeConfig } from '../../../test/support/runtime.ts';
import { crdOf, entryOf, lockOf, providerOf, stateWith } from '../../../test/support/state.ts';
import { obstacles, warnings } from './obstacles.ts';
import { handbackPatchesForAll } from './unmark.ts';

const GOING = { deletionTimestamp: '2025-01-01T00:00:00Z' };
const SYSTEM = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'kube-system', uid: 'system' } };
const [s3, first] = [providerOf('s3'), revisionOf('s3')];
const condition = (type, reason = 'x') => ({ type, status: 'False', reason, lastTransitionTime: '' });

describe('release: obstacles', () => {
  const upgraded = (spec = {}) => [providerOf('s3', { spec: { package: 'r.example.com/acme/s3:v2', ...spec } })];
  const ready = (reason) => [providerOf('s3', { status: { conditions: [condition('Ready', reason)] } })];
  const table = {
    'a settled package': [{}],
    'a pod that is down': [{ packages: ready('RuntimeUnavailable') }],
    'a held upgrade': [{ packages: upgraded() }, 'is held'],
    'a staged upgrade': [{ packages: upgraded({ revisionActivationPolicy: 'Manual' }) }, 'is staged'],
    'a moved tag that was rolled back': [{ packages: ready('RolledBack') }, 'holds Provider s3 back'],
    'a deletion': [{ packages: [providerOf('s3', { metadata: GOING })] }, 'deletion of Provider s3 waits'],
    'a deleted revision': [{ revisions: [revisionOf('s3', { metadata: GOING })] }, 's3-1 is being deleted'],
    'a revision without its package': [{ packages: [] }, 'has lost its package'],
    'a source twice in the Lock': [{ lock: lockOf(entryOf(first), entryOf(first)) }, 'twice'],
    'a stop': [{ stops: [{ scope: 'family', name: 'aws' }] }, 'family aws is stopped'],
  };
  for (const [name, [{ stops = [], ...observed }, words]] of Object.entries(table)) {
    it(`${words ? 'refuses' : 'allows'} ${name}`, () => {
      const found = obstacles(stateWith({ packages: [s3], revisions: [first], ...observed }), stops);
      expect(found.map((text) => text.includes(words))).to.eql(words ? [true] : []);
    });
  }

  it('warns of a dependency that only an alias meets, and of a package with nothing to run', () => {
    const lock = lockOf({
      ...entryOf(first),
      dependencies: [{ package: 'm.example.com/acme/config', constraints: '*' }],
    });
    const revisions = [revisionOf('meta', { metadata: { annotations: { [RUNTIME]: 'none' } } })];
    const [install, start] = warnings(stateWith({ lock, revisions }));
    expect(install).to.contain('will install m.example.com/acme/config');
    expect(start).to.contain('start a pod for meta');
  });
});

describe('release: patches', () => {
  const mrd = { apiVersion: 'a/v1', kind: 'ManagedResourceDefinition', metadata: { name: 'mrd', uid: 'mrd' } };
  const owners = {
    'a CRD in use': [[first, s3, SYSTEM], 's3', ['s3-1', 's3']],
    'one that only its label ties to a package': [[undefined, SYSTEM], 's3', ['s3']],
    'an orphan, which must have no owner that is gone': [[revisionOf('gone'), providerOf('gone'), SYSTEM], 'gone', []],
    'one whose MRD is on its way out': [[first, mrd, SYSTEM], 's3', ['s3-1', 's3']],
  };
  for (const [name, [references, label, expected]] of Object.entries(owners)) {
    it(`gives the owners of ${name}`, () => {
      const crd = crdOf('things.s3.io', ...references);
      const entries = { labels: { [OWNER_LABEL]: label, team: 'a' }, annotations: { [APPLIED]: 'x', note: 'b' } };
      const crds = [{ ...crd, metadata: { ...crd.metadata, ...entries } }, crdOf('certificates.other.io')];
      const [[{ patch }, ...rest]] = handbackPatchesForAll(stateWith({ packages: [s3], revisions: [first], crds }), []);
      expect(patch.metadata.ownerReferences.map((owner) => owner.name)).to.eql(expected);
      expect([patch.metadata.labels, patch.metadata.annotations, rest]).to.eql([
        { [OWNER_LABEL]: null },
        { [APPLIED]: null },
        [],
      ]);
    });
  }

  it("frees revisions before packages, and keeps others' finalizers and conditions", () => {
    const status = { conditions: [condition('Healthy'), condition('Ready')] };
    const annotations = stateAnnotations({ [RUNNING]: '{}' });
    const packages = [
      providerOf('s3', { metadata: { annotations, finalizers: ['a.io/b', PROTECTION_FINALIZER] }, status }),
    ];
    const revisions = [revisionOf('s3', { metadata: { ownerReferences: [referenceTo(SYSTEM)] } })];
    expect(
      handbackPatchesForAll(stateWith({ packages, revisions }), [])
        .flat()
        .map(({ patch }) => JSON.parse(JSON.stringify(patch))),
    ).to.eql([
      { metadata: { labels: {}, annotations: {}, ownerReferences: [referenceTo(s3, true)] } },
      { metadata: { annotations: { [RUNNING]: null, [KOPF_MARK]: null }, finalizers: ['a.io/b'] } },
      { status: { conditions: [condition('Healthy')], observedGeneration: null } },
    ]);
  });
});

describe('release: a runtime config that a dependency inherits', () => {
  const revisions = [revisionOf('s3', { metadata: { annotations: { [INHERITED_RUNTIME]: 'irsa' } } })];
  const stateOf = (spec) => stateWith({ packages: [s3], revisions, config: runtimeConfig('irsa', spec) });

  it('is written into its spec, before its revision loses the record', () => {
    const state = stateOf({ serviceAccountTemplate: { metadata: { name: 'aws' } } });
    const patches = handbackPatchesForAll(state, []).flat();
    expect(obstacles(state, [])).to.eql([]);
    expect(patches.map(({ object, patch }) => `${object.kind} ${patch.spec.runtimeConfigRef.name}`)).to.eql([
      'Provider irsa',
      'ProviderRevision irsa',
    ]);
  });

  it('stands in the way where it names what only one package can have', () => {
    const [obstacle] = obstacles(stateOf({ deploymentTemplate: { metadata: { name: 'one' } } }), []);
    expect(obstacle).to.contain('inherits DeploymentRuntimeConfig irsa');
  });
});
