// A ProviderFamily under what GitOps tools, backups and kubectl do to it and to its members.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'chai';
import { CRDS, DEPLOYMENTS } from '../../apis/builtin.ts';
import { conditionOf } from '../../apis/conditions.ts';
import { FAMILIES } from '../../apis/family.ts';
import { MEMBER_LABEL } from '../../apis/metadata.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { crd, packagesIn, resourceNamed } from '../support/packages.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';
import { family, provider, schemaWith, stream } from './manifests.ts';

describe('a ProviderFamily that is replaced, restored or adopted', () => {
  let box: TestSandbox;
  let manager;
  before(async () => {
    box = await startTestSandbox({ controllers: true });
    manager = await box.startManager();
  });
  after(() => box.stop());

  const families = () => box.kube.objects(FAMILIES);
  const providers = () => box.kube.objects(PROVIDERS);
  const members = (org) => providers().list({ labelSelector: `${MEMBER_LABEL}=${org}` });
  const images = async (org) => (await members(org)).map(({ spec }) => spec.package.replace(/.*\//, '')).sort();
  const manifest = (org, spec = {}) =>
    family(org, { package: `${box.registry}/${org}/{service}`, version: '^v1', services: ['s3'], ...spec });
  const reaches = (org, reason, words = '') =>
    until(`${org} to report ${reason}`, async () => {
      const live = await families().get(org);
      const ready = conditionOf(live, 'Ready');
      const isCurrent = ready?.observedGeneration === live?.metadata.generation && live?.metadata.finalizers;
      if (!isCurrent || ready?.reason !== reason || !(ready.message ?? '').includes(words))
        throw new Error(JSON.stringify(ready));
      return live;
    });

  /** Takes the family away while xfam is down, and brings it back with a new UID and no status. */
  async function restore(org, meanwhile) {
    await manager.kill();
    const { finalizers } = (await families().get(org)).metadata;
    const { metadata, spec } = await families().patch(org, { metadata: { finalizers: null } });
    await families().delete(org);
    await meanwhile();
    await families().create({
      ...family(org, spec),
      metadata: { name: org, annotations: metadata.annotations, finalizers },
    });
    manager = await box.startManager();
  }

  it('keeps its hold in a restore that has not brought the objects back yet', async () => {
    const p = packagesIn(box, 'held');
    await p.publish('s3', 'v1.0.0', [crd('dbs.held.io', { schema: schemaWith('size') })]);
    await p.publish('s3', 'v2.0.0', [crd('dbs.held.io', { schema: schemaWith('tier') })]);
    await families().create(manifest('held'));
    await reaches('held', 'Available');
    await p.keep('dbs.held.io', 'v1', { spec: { size: 'L' } });
    await families().patch('held', { spec: { version: '^v2' } });
    await reaches('held', 'UpgradeHeld');

    await restore('held', () => box.kube.objects(resourceNamed('dbs.held.io')).delete('precious'));
    await reaches('held', 'UpgradeHeld', 'backed up');
    expect(await images('held')).to.deep.equal(['s3:v1.0.0']);
    await families().patch('held', { metadata: { annotations: { 'state.xfam.dev/held': null } } });
    await p.healthy('held-s3', 'v2.0.0');
  });

  it('deletes no member that was on its way out before a restore', async () => {
    const p = packagesIn(box, 'out');
    await p.publishFamily('v1.0.0', 's3', 'ec2');
    await families().create(manifest('out', { services: ['s3', 'ec2'] }));
    await reaches('out', 'Available');
    await p.keep('things.ec2.out.io');
    await families().patch('out', { spec: { services: ['s3'] } });
    await reaches('out', 'DeletionWaiting');

    await restore('out', () => box.kube.objects(resourceNamed('things.ec2.out.io')).delete('precious'));
    await reaches('out', 'Available');
    expect((await providers().get('out-ec2'))?.metadata).to.not.have.any.keys('deletionTimestamp', 'labels');
  });

  it('keeps its version when it is replaced, and its members when its CRD is deleted', async () => {
    const p = packagesIn(box, 'same');
    await p.publishFamily('v1.0.0', 's3');
    await families().create(manifest('same'));
    await reaches('same', 'Available');
    await p.publishFamily('v1.9.0', 's3');
    const identify = async () => (await members('same')).map(({ metadata, spec }) => [metadata.uid, spec.package]);
    const before = await identify();

    const replaced = await box.kubectl(['replace', '-f', '-'], { stdin: JSON.stringify(manifest('same')) });
    expect(replaced.code, replaced.stderr).to.equal(0);
    await reaches('same', 'Available');
    expect(await identify()).to.deep.equal(before);

    const definition = () => box.kube.metadata(CRDS).get('providerfamilies.xfam.dev');
    const { uid } = (await definition()).metadata;
    await box.kube.metadata(CRDS).delete('providerfamilies.xfam.dev');
    await until('the CRD to go', async () => (await definition())?.metadata.uid !== uid);
    await box.installCrds();
    await until('the kind', () => families().create(manifest('same')));
    expect((await reaches('same', 'Available')).status.version).to.equal('v1.0.0');
    expect(await identify()).to.deep.equal(before);
  });

  it('takes the place of Providers that are pruned, in either order, and keeps their pods', async () => {
    const p = packagesIn(box, 'git');
    const tracked = { 'argocd.argoproj.io/tracking-id': 'platform:pkg.crossplane.io/Provider:/x' };
    await p.publishFamily('v1.0.0', 's3', 'ec2');
    for (const name of ['s3', 'ec2']) {
      await p.install(name, 'v1.0.0', { called: `my-${name}` });
      await providers().patch(`my-${name}`, { metadata: { annotations: tracked } });
      await p.healthy(`my-${name}`);
    }
    const kept = [await p.keep('things.s3.git.io'), await p.keep('things.ec2.git.io')];
    const runtimes = async () =>
      (await box.kube.objects(DEPLOYMENTS).list({ namespace: box.namespace }))
        .filter(({ metadata }) => metadata.name.startsWith('my-'))
        .map(({ metadata, spec }) => [metadata.uid, spec.template]);
    const before = await runtimes();

    const base = join(box.dir, 'base.yaml');
    await writeFile(base, stream(['s3', 'ec2'].map((name) => provider(`my-${name}`, p.reference(name, 'v1.0.0')))));
    const { stdout: adopted } = await box.cli(['adopt', '-f', base]);
    expect((await box.cli(['adopt'])).stdout).to.include(adopted);
    const plan = async (...flags) =>
      JSON.parse(
        (await box.cli(['plan', '-f', '-', '--base', base, '-o', 'json', ...flags], { stdin: adopted })).stdout,
      );
    expect(await plan()).to.deep.include({ harmful: false, packages: [], crds: [], pods: [] });
    expect((await plan('--manager', 'crossplane')).notices[0])
      .to.include({ severity: 'destruction' })
      .and.property('message')
      .includes('Prune=false');

    await providers().delete('my-s3', { propagation: 'Foreground' });
    await box.kubectl(['apply', '-f', '-'], { stdin: adopted });
    await until('the adoption', async () => (await members('git')).length === 3);
    await providers().delete('my-ec2');
    for (const name of ['my-s3', 'my-ec2']) {
      await until(`${name} to be back`, async () => {
        const { annotations, deletionTimestamp } = (await providers().get(name)).metadata;
        return !deletionTimestamp && !annotations['argocd.argoproj.io/tracking-id'];
      });
      await p.healthy(name);
    }
    await reaches('git', 'Available');
    expect(await runtimes()).to.deep.equal(before);
    for (const isIntact of kept) await isIntact();
  });

  it('keeps the pods and empty CRDs of Providers that one sync replaces by their family', async () => {
    const p = packagesIn(box, 'sync');
    const labels = { 'kustomize.toolkit.fluxcd.io/name': 'platform' };
    const names = [p.family, 'sns', 'sqs'];
    await p.publishFamily('v1.0.0', 'sns', 'sqs');
    for (const name of names) {
      await p.install(name, 'v1.0.0', { called: `sync-${name}` });
      await providers().patch(`sync-${name}`, { metadata: { labels } });
      await p.healthy(`sync-${name}`);
    }
    const identities = async () =>
      [
        ...(await box.kube.objects(DEPLOYMENTS).list({ namespace: box.namespace })),
        ...(await box.kube.metadata(CRDS).list()),
      ]
        .filter(({ metadata }) => metadata.name.includes('sync'))
        .map(({ metadata }) => [metadata.name, metadata.uid, metadata.generation]);
    const before = await identities();

    // Argo CD prunes before it applies, and Flux just after.
    await providers().delete('sync-sns', { propagation: 'Foreground' });
    await families().create(manifest('sync', { version: 'v1.0.0', services: ['sns', 'sqs'] }));
    for (const name of [p.family, 'sqs']) await providers().delete(`sync-${name}`);
    await until('the members to be back', async () => {
      const back = (await members('sync')).filter(({ metadata }) => !metadata.deletionTimestamp);
      expect(back.map(({ metadata }) => metadata.name)).to.have.members(names.map((name) => `sync-${name}`));
      for (const { metadata } of back) expect(metadata.labels).to.not.include(labels);
      return true;
    });
    await reaches('sync', 'Available');
    expect(await identities())
      .to.have.length(6)
      .and.deep.equal(before);
  });
});
