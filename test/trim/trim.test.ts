// One cluster, trimmed step by step. The manager has the chart's rights alone.
import { join } from 'node:path';
import { expect } from 'chai';
import { ACTIVATION_POLICIES } from '../../apis/activation-policy.ts';
import { CRDS, DEPLOYMENTS } from '../../apis/builtin.ts';
import { conditionOf, isConditionTrue } from '../../apis/conditions.ts';
import { FAMILIES } from '../../apis/family.ts';
import { apiVersionOf, type KubeObject, namesOf } from '../../apis/kubernetes.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { resourceOfObject } from '../../pkg/cluster/kinds.ts';
import { failed, succeeded } from '../migrate/fixture.ts';
import { ChartRelease } from '../support/chart.ts';
import { crd, type Packages, packagesIn, resourceNamed } from '../support/packages.ts';
import { startTestSandbox, type TestSandbox, until } from '../support/sandbox.ts';
import { delayAdmission } from './admission.ts';

const SAFE_START = { capabilities: ['safe-start'] };
const [BUCKETS, TWINS, LOCKS, NOTES] = [
  'buckets.s3.acme.io',
  'buckets.s3.m.acme.io',
  'locks.s3.acme.io',
  'notes.s3.acme.io',
];
const [KEYS, QUEUES, RELICS] = ['keys.kms.acme.io', 'queues.sqs.acme.io', 'relics.old.acme.io'];
const ALL = [BUCKETS, TWINS, KEYS, LOCKS, NOTES, 'providerconfigs.acme.io', QUEUES, RELICS];

const keyRef = {
  type: 'object',
  description: 'Reference to a Key in kms to populate keyId.',
  properties: { name: { type: 'string' } },
};
const within = (field: string, schema: object) => ({ type: 'object', properties: { [field]: schema } });

function composition(name: string, apiVersion: string, kind: string) {
  const step = {
    step: 'render',
    functionRef: { name: 'function-pt' },
    input: { resources: [{ base: { apiVersion, kind } }] },
  };
  return {
    apiVersion: 'apiextensions.crossplane.io/v1',
    kind: 'Composition',
    metadata: { name },
    spec: { pipeline: [step] },
  };
}

