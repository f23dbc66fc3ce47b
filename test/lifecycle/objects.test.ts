import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect } from 'chai';
import { ACTIVATION_POLICIES } from '../../apis/activation-policy.ts';
import { CRDS, DEPLOYMENTS, VALIDATING_WEBHOOKS } from '../../apis/builtin.ts';
import { conditionOf, isConditionTrue } from '../../apis/conditions.ts';
import { controllerOf } from '../../apis/kubernetes.ts';
import { ALLOW_UPGRADE, PAUSED, RUNTIME_DEADLINE } from '../../apis/metadata.ts';
import { CONFIGURATIONS, PROVIDERS } from '../../apis/package.ts';
import { isActive, PROVIDER_REVISIONS } from '../../apis/revision.ts';
import { meta, yamlOf } from '../supply/images.ts';
import { crd, packagesIn } from '../support/packages.ts';
import { startTestSandbox, until } from '../support/sandbox.ts';

describe("a package's revisions and objects", () => {
  let box, manager;
  before(async () => {
    box = await startTestSandbox();
    manager = await box.startManager({ gates: '-AutomaticRollback' });
    box.keepUnavailable((deployment) => deployment.spec.template.spec.containers[0].image.includes('-crashing@'));
  });
  after(() => box.stop());

  const liveCrd = (name) => box.kube.metadata(CRDS).get(name);
  const provider = (name) => box.kube.objects(PROVIDERS).get(name);
  const reason = (name, wanted) =>
    until(`${name} to say ${wanted}`, async () => {
      const ready = conditionOf(await provider(name), 'Ready');
      return ready?.reason === wanted && ready.message;
    });
  const policy = (activate) => ({
    apiVersion: 'apiextensions.crossplane.io/v1alpha1',
    kind: 'ManagedResourceActivationPolicy',
    metadata: { name: 'chosen' },
    spec: { activate },
  });

  async function crashingUpgrade(org) {
    const packages = packagesIn(box, org);
    for (const tag of ['v1.0.0', 'v2.0.0-crashing']) await packages.publish(org, tag, [`buckets.${org}.io`]);
    await packages.install(org, 'v1.0.0');
    const old = await packages.healthy(org);
    await box.kube.objects(PROVIDERS).patch(org, { metadata: { annotations: { [RUNTIME_DEADLINE]: '2s' } } });
    await packages.change(org, 'v2.0.0-crashing');
    return { packages, old };
  }

  it("sets and removes common labels and annotations, and keeps others' own", async () => {
    const packages = packagesIn(box, 'common');
    const labelled = { ...crd('buckets.common.io'), metadata: { name: 'buckets.common.io', labels: { tier: 'own' } } };
    await packages.publish('common', 'v1.0.0', [labelled]);
    await packages.install('common', 'v1.0.0', {
      commonLabels: { tier: 'a', team: 'b' },
      commonAnnotations: { note: 'c' },
    });
    await packages.healthy('common');
    const { metadata } = await box.kube
      .metadata(CRDS)
      .patch('buckets.common.io', { metadata: { labels: { argo: 'x' } } });
    expect(metadata.labels).to.include({ tier: 'a', team: 'b' });
    expect(metadata.annotations).to.include({ note: 'c' });

    await packages.change('common', undefined, { commonLabels: null, commonAnnotations: null });
    const after = await until('the labels to go', async () => {
      const live = await liveCrd('buckets.common.io');
      return !live.metadata.labels.team && live.metadata;
    });
    expect(after.labels).to.include({ tier: 'own', argo: 'x' });
    expect([after.annotations.note, after.generation]).to.deep.equal([undefined, 1]);
  });

  it("keeps annotations that are too large to cache, its own and others', through repairs and an upgrade", async () => {
    const [packages, name] = [packagesIn(box, 'large'), 'buckets.large.io'];
    const [own, theirs] = ['x'.repeat(50_000), 'y'.repeat(50_000)];
    const noted = (annotations, versions) => ({ ...crd(name, { versions }), metadata: { name, annotations } });
    await packages.publish('large', 'v1.0.0', [noted({ own, dropped: own }, ['v1'])]);
    await packages.publish('large', 'v2.0.0', [noted({ own }, ['v2', 'v1'])]);
    await packages.install('large', 'v1.0.0');
    await packages.healthy('large');

    await box.kube.metadata(CRDS).patch(name, { metadata: { annotations: { own: theirs, theirs } } });
    await until('the repair', async () => (await liveCrd(name)).metadata.annotations.own === own);
    await packages.change('large', 'v2.0.0');
    await packages.healthy('large', 'v2.0.0');
    const { annotations, generation } = (await liveCrd(name)).metadata;
    expect([annotations.own === own, annotations.theirs === theirs, annotations.dropped, generation]).to.eql([
      true,
      true,
      undefined,
      2,
    ]);
    expect((await box.writesDuring(500)).filter((write) => write.includes(name))).to.eql([]);
  });

  it('renames webhook configurations, points them at the Service, and repairs them', async () => {
    const packages = packagesIn(box, 'hooked');
    const clientConfig = { service: { name: 'webhook-service', namespace: 'system', path: '/validate' } };
    const webhooks = [
      { name: 'buckets.hooked.io', admissionReviewVersions: ['v1'], sideEffects: 'None', clientConfig },
    ];
    const configuration = {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'ValidatingWebhookConfiguration',
      metadata: { name: 'any' },
      webhooks,
    };
    await packages.publish('hooked', 'v1.0.0', ['buckets.hooked.io', configuration]);
    await packages.install('hooked', 'v1.0.0');
    await packages.healthy('hooked');
    const configurations = box.kube.objects(VALIDATING_WEBHOOKS);
    const [installed] = (await configurations.get('crossplane-provider-hooked')).webhooks;
    expect(installed.clientConfig.service).to.deep.equal({
      name: 'hooked',
      namespace: box.namespace,
      port: 9443,
      path: '/validate',
    });
    expect(atob(installed.clientConfig.caBundle)).to.include('BEGIN CERTIFICATE');

    await configurations.patch('crossplane-provider-hooked', { webhooks: [] });
    await until(
      'its repair',
      async () => (await configurations.get('crossplane-provider-hooked')).webhooks?.length === 1,
    );
  });

  it('keeps one revision for a digest that gets a new tag, and ignores a moved tag unless told Always', async () => {
    const packages = packagesIn(box, 'tags');
    const digest = await packages.publish('tags', 'v1.0.0', ['buckets.tags.io']);
    await packages.install('tags', digest);
    const first = await packages.healthy('tags');
    await packages.change('tags', 'v1.0.0');
    expect((await packages.healthy('tags', 'v1.0.0')).metadata.uid).to.equal(first.metadata.uid);

    await packages.publish('tags', 'v1.0.0', ['buckets.tags.io', 'queues.tags.io']);
    const { metadata } = await packages.change('tags', undefined, { revisionHistoryLimit: 0 });
    await until(
      'the change to be seen',
      async () => (await provider('tags')).status.observedGeneration === metadata.generation,
    );
    expect(await packages.revisions('tags')).to.have.length(1);
    await packages.change('tags', undefined, { packagePullPolicy: 'Always' });
    await until('the moved tag to be installed', () => liveCrd('queues.tags.io'));
  });

  it('fails under Never without cached content', async () => {
    const packages = packagesIn(box, 'never');
    await packages.publish('never', 'v1.0.0', ['buckets.never.io']);
    await packages.install('never', 'v1.0.0', { packagePullPolicy: 'Never' });
    expect(await reason('never', 'PackageUnavailable')).to.match(/cache/i);
  });

  it('installs a side-loaded package, and upgrades when its file is replaced', async () => {
    const packages = packagesIn({ kube: box.kube, registry: '127.0.0.1:1' }, 'dev');
    const copy = (...names) => {
      const file = join(box.dir, 'manager-cache', '127-0-0-1-1-dev-side-sha256-00000.gz');
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, gzipSync(yamlOf(meta(), ...names.map((name) => crd(name)))));
    };
    copy('buckets.side.io');
    await packages.install('side', `sha256:${'0'.repeat(64)}`, { packagePullPolicy: 'Never' });
    const first = await packages.healthy('side');
    copy('buckets.side.io', 'queues.side.io');
    await until('the new kind', () => liveCrd('queues.side.io'));
    expect((await packages.healthy('side')).metadata.name).to.not.equal(first.metadata.name);
  });

  it('keeps the old revision running under Manual until the new one is activated, and stops one on request', async () => {
    const packages = packagesIn(box, 'manual');
    await packages.publish('manual', 'v1.0.0', ['buckets.manual.io', 'queues.manual.io']);
    await packages.publish('manual', 'v2.0.0', ['buckets.manual.io']);
    await packages.install('manual', 'v1.0.0');
    const old = await packages.healthy('manual');
    const intact = await packages.keep('queues.manual.io');
    await packages.change('manual', 'v2.0.0', { revisionActivationPolicy: 'Manual' });
    await reason('manual', 'Staged');
    const staged = await provider('manual');
    expect([isConditionTrue(staged, 'Installed'), isConditionTrue(staged, 'Healthy')]).to.deep.equal([false, true]);
    expect(controllerOf(await liveCrd('buckets.manual.io')).uid).to.equal(old.metadata.uid);

    const setState = (desiredState) =>
      box.kube.objects(PROVIDER_REVISIONS).patch(staged.status.currentRevision, { spec: { desiredState } });
    await setState('Active');
    expect(await reason('manual', 'UpgradeHeld')).to.include('queues.manual.io');
    await box.kube.objects(PROVIDERS).patch('manual', { metadata: { annotations: { [ALLOW_UPGRADE]: 'v2.0.0' } } });
    await packages.healthy('manual', 'v2.0.0');
    expect(conditionOf(await provider('manual'), 'Warnings').message).to.include('queues.manual.io');
    await intact();

    await setState('Inactive');
    await reason('manual', 'Staged');
    expect(controllerOf(await liveCrd('buckets.manual.io'))).to.equal(undefined);
    expect(
      await box.kube.objects(DEPLOYMENTS).get(staged.status.currentRevision, { namespace: box.namespace }),
    ).to.equal(undefined);
  });

  it('repairs nothing for a paused revision, and catches up afterwards', async () => {
    const packages = packagesIn(box, 'paused');
    await packages.publish('paused', 'v1.0.0', ['buckets.paused.io']);
    await packages.install('paused', 'v1.0.0');
    const { name } = (await packages.healthy('paused')).metadata;
    const pause = (value) =>
      box.kube.objects(PROVIDER_REVISIONS).patch(name, { metadata: { annotations: { [PAUSED]: value } } });
    await pause('true');
    await reason('paused', 'Paused');
    await box.kube.metadata(CRDS).delete('buckets.paused.io');
    expect((await box.writesDuring(700)).filter((write) => write.includes('paused'))).to.deep.equal([]);
    await pause(null);
    expect(conditionOf(await packages.healthy('paused'), 'Synced')).to.equal(undefined);
    expect(await liveCrd('buckets.paused.io')).to.not.equal(undefined);
  });

  it('gives a CRD to one of two packages that ask for it at once, and to the other nothing', async () => {
    const packages = packagesIn(box, 'race');
    const crds = ['as', 'bs', 'cs', 'ds', 'es', 'fs', 'gs', 'hs'].map((plural) => `${plural}.race.io`);
    await packages.publish('left', 'v1.0.0', crds);
    await packages.publish('right', 'v1.0.0', crds.toReversed());
    await Promise.all([packages.install('left', 'v1.0.0'), packages.install('right', 'v1.0.0')]);
    await until('a winner', async () => {
      const reasons = [await provider('left'), await provider('right')].map((one) => conditionOf(one, 'Ready')?.reason);
      return expect(reasons).to.have.members(['Available', 'OwnershipConflict']);
    });
  });

  it('names a kind that another CRD has taken, and goes on when that is gone', async () => {
    const other = crd('olds.clash.io');
    await box.kube
      .objects(CRDS)
      .create({ ...other, spec: { ...other.spec, names: { plural: 'olds', kind: 'Thing' } } });
    const packages = packagesIn(box, 'clash');
    await packages.publish('clash', 'v1.0.0', ['things.clash.io', 'zones.clash.io']);
    await packages.install('clash', 'v1.0.0');
    expect(await reason('clash', 'OwnershipConflict')).to.match(
      /things\.clash\.io is not served: "Thing\w*" is already/,
    );
    await box.kube.objects(CRDS).delete('olds.clash.io');
    await packages.healthy('clash');
  });

  it("installs those of a Configuration's objects that the cluster serves, and names the rest", async () => {
    const packages = packagesIn(box, 'platform');
    const composition = {
      apiVersion: 'apiextensions.crossplane.io/v1',
      kind: 'Composition',
      metadata: { name: 'network' },
      spec: {},
    };
    await packages.publish(
      'platform',
      'v1.0.0',
      [composition, { ...policy(['none']), metadata: { name: 'shipped' } }],
      { kind: 'Configuration' },
    );
    const configurations = box.kube.objects(CONFIGURATIONS);
    const spec = { package: packages.reference('platform', 'v1.0.0') };
    await configurations.create({
      apiVersion: 'pkg.crossplane.io/v1',
      kind: 'Configuration',
      metadata: { name: 'platform' },
      spec,
    });
    await until('it to be healthy', async () => isConditionTrue(await configurations.get('platform'), 'Healthy'));
    expect(conditionOf(await configurations.get('platform'), 'Warnings').message).to.include('Composition network');
    expect(controllerOf(await box.kube.objects(ACTIVATION_POLICIES).get('shipped')).kind).to.equal(
      'ConfigurationRevision',
    );

    await configurations.delete('platform');
    await until('its objects to go', async () => !(await box.kube.objects(ACTIVATION_POLICIES).get('shipped')));
  });

  describe('with KindPruning and AutomaticRollback off', () => {
    it('installs the kinds that policies select, and removes none', async () => {
      const packages = packagesIn(box, 'some');
      const policies = box.kube.objects(ACTIVATION_POLICIES);
      const kinds = ['providerconfigs', 'buckets', 'queues', 'topics'].map((plural) => `${plural}.some.io`);
      const installed = async () => (await Promise.all(kinds.map(liveCrd))).map(Boolean);
      await policies.create(policy(['buckets.*']));
      await packages.publish('some', 'v1.0.0', kinds, { spec: { capabilities: ['SafeStart'] } });
      await packages.install('some', 'v1.0.0');
      await packages.healthy('some');
      expect(await installed()).to.deep.equal([true, true, false, false]);

      await policies.patch('chosen', { spec: { activate: ['q?eues.some.*'] } });
      await until('its status', async () =>
        expect((await policies.get('chosen')).status.activated).to.deep.equal(['queues.some.io']),
      );
      expect(await installed()).to.deep.equal([true, true, true, false]);
      await packages.keep('queues.some.io');
    });

    it('leaves a crashing upgrade in place until the user goes back', async () => {
      const { packages, old } = await crashingUpgrade('byhand');
      await reason('byhand', 'RuntimeUnavailable');
      expect((await box.writesDuring(2500)).filter((write) => write.includes('byhand'))).to.deep.equal([]);
      await packages.change('byhand', 'v1.0.0');
      expect((await packages.healthy('byhand', 'v1.0.0')).metadata.uid).to.equal(old.metadata.uid);
    });
  });

  describe('with KindPruning and AutomaticRollback on', () => {
    before(async () => {
      await manager.kill();
      await box.startManager({ gates: '+KindPruning' });
    });

    it('removes the kinds that no policy selects, unless they have objects', async () => {
      await box.kube.objects(ACTIVATION_POLICIES).patch('chosen', { spec: { activate: ['topics.*'] } });
      await until('the change', async () => (await liveCrd('topics.some.io')) && !(await liveCrd('buckets.some.io')));
      await packagesIn(box, 'some').healthy('some');
      expect((await liveCrd('queues.some.io')).metadata.deletionTimestamp).to.equal(undefined);
    });

    it('rolls a crashing upgrade back, and holds its digest', async () => {
      const { packages, old } = await crashingUpgrade('byitself');
      expect(await reason('byitself', 'RolledBack')).to.include('not available within 2s');
      await until('the old revision to run', async () => {
        const active = (await packages.revisions('byitself')).filter(isActive);
        return (
          active.length === 1 &&
          active[0].metadata.uid === old.metadata.uid &&
          isConditionTrue(active[0], 'RuntimeHealthy')
        );
      });
      expect(isConditionTrue(await provider('byitself'), 'Healthy')).to.equal(false);
      await packages.change('byitself', 'v1.0.0');
      await packages.healthy('byitself', 'v1.0.0');
      await packages.change('byitself', 'v2.0.0-crashing');
      await reason('byitself', 'RolledBack');
    });
  });
});
