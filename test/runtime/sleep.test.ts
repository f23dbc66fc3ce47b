// Providers that sleep while their kinds are empty, with the built manager.
import { setTimeout } from 'node:timers/promises';
import { expect } from 'chai';
import { CRDS, DEPLOYMENTS } from '../../apis/builtin.ts';
import { conditionOf, isConditionTrue } from '../../apis/conditions.ts';
import { ASLEEP, REVISION_LABEL, SLEEP_AFTER, XFAM_PAUSED } from '../../apis/metadata.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../apis/runtime-config.ts';
import { crd, packagesIn, resourceNamed } from '../support/packages.ts';
import { podTemplate } from '../support/runtime.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';
import { WEBHOOK } from '../support/schemas.ts';

describe('sleep', () => {
  const [THINGS, NOTES] = ['things.s3.nap.io', 'notes.s3.nap.io'];
  let box: TestSandbox;
  let manager;
  let p;
  let revision;
  const provider = (name = 's3') => box.kube.objects(PROVIDERS).get(name);
  const annotate = (name, annotations) => box.kube.objects(PROVIDERS).patch(name, { metadata: { annotations } });
  const replicas = async ({ metadata } = revision) =>
    (await box.kube.objects(DEPLOYMENTS).get(metadata.name, { namespace: box.namespace }))?.spec?.replicas;
  const untilReplicas = (wanted) => until(`${wanted} replicas`, async () => (await replicas()) === wanted);
  const notes = () => box.kube.objects({ ...resourceNamed(NOTES), namespaced: true });
  const createNote = (name) =>
    notes().create({ apiVersion: 's3.nap.io/v1', kind: 'Note', metadata: { name, namespace: 'default' } });
  const deleteNote = (name) => notes().delete(name, { namespace: 'default' });
  const printed = async (...args) => (await box.cli(args)).stdout.replace(/\s+/g, ' ');

  before(async () => {
    box = await startTestSandbox();
    manager = await box.startManager();
    p = packagesIn(box, 'nap');
    for (const tag of ['v1.0.0', 'v2.0.0']) await p.publish('s3', tag, [THINGS, crd(NOTES, { scope: 'Namespaced' })]);
    await p.install('s3', 'v1.0.0');
    revision = await p.healthy('s3');
  });
  after(() => box.stop());

  it('frees the memory that is measured, else that which is requested, and is never guessed', async () => {
    expect(await printed('status')).to.include('Empty, and could sleep: s3.');
    const resources = { requests: { memory: '256Mi' } };
    const spec = podTemplate({ containers: [{ name: 'package-runtime', resources }] });
    await box.kube.objects(RUNTIME_CONFIGS).patch('default', { spec });
    expect(await printed('status')).to.include('s3, which would free 256 MiB as requested.');

    // A CRD stands in for metrics-server.
    const metrics = crd('pods.metrics.k8s.io', { versions: ['v1beta1'], scope: 'Namespaced' });
    metrics.metadata.annotations = { 'api-approved.kubernetes.io': 'unapproved' };
    metrics.spec.names.kind = 'PodMetrics';
    await box.kube.objects(CRDS).create(metrics);
    const usage = {
      apiVersion: 'metrics.k8s.io/v1beta1',
      kind: 'PodMetrics',
      metadata: { name: 's3', namespace: box.namespace, labels: { [REVISION_LABEL]: revision.metadata.name } },
      containers: [{ usage: { memory: '236544Ki' } }],
    };
    const resource = { ...resourceNamed('pods.metrics.k8s.io', 'v1beta1'), kind: 'PodMetrics', namespaced: true };
    await until('the kind', () => box.kube.objects(resource).create(usage));
    expect(await printed('status')).to.include('s3, which would free 231 MiB as measured.');
    await box.kube.objects(resource).delete('s3', { namespace: box.namespace });
  });

  it('begins only when the last object has gone', async () => {
    await Promise.all(['a', 'b'].map(createNote));
    await annotate('s3', { [SLEEP_AFTER]: '1s' });
    await deleteNote('a');
    await setTimeout(3000);
    expect(await replicas()).to.equal(1);

    await deleteNote('b');
    await untilReplicas(0);
    await until('the status', async () => conditionOf(await provider(), 'RuntimeActive')?.reason === 'Asleep');
    expect([isConditionTrue(await provider(), 'Ready'), isConditionTrue(await provider(), 'Healthy')]).to.eql([
      true,
      true,
    ]);
    expect(await printed('status')).to.include('Asleep, with no pod: s3, which frees 256 MiB as requested.');
  });

  it('lasts through an upgrade, and ends at the first object even while the revision is paused', async () => {
    await p.change('s3', 'v2.0.0');
    revision = await p.healthy('s3', 'v2.0.0');
    expect(await replicas()).to.equal(0);

    const pause = (value) =>
      box.kube
        .objects(PROVIDER_REVISIONS)
        .patch(revision.metadata.name, { metadata: { annotations: { [XFAM_PAUSED]: value } } });
    await pause('true');
    await createNote('a');
    await untilReplicas(1);
    await pause(null);
    await deleteNote('a');
    await untilReplicas(0);
  });

  it('ends at the first object even if the runtime config has become unusable', async () => {
    await p.change('s3', undefined, { runtimeConfigRef: { name: 'absent' } });
    await until('the complaint', async () => conditionOf(await provider(), 'Ready')?.message.includes('absent'));
    await createNote('a');
    await untilReplicas(1);
    await p.change('s3', undefined, { runtimeConfigRef: { name: 'default' } });
    await deleteNote('a');
    await untilReplicas(0);
  });

  it('is reported by doctor while the manager is down, and ends when the manager starts', async () => {
    await manager.kill('SIGTERM');
    await createNote('a');
    expect(await printed('doctor', '--offline'))
      .to.include('AsleepWithObjects')
      .and.include(NOTES);
    manager = await box.startManager({ name: 'second' });
    await untilReplicas(1);
    await deleteNote('a');
    await untilReplicas(0);
  });

  it('never begins for a provider with a conversion webhook, and status names the kind', async () => {
    const converted = crd('things.hook.nap.io', { versions: ['v2', 'v1'], conversion: WEBHOOK.conversion });
    await p.publish('hook', 'v1.0.0', [converted]);
    await p.install('hook', 'v1.0.0');
    const running = await p.healthy('hook');
    await annotate('hook', { [SLEEP_AFTER]: '1ms' });
    expect(await printed('status')).to.include(
      'hook cannot sleep, as its pod serves a webhook for things.hook.nap.io.',
    );
    expect(await replicas(running)).to.equal(1);
  });

  it('ends when the packages are handed back', async () => {
    await manager.kill('SIGTERM');
    const { code, stderr } = await box.cli(['release', '--yes']);
    expect([code, await replicas()], stderr).to.eql([0, 1]);
    expect((await provider()).metadata.annotations).to.not.have.property(ASLEEP);
  });
});
