// The central decisions, each as a table of what is observed and what must be decided.
import { expect } from 'chai';
import { referenceTo } from '../../../apis/kubernetes.ts';
import {
  ALLOW_UPGRADE,
  COMMITTED_UID,
  DIGEST,
  MIGRATE_STORAGE,
  RECORDED_META,
  XFAM_PAUSED,
} from '../../../apis/metadata.ts';
import { revisionOf, runtimeConfig } from '../../../test/support/runtime.ts';
import { crdOf, providerOf, stateWith } from '../../../test/support/state.ts';
import { OPTIONAL_KINDS } from './activation.ts';
import { decideCutover } from './cutover.ts';
import { decideFamilyGate } from './family.ts';
import { droppedDefinitions } from './objects.ts';
import { bindOverride, isOverridden, overrideAdvice, buildPendingRevision } from './release-check.ts';
import { decideRemoval } from './removal.ts';
import { decideReplicas } from './replicas.ts';

const BUCKETS = 'buckets.s3.acme.io';
const NOW = new Date('2026-01-01T12:00:00Z');
const ANCHOR = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'kube-system', uid: 'anchor' } };
const image = (name, tag) => `r.example.com/acme/${name}:${tag}`;

/** The committed revision of `name`, at v1. */
const running = (name, annotations = {}, metadata = {}) =>
  revisionOf(name, {
    metadata: {
      annotations: { [DIGEST]: `sha256:${name}1`, ...annotations },
      ownerReferences: [referenceTo(ANCHOR)],
      ...metadata,
    },
  });
const upgraded = (name, annotations = {}) =>
  providerOf(name, { metadata: { annotations }, spec: { package: image(name, 'v2') } });
const clusterOf = (objects, manager = 'xfam') =>
  stateWith({ ANCHOR, config: runtimeConfig('default'), ...objects }, { manager });
const contentOf = (crds = [BUCKETS], meta = {}) => ({
  digest: `sha256:${'2'.repeat(64)}`,
  meta: { kind: 'Provider', labels: {}, annotations: {}, dependencies: [], capabilities: [], ...meta },
  objects: crds.map((name) => ({
    kind: 'CustomResourceDefinition',
    name,
    crd: { name, group: 's3.acme.io', versions: [] },
  })),
});
const deleted = (object) => ({ ...object, metadata: { ...object.metadata, deletionTimestamp: NOW.toISOString() } });
const finding = (severity, code, more = {}) => ({ severity, code, crd: BUCKETS, message: `${code}.`, ...more });