describe('xfam trim', function () {
  this.timeout(300_000);
  let box: TestSandbox;
  let release: ChartRelease;
  let packages: Packages;
  let intact: () => Promise<void>;

  const trim = async (...args: string[]) => succeeded(await box.cli(['trim', '--yes', ...args])).stdout;
  const crdsOf = async (org = 'acme') =>
    namesOf(await box.kube.metadata(CRDS).list()).filter((name) => name.endsWith(`.${org}.io`));
  const policies = async () =>
    Object.fromEntries(
      (await box.kube.objects(ACTIVATION_POLICIES).list()).map((it) => [it.metadata.name, it.spec.activate]),
    );
  const compose = (object: ReturnType<typeof composition>) =>
    until('Compositions to be served', () => box.kube.objects(resourceOfObject(object)).create(object));
  async function deploymentOf(name: string) {
    const { metadata } = await packages.healthy(name);
    return box.kube.objects(DEPLOYMENTS).get(metadata.name, { namespace: box.namespace });
  }

  before(async () => {
    box = await startTestSandbox({ controllers: true });
    release = new ChartRelease(box);
    await release.install('provider.defaultActivations={*}');
    packages = packagesIn(box);
    const bucket = crd(BUCKETS, { schema: within('spec', within('forProvider', within('keyRef', keyRef))) });
    const s3 = [bucket, crd(TWINS, { scope: 'Namespaced' }), LOCKS, NOTES, 'providerconfigs.acme.io'];
    await until('the default policy', async () => (await policies())['default']);
    for (const [name, objects] of Object.entries({ s3, kms: [KEYS], sqs: [QUEUES], old: [RELICS] })) {
      await packages.publish(name, 'v1.0.0', objects, { spec: name === 'old' ? {} : SAFE_START });
      await packages.install(name, 'v1.0.0');
    }
    await box.kube.objects(CRDS).create(crd('compositions.apiextensions.crossplane.io'));
    await compose(composition('vault', 's3.acme.io/v1', 'Lock'));
    for (const name of ['s3', 'kms', 'sqs', 'old']) await packages.healthy(name);
    intact = await packages.keep(BUCKETS, 'v1', { spec: { forProvider: { keyRef: { name: 'main' } } } });
  });
  after(() => box.stop());

  it('says what stays and why, and prints the policies, without a write', async () => {
    const stdin = 'apiVersion: s3.m.acme.io/v1\nkind: Bucket\nmetadata: {name: logs}\n';
    const show = async () => {
      const [json, yaml, unconfirmed, bad] = await Promise.all([
        box.cli(['trim', '--dry-run', '-o', 'json', '-f', '-', '--keep', 'queus.*'], { stdin }),
        trim('--dry-run', '-o', 'yaml'),
        box.cli(['trim', '-o', 'yaml']),
        box.cli(['trim', '--keep', 'a b']),
      ]);
      const { kept, crds, pods, untrimmed, notes } = JSON.parse(succeeded(json).stdout);
      expect(kept.map(({ kind }: { kind: string }) => kind)).to.have.members([BUCKETS, TWINS, KEYS, LOCKS]);
      expect(kept).to.deep.include.members([
        { kind: BUCKETS, reasons: ['1 object'] },
        { kind: KEYS, reasons: ['keyRef of Bucket precious'] },
        { kind: LOCKS, reasons: ['Composition vault'] },
      ]);
      expect([crds.removed, pods]).to.eql([[NOTES, QUEUES], { before: 4, after: 3 }]);
      expect(untrimmed).to.eql([{ name: 'old', reason: 'its package lacks the capability safe-start' }]);
      expect(notes.join()).to.include('queus.* matches no kind');
      expect(yaml).to.match(/name: xfam-trim[^]*name: default/);
      expect(succeeded(unconfirmed).stdout).to.include('name: xfam-trim');
      expect(unconfirmed.stderr).to.include('Nothing was changed');
      expect(bad.stderr).to.include('--keep takes the name of a CRD');
    };
    expect(await box.writesDuring(0, show, 'cli')).to.eql([]);
  });

  it('removes no kind on the strength of a Composition that it cannot read, without consent', async () => {
    const opaque = {
      ...composition('opaque', '', ''),
      spec: { pipeline: [{ step: 'custom', functionRef: { name: 'ours' } }] },
    };
    const compositions = box.kube.objects(resourceOfObject(opaque));
    await compositions.create(opaque);
    const results = await Promise.all([box.cli(['trim', '--yes']), box.cli(['trim', '-o', 'yaml'])]);
    for (const result of results) failed(result, 'opaque, step custom', '--accept unread-compositions');
    expect(await trim('--dry-run', '-o', 'yaml', '--accept', 'unread-compositions')).to.include('name: xfam-trim');
    expect(await policies()).to.eql({ default: ['*'] });
    await compositions.delete('opaque');
  });

  it('removes the empty CRDs, and keeps an object whose creation was under way', async () => {
    const notes = box.kube.objects(resourceNamed(NOTES));
    const note = (name: string) => ({ apiVersion: 's3.acme.io/v1', kind: 'Note', metadata: { name } });
    const before = await deploymentOf('s3');
    // The create starts after the manager has found the kind empty, and is stored after the CRD has been closed.
    const race: { late?: Promise<KubeObject>; isAdmitting?: true; isArmed?: true; refusal?: string } = {};
    const rules = [
      { operations: ['CREATE'], apiGroups: ['s3.acme.io'], resources: ['notes'] },
      { operations: ['DELETE'], apiGroups: [CRDS.group], resources: [CRDS.plural] },
    ];
    const stop = await delayAdmission(box, rules, async ({ name }) => {
      if (name === 'probe') race.isArmed = true;
      if (name === NOTES) {
        race.late ??= notes.create(note('late'));
        await until('the create to be in admission', () => race.isAdmitting);
      }
      if (name !== 'late') return;
      race.isAdmitting = true;
      race.refusal = await until('the CRD to be closed', () =>
        notes.create(note('probe'), { dryRun: true }).then(() => '', String),
      );
    });
    await until('the webhook to be called', () =>
      notes.create(note('probe'), { dryRun: true }).then(() => race.isArmed),
    );
    const said = await trim().finally(stop);

    expect(said).to.include('Removed 2 CRDs').and.include(`gained an object meanwhile, and stay: ${NOTES}`);
    expect(race.refusal).to.include(`xfam trim --no-remove --keep ${NOTES}`);
    expect((await notes.get('late'))?.metadata.uid)
      .to.be.a('string')
      .and.equal((await race.late)?.metadata.uid);
    await until('the kind to take objects again', () => notes.create(note('later')));
    expect(await crdsOf()).to.have.members(ALL.filter((name) => name !== TWINS && name !== QUEUES));
    expect((await deploymentOf('s3'))?.metadata.generation, 'one restart').to.equal(
      (before?.metadata.generation ?? 0) + 1,
    );
    expect(await trim()).to.include('There is nothing to change');
    await intact();
  });

  it('runs no pod for a provider without an active kind', async () => {
    await until('sqs to have no pod', async () => (await deploymentOf('sqs'))?.spec?.replicas === 0);
    expect(conditionOf(await packages.healthy('sqs'), 'RuntimeActive')).to.include({ status: 'False' });
    expect((await box.kubectl(['get', 'provider.pkg', 'sqs'])).stdout).to.match(/ Available +AwaitingActivation /);
    expect((await box.cli(['status'])).stdout).to.include('3 healthy, 1 idle');
  });

  it('explains a missing kind, with the command that brings it back', async () => {
    const jobs = composition('jobs', 'sqs.acme.io/v1', 'Queue');
    const command = `xfam trim --no-remove --keep ${QUEUES}`;
    const plan = await box.cli(['plan', '-f', '-', '-o', 'json'], { stdin: JSON.stringify(jobs) });
    expect(JSON.parse(plan.stdout).harmful).to.equal(true);
    await compose(jobs);
    const reports = await Promise.all(['status', 'doctor'].map((verb) => box.cli([verb, '-o', 'json'])));
    for (const { stdout } of [plan, ...reports])
      expect(stdout).to.include(`Composition jobs needs ${QUEUES}`).and.include(command);

    await trim(...command.split(' ').slice(2));
    succeeded(await box.kubectl(['wait', '--for=condition=Established', 'mrap/xfam-trim', '--timeout=60s']));
    await until('sqs to have a pod', async () => (await deploymentOf('sqs'))?.spec?.replicas === 1);
    await until('sqs to be active', async () =>
      isConditionTrue(await box.kube.objects(PROVIDERS).get('sqs'), 'RuntimeActive'),
    );
    expect((await box.cli(['status'])).stdout).to.not.include('not active');
  });

  it('remembers --keep until --forget', async () => {
    const removed = async (...args: string[]) =>
      JSON.parse(await trim('--dry-run', '-o', 'json', ...args)).crds.removed;
    expect(await trim('--keep', '*.s3.m.acme.io', '-o', 'yaml')).to.match(/^apiVersion/);
    expect(await crdsOf(), 'the output format decides nothing').to.include(TWINS);
    expect(await removed()).to.eql([]);
    expect(await removed('--forget', '*.s3.m.acme.io')).to.eql([TWINS]);
  });

  it('reports a pattern that matches nothing', async () => {
    const client = box.kube.objects(ACTIVATION_POLICIES);
    await client.patch('default', { spec: { activate: ['Queue.sqs.acme.io'] } });
    expect((await box.cli(['status'])).stdout).to.match(/no kind matches\s+Queue\.sqs\.acme\.io/);
    await until(
      'the condition',
      async () => conditionOf(await client.get('default'), 'Established')?.reason === 'NoMatchingKind',
    );
    await client.patch('default', { spec: { activate: ['providerconfigs.*'] } });
  });

  it('restarts a pod only after its create in flight has ended', async () => {
    const annotate = (key: string) =>
      box.kube.objects(resourceNamed(BUCKETS)).patch('precious', {
        metadata: { annotations: { [`crossplane.io/external-create-${key}`]: new Date().toISOString() } },
      });
    const { name, generation = 0 } = (await deploymentOf('s3'))?.metadata ?? { name: '' };
    const liveGeneration = async () =>
      (await box.kube.objects(DEPLOYMENTS).get(name, { namespace: box.namespace }))?.metadata.generation;
    await box.kube.objects(resourceOfObject(composition('jobs', '', ''))).delete('jobs');
    await annotate('pending');
    await trim('--forget', '*');
    await until('the wait', async () =>
      conditionOf(await box.kube.objects(PROVIDERS).get('s3'), 'Ready')?.message?.includes('1 create in flight'),
    );
    expect(await liveGeneration()).to.equal(generation);
    await annotate('succeeded');
    await until('the restart', async () => (await liveGeneration()) === generation + 1);
  });

  it('undoes it all, and ends only when the kinds work', async () => {
    await until('sqs to have no pod', async () => (await deploymentOf('sqs'))?.spec?.replicas === 0);
    await trim('--undo');
    const deployments = await box.kube.objects(DEPLOYMENTS).list({ namespace: box.namespace });
    expect(deployments.find(({ metadata }) => metadata.name.startsWith('sqs-'))?.status?.availableReplicas).to.equal(1);
    expect(await crdsOf()).to.have.members(ALL);
    expect(await policies()).to.eql({ default: ['*'] });
    await intact();
  });

  it('migrates from a monolith straight to the used kinds, and back', async () => {
    const big = packagesIn(box, 'big');
    const [used, unused, twin] = ['disks.ec2.big.io', 'hosts.ec2.big.io', 'disks.ec2.m.big.io'];
    await big.publish('big', 'v1.0.0', [used, unused, 'things.iot.big.io']);
    await big.publish('big-ec2', 'v2.0.0', [used, unused, twin], { spec: SAFE_START });
    await big.install('big', 'v1.0.0');
    await big.healthy('big');
    const kept = await big.keep(used);
    const migrate = async (...args: string[]) =>
      succeeded(await box.cli(['migrate', 'big', '--yes', '--backup-dir', join(box.dir, 'backups'), ...args])).stdout;

    const to = ['--to', big.reference('big-{service}', 'v2.0.0'), '--accept', 'service-accounts'];
    const { crds } = JSON.parse(await migrate(...to, '--trim', '--finalize', '-o', 'json'));
    expect(crds).to.deep.include({ kept: 1, added: [], dropped: [unused, 'things.iot.big.io'] });
    expect(await crdsOf('big')).to.eql([used]);
    expect(await crdsOf(), "other providers' kinds").to.have.members(ALL);
    expect(box.audited('system:serviceaccount:crossplane-system:xfam').map(({ name }) => name))
      .to.include(used)
      .and.not.include(twin);

    await migrate('--rollback');
    expect(await crdsOf('big')).to.eql([used, unused, 'things.iot.big.io']);
    expect(await policies()).to.eql({ default: ['*'] });
    await kept();
  });

  it('installs only the kinds that a ProviderFamily lists, in spite of a catch-all', async () => {
    const lean = packagesIn(box, 'lean');
    const options = { family: lean.family, needs: { [lean.family]: '>=v1.0.0' }, spec: SAFE_START };
    await lean.publish(lean.family, 'v1.0.0', ['providerconfigs.lean.io'], { family: lean.family });
    await lean.publish('lean-rds', 'v1.0.0', ['clusters.rds.lean.io', 'snapshots.rds.lean.io'], options);
    const spec = {
      package: lean.source('lean-{service}'),
      version: 'v1.0.0',
      services: ['rds'],
      kinds: ['clusters.*'],
    };
    const stdin = JSON.stringify({
      apiVersion: apiVersionOf(FAMILIES),
      kind: FAMILIES.kind,
      metadata: { name: 'lean' },
      spec,
    });
    const planned = JSON.parse((await box.cli(['plan', '-f', '-', '-o', 'json'], { stdin })).stdout).crds;
    succeeded(await box.cli(['apply', '-f', '-', '--yes'], { stdin }));
    expect(await crdsOf('lean')).to.eql(['clusters.rds.lean.io', 'providerconfigs.lean.io']);
    expect(planned.map(({ name }: { name: string }) => name)).to.have.members(await crdsOf('lean'));
  });

  it("needs no right beyond the chart's", () => {
    expect(release.forbidden('(acme|big|lean)')).to.eql([]);
  });
});
