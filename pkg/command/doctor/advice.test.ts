// Reads all that `status` and `doctor` advise in states where the usual step would do harm.
import { expect } from 'chai';
import { FAMILY_LABEL, MEMBER_LABEL, PACKAGE_LABEL } from '../../../apis/metadata.ts';
import { family } from '../../../test/plan/manifests.ts';
import { FAMILY, SERVICES } from '../../../test/support/model-packages.ts';
import { ModelWorld } from '../../../test/support/model-world.ts';
import { revisionOf } from '../../../test/support/runtime.ts';
import { crdOf, providerOf, stateWith } from '../../../test/support/state.ts';
import { buildReport } from '../../model/report/report.ts';
import { automaticPackage } from '../../model/solver/installations.ts';
import { renderStatus } from '../status/render.ts';
import { deferToMigrations } from './migrations.ts';
import { overheadFindings } from './overhead.ts';
import { uncontrolledCrdFindings } from './ownership.ts';

const [BUCKETS, THINGS] = ['buckets.s3.io', 'things.iot.io'];
const UNSAFE = /\b(activate|delete|remove|split)\b|to Active/i;
const ready = (reason, message?) => ({
  conditions: [{ type: 'Ready', status: 'False', reason, message, lastTransitionTime: '' }],
});
const staged = (name) => providerOf(name, { status: ready('Staged', 'Set its desiredState to Active.') });
const service = (spec = {}) =>
  revisionOf('s3', { metadata: { labels: { [FAMILY_LABEL]: 'aws', [PACKAGE_LABEL]: 's3' } }, spec });

function adviceOn(objects, given = {}, budget = 500) {
  const state = stateWith({ objects });
  const usage = new Map([BUCKETS, THINGS].map((name) => [name, 0]));
  const evidence = { usage, migrations: [], compositions: { mentions: [], unread: [] }, ...given };
  const findings = [
    ...uncontrolledCrdFindings(state, new Set(), evidence.usage),
    ...overheadFindings(state, evidence, budget),
  ];
  const remedies = deferToMigrations(findings, evidence.migrations).map(({ remedy }) => remedy);
  return [renderStatus(buildReport(state, { ...evidence, budget }), 1000), ...remedies].join('\n');
}

describe('advice', () => {
  const [s3, old] = [service(), revisionOf('aws', { spec: { desiredState: 'Inactive' } })];
  const retired = [staged('aws'), old, providerOf('s3'), s3, crdOf(BUCKETS, s3, old), crdOf(THINGS, undefined, old)];
  const migrations = [
    {
      mode: 'direct',
      monolith: { provider: providerOf('aws') },
      members: [{ provider: providerOf('s3') }],
      dependents: [],
    },
  ];

  it('leads on through a migration', () => {
    const [running, waiting] = [revisionOf('aws'), service({ desiredState: '' })];
    const staging = [providerOf('aws'), running, staged('s3'), waiting, crdOf(BUCKETS, running, waiting)];
    const between = [staged('aws'), old, staged('s3'), waiting, crdOf(BUCKETS, undefined, old, waiting)];
    for (const objects of [staging, between, retired]) {
      expect(adviceOn(objects, { migrations }, 1))
        .to.include('go on with xfam migrate aws')
        .and.not.match(UNSAFE);
    }
  });

  it('does not ask to move the members of a family that is in mid-rollout', async () => {
    const world = new ModelWorld();
    const moveTo = async (version) => {
      for (const name of [FAMILY, ...SERVICES]) await world.play({ type: 'apply', name, version });
      await world.settle();
    };
    await moveTo('1');
    for (const name of SERVICES) await world.play({ type: 'store', crd: `${name}s.x.io` });
    await moveTo('2');
    const evidence = { usage: new Map(), migrations: [], compositions: { mentions: [], unread: [] } };
    expect(buildReport(world.state).families[0].versions).to.have.keys('v1.0.0', 'v2.0.0');
    expect(overheadFindings(world.state, evidence, 500).map(({ code }) => code)).not.to.include('VersionSkew');
  });

  it('leaves a retired monolith inactive, with no record of a migration too', () => {
    const usage = new Map([BUCKETS, THINGS].map((name) => [name, 1]));
    expect(adviceOn(retired, { usage })).to.include('Leave it inactive').and.not.match(UNSAFE);
  });

  it('leads to a successor for the objects that a deleted monolith still has', () => {
    const deleted = providerOf('aws', { status: ready('DeletionWaiting', 'Delete those objects.') });
    const advice = adviceOn([deleted, ...retired.slice(1)], { usage: new Map([[THINGS, 1]]) });
    expect(advice).to.include('Install a package that provides the remaining CRDs').and.not.match(UNSAFE);
  });

  it('says how to keep the members of a family that is being deleted', () => {
    const going = { ...family('aws', { services: ['s3'] }), metadata: { name: 'aws', deletionTimestamp: 'now' } };
    const member = providerOf('s3', {
      metadata: { labels: { [MEMBER_LABEL]: 'aws' } },
      status: ready('DeletionWaiting', 'Delete those objects.'),
    });
    const advice = adviceOn([going, member, s3, crdOf(BUCKETS, s3)]);
    expect(advice).to.include('on-delete=Orphan');
    expect(advice.replaceAll('on-delete', '')).not.to.match(UNSAFE);
  });

  const dependency = automaticPackage({ kind: 'Provider', name: 's3', reference: s3.spec.image, pullSecrets: [] });
  const cases = [
    ['nothing uses', {}, true],
    ['only a Composition uses', { compositions: { mentions: [{ group: 's3.io', by: 'Composition a' }], unread: [] } }],
    ['an unread Composition may use', { compositions: { mentions: [], unread: ['Composition a'] } }],
    ['has objects that cannot be listed', { usage: new Map([[BUCKETS, { unknown: 'forbidden' }]]) }],
  ];
  for (const [name, evidence, mayGo = false] of cases) {
    it(`${mayGo ? 'offers' : 'does not offer'} to remove a service that ${name}`, () => {
      const advice = adviceOn([dependency, s3, crdOf(BUCKETS, s3)], evidence);
      expect(UNSAFE.test(advice), advice).to.equal(mayGo);
    });
  }
});