describe('decideCutover', () => {
  const old = running('s3');
  const other = running('other');
  const resolved = { state: 'resolved', edges: [], skipped: [] };
  const passing = { findings: [], refusals: [], dependencies: resolved, rules: [], counts: new Map([[BUCKETS, 0]]) };
  const restoredAt = (creationTimestamp) => ({
    old: running('s3', { [COMMITTED_UID]: 'before' }, { creationTimestamp }),
  });
  const pruning = [finding('hold', 'FieldRemoved')];
  const dropsVersion = [finding('refused', 'StoredVersionDropped', { touched: { count: 1 } })];
  const risky = [finding('warning', 'SchemaChanged')];
  const needsConfig = { ...resolved, edges: [{ key: 'Provider/config', reference: image('config', 'v2') }] };

  const cases = [
    ['passes a harmless upgrade', {}, undefined],
    ['asks for the findings first', { facts: { findings: undefined, dependencies: undefined } }, 'needs findings'],
    ['asks for the dry runs of an upgrade', { facts: { refusals: undefined } }, 'needs refusals'],
    [
      'needs no dry run for a first install',
      { facts: { refusals: undefined }, objects: { old: [], crd: [] } },
      undefined,
    ],
    [
      'asks the solver nothing for a held release',
      { facts: { findings: pruning, dependencies: undefined } },
      'UpgradeHeld',
    ],
    ['refuses a package of another kind', { meta: { kind: 'Configuration' } }, 'PackageUnavailable'],
    ['refuses a release for a later Crossplane', { meta: { crossplaneConstraint: '>=v99' } }, 'IncompatibleCrossplane'],
    ['passes warnings', { facts: { findings: risky } }, undefined],
    ['obeys an override', { facts: { findings: pruning }, annotations: { [ALLOW_UPGRADE]: 'v2' } }, undefined],
    [
      'overrides no refusal',
      { facts: { findings: dropsVersion }, annotations: { [ALLOW_UPGRADE]: 'v2' } },
      'UpgradeHeld',
    ],
    [
      'passes a storage migration',
      { facts: { findings: dropsVersion }, annotations: { [MIGRATE_STORAGE]: 'true' } },
      undefined,
    ],
    ['holds for a refused Deployment', { facts: { refusals: ['No.'] } }, 'UpgradeHeld'],
    ['holds for a missing runtime config', { objects: { config: [] } }, 'RuntimeMisconfigured'],
    [
      'holds a risky upgrade just after a restore',
      { facts: { findings: risky }, objects: restoredAt('2026-01-01T11:55:00Z') },
      'UpgradeHeld',
    ],
    [
      'passes it once the restore is over',
      { facts: { findings: risky }, objects: restoredAt('2026-01-01T11:45:00Z') },
      undefined,
    ],
    ['waits for the solver', { facts: { dependencies: { state: 'unknown' } } }, 'Installing'],
    [
      'reports a conflict of versions',
      { facts: { dependencies: { state: 'conflict', message: '' } } },
      'DependencyConflict',
    ],
    ['waits for a dependency', { facts: { dependencies: needsConfig } }, 'WaitingForDependencies'],
    [
      'waits while the running revision is paused',
      { objects: { old: running('s3', { [XFAM_PAUSED]: 'true' }) } },
      'Paused',
    ],
    ['waits for an ActivationRule', { facts: { rules: ['No.'] } }, 'WaitingForActivationRule'],
    [
      "takes no other package's CRD",
      { objects: { other: [providerOf('other'), other], crd: crdOf(BUCKETS, other) } },
      'OwnershipConflict',
    ],
    ['waits for an empty terminating CRD', { objects: { crd: deleted(crdOf(BUCKETS, old)) } }, 'Installing'],
    [
      'starts nothing over a terminating CRD that cannot be counted',
      { objects: { crd: deleted(crdOf(BUCKETS, old)) }, facts: { counts: new Map([[BUCKETS, { unknown: '403' }]]) } },
      'CRDTerminating',
    ],
  ];
  for (const [title, { annotations, objects, meta, facts }, expected] of cases) {
    it(title, () => {
      const pkg = upgraded('s3', annotations);
      const state = clusterOf({ pkg, old, crd: crdOf(BUCKETS, old), ...objects });
      const pending = buildPendingRevision(pkg, contentOf([BUCKETS], meta), state);
      const verdict = decideCutover(pending, state, { ...passing, ...facts }, NOW);
      expect(verdict.needs ? `needs ${verdict.needs}` : verdict.problem?.reason).to.equal(expected);
    });
  }

  it('counts a CRD as dropped unless another package owns it or waits for it', () => {
    const waiting = revisionOf('other', { status: { objectRefs: [{ apiVersion: '', kind: '', name: BUCKETS }] } });
    const dropped = (objects) =>
      droppedDefinitions('Provider/s3', contentOf([]), clusterOf({ old, crd: crdOf(BUCKETS, old), ...objects })).length;
    expect([
      dropped({}),
      dropped({ other: [providerOf('other'), other], crd: crdOf(BUCKETS, old, other) }),
      dropped({ other: [providerOf('other'), waiting] }),
      dropped({ other: [upgraded('other'), waiting] }),
    ]).to.eql([1, 0, 0, 1]);
  });

  it('lets an override by tag cover only the first digest that it matched', () => {
    const withPatch = (pkg, digest) =>
      upgraded('s3', { ...pkg.metadata.annotations, ...bindOverride(pkg, digest)?.patch.metadata.annotations });
    const bound = withPatch(upgraded('s3', { [ALLOW_UPGRADE]: 'v2' }), 'sha256:a');
    const moved = withPatch(bound, 'sha256:b');
    expect([isOverridden(moved, 'sha256:a'), isOverridden(moved, 'sha256:b')]).to.eql([true, false]);
    expect(overrideAdvice(moved, 'sha256:b')).to.include(`${ALLOW_UPGRADE}=sha256:b`);
    const byDigest = upgraded('s3', { ...moved.metadata.annotations, [ALLOW_UPGRADE]: 'sha256:b' });
    expect([isOverridden(byDigest, 'sha256:a'), isOverridden(byDigest, 'sha256:b')]).to.eql([false, true]);
  });
});

describe('decideRemoval', () => {
  const old = running('s3');
  const successor = running('successor');
  const cases = [
    ['asks for the counts', 'Protect', undefined, {}, 'needs counts'],
    ['deletes an empty CRD', 'Protect', 0, {}, 'proceeds 1'],
    ['waits for an object', 'Protect', 1, {}, 'waits 1'],
    ['waits for a CRD that cannot be counted', 'Protect', { unknown: '403' }, {}, 'waits 1'],
    ['leaves the objects under Orphan', 'Orphan', 1, {}, 'proceeds 1'],
    ['destroys the objects under Delete', 'Delete', 1, {}, 'destroys 1'],
    [
      'leaves a CRD to another owner',
      'Delete',
      1,
      { successor: [providerOf('successor'), successor], crd: crdOf(BUCKETS, old, successor) },
      'proceeds 0',
    ],
    [
      'does not count on an owner that is being deleted',
      'Protect',
      1,
      { successor: [deleted(providerOf('successor')), successor], crd: crdOf(BUCKETS, old, successor) },
      'waits 1',
    ],
    ['waits while a revision is paused', 'Delete', 0, { old: running('s3', { [XFAM_PAUSED]: 'true' }) }, 'waits 0'],
  ];
  for (const [title, policy, count, objects, expected] of cases) {
    it(title, () => {
      const state = clusterOf({ pkg: deleted(providerOf('s3')), old, crd: crdOf(BUCKETS, old), ...objects });
      const counts = count === undefined ? undefined : new Map([[BUCKETS, count]]);
      const verdict = decideRemoval('Provider/s3', policy, state, { counts });
      expect(verdict.needs ? `needs ${verdict.needs}` : `${verdict.outcome} ${verdict.definitions.length}`).to.equal(
        expected,
      );
    });
  }
});

describe('decideFamilyGate', () => {
  const members = ['config', 's3', 'ec2'].map((name) => ({
    present: providerOf(name, { spec: { package: image(name, 'v1.0.0') } }),
    provider: providerOf(name, { spec: { package: image(name, 'v2.0.0') } }),
  }));
  const needing = (name, constraint) => {
    const dependencies = [{ kind: 'Provider', package: 'r.example.com/acme/config', constraint }];
    return running(name, { [RECORDED_META]: JSON.stringify({ dependencies, capabilities: [] }) });
  };
  const held = (...blocking) => ({ problem: { reason: 'UpgradeHeld', message: '' }, blocking });
  const cases = [
    ['passes if every member does', {}, [], undefined],
    [
      'holds all for one member, and offers the override',
      { s3: held(finding('hold', 'FieldRemoved')) },
      [],
      ['s3', /FieldRemoved.*allow-upgrade/],
    ],
    [
      'offers no override for a refusal',
      { s3: held(finding('refused', 'ScopeChanged')) },
      [],
      ['s3', /ScopeChanged\.$/],
    ],
    [
      'names every member that fails',
      { s3: held(finding('hold', 'A')), ec2: held(finding('hold', 'B')) },
      [],
      ['s3 ec2', /1 would be held too/],
    ],
    [
      "holds for an outside package's constraint",
      {},
      [providerOf('app'), needing('app', '<v2.0.0')],
      ['config', /app-1 needs it at <v2/],
    ],
    ["ignores a member's own constraint", {}, [needing('s3', '<v2.0.0')], undefined],
    ['ignores a constraint that is unmet already', {}, [providerOf('app'), needing('app', '<v1.0.0')], undefined],
  ];
  for (const [title, failing, others, expected] of cases) {
    it(title, () => {
      const state = clusterOf({ members: members.map(({ present }) => present), others });
      const verdicts = new Map(members.map((member) => [member, failing[member.provider.metadata.name] ?? {}]));
      const family = { metadata: { name: 'acme' }, spec: {} };
      const hold = decideFamilyGate(family, { version: 'v2.0.0', members, leaving: [] }, verdicts, state);
      expect(hold && [...hold.culprits.keys()].join(' ').replaceAll('Provider/', '')).to.equal(expected?.[0]);
      if (expected) expect(hold.message).to.match(expected[1]);
    });
  }
});

describe('decideReplicas', () => {
  const CONFIGS = 'providerconfigs.acme.io';
  const kinds = { 's3.acme.io': { buckets: 'Bucket' } };
  const revision = running('s3', { [OPTIONAL_KINDS]: JSON.stringify({ kinds, alwaysRuns: false }) });
  const policy = (...activate) => ({
    kind: 'ManagedResourceActivationPolicy',
    metadata: { name: 'p' },
    spec: { activate },
  });
  const stop = { kind: 'ConfigMap', metadata: { name: 'xfam-stops' }, data: { 'package.s3': '' } };
  const twice = runtimeConfig('default', { deploymentTemplate: { spec: { replicas: 2 } } });
  const cases = [
    ['one pod for a kind that is about to be installed', { policy: policy(BUCKETS) }, 0, { replicas: 1 }],
    ['one pod by default', {}, 0, { replicas: 1 }],
    ['as many as the runtime config asks for', { config: twice }, 0, { replicas: 2 }],
    ['none after a stop', { stop }, 0, { replicas: 0, reason: 'stopped' }],
    ['none with no active kind', { policy: policy('none') }, 0, { replicas: 0, reason: 'idle' }],
    [
      'one for an inactive CRD that still exists',
      { policy: policy('none'), crd: crdOf(BUCKETS, revision) },
      0,
      { replicas: 1 },
    ],
    [
      'none with no ProviderConfig',
      { policy: policy('none'), crd: crdOf(CONFIGS, revision) },
      0,
      { replicas: 0, reason: 'idle' },
    ],
    [
      'one for a ProviderConfig',
      { policy: policy('none'), crd: crdOf(CONFIGS, revision) },
      1,
      { replicas: 1, isKeptByConfigs: true },
    ],
  ];
  for (const [title, objects, configs, expected] of cases) {
    it(`runs ${title}`, () => {
      const state = clusterOf({ pkg: providerOf('s3'), revision, ...objects });
      expect(decideReplicas(revision, state, { counts: new Map([[CONFIGS, configs]]) })).to.eql(expected);
    });
  }
});
