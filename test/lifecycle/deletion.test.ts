import { expect } from 'chai';
import { CRDS, DEPLOYMENTS } from '../../apis/builtin.ts';
import { conditionOf } from '../../apis/conditions.ts';
import { controllerOf, ownersOf } from '../../apis/kubernetes.ts';
import { ON_DELETE, UNDELETE } from '../../apis/metadata.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../apis/revision.ts';
import { crd, packagesIn, resourceNamed } from '../support/packages.ts';
import { startTestSandbox, until } from '../support/sandbox.ts';

describe('deleting a Provider', () => {
  let box;
  before(async () => {
    box = await startTestSandbox();
    await box.startManager();
    await box.restartControllers();
  });
  after(() => box.stop());

  const provider = (name) => box.kube.objects(PROVIDERS).get(name);
  const liveCrd = (name) => box.kube.metadata(CRDS).get(name);
  const deployment = ({ metadata }) => box.kube.objects(DEPLOYMENTS).get(metadata.name, { namespace: box.namespace });
  const reason = (name, wanted) =>
    until(`${name} to say ${wanted}`, async () => {
      const ready = conditionOf(await provider(name), 'Ready');
      return ready?.reason === wanted && ready.message;
    });

  /** A healthy Provider named `org`, with an object in one of its two CRDs. */
  async function running(org) {
    const packages = packagesIn(box, org);
    const [used, unused] = [`buckets.${org}.io`, `queues.${org}.io`];
    await packages.publish(org, 'v1.0.0', [used, unused]);
    await packages.install(org, 'v1.0.0');
    return { packages, used, unused, revision: await packages.healthy(org), intact: await packages.keep(used) };
  }

  for (const propagation of ['Foreground', 'Orphan']) {
    it(`waits with its runtime and all its CRDs, and then finishes, with ${propagation} propagation`, async () => {
      const org = propagation.toLowerCase();
      const { packages, used, unused, revision, intact } = await running(org);
      await box.kube.objects(PROVIDERS).delete(org, { propagation });
      expect(await reason(org, 'DeletionWaiting'))
        .to.include(`${used} (1 object)`)
        .and.include(ON_DELETE);
      await until('the collector to finish', async () => (await provider(org)).metadata.finalizers.length === 1);
      await intact();
      expect([await deployment(revision), await liveCrd(unused)]).to.not.include(undefined);

      await box.kube.objects(resourceNamed(used)).delete('precious');
      await until(
        'everything to go',
        async () => !(await provider(org)) && !(await liveCrd(used)) && !(await liveCrd(unused)),
      );
      expect([await deployment(revision), await packages.revisions(org)]).to.deep.equal([undefined, []]);
    });
  }

  it('counts the objects of every namespace', async () => {
    const packages = packagesIn(box, 'spread');
    await packages.publish('spread', 'v1.0.0', [crd('buckets.spread.io', { scope: 'Namespaced' })]);
    await packages.install('spread', 'v1.0.0');
    await packages.healthy('spread');
    for (const namespace of ['default', 'kube-public']) {
      const bucket = { apiVersion: 'spread.io/v1', kind: 'Bucket', metadata: { name: 'one', namespace } };
      await box.kube.objects({ ...resourceNamed('buckets.spread.io'), namespaced: true }).create(bucket, { namespace });
    }
    await box.kube.objects(PROVIDERS).delete('spread');
    expect(await reason('spread', 'DeletionWaiting')).to.include('buckets.spread.io (2 objects)');
  });

  it('leaves CRDs and objects for a later Provider when told to orphan them', async () => {
    const { packages, used, revision, intact } = await running('pruned');
    await box.kube.objects(PROVIDERS).delete('pruned');
    await box.kube.objects(PROVIDERS).patch('pruned', { metadata: { annotations: { [ON_DELETE]: 'orphan' } } });
    await until('the misspelling to be named', async () => (await packages.complaints('pruned')).includes('"orphan"'));
    await box.kube.objects(PROVIDERS).patch('pruned', { metadata: { annotations: { [ON_DELETE]: 'Orphan' } } });
    await until('the Provider to go', async () => !(await provider('pruned')));
    expect(await deployment(revision)).to.equal(undefined);
    expect(ownersOf(await liveCrd(used)).map(({ name }) => name)).to.deep.equal(['kube-system']);

    await packages.install('pruned', 'v1.0.0');
    const successor = await packages.healthy('pruned');
    expect(controllerOf(await liveCrd(used)).uid).to.equal(successor.metadata.uid);
    await intact();
  });

  it('takes a waiting deletion back with one annotation, and installs no second copy for a dependent', async () => {
    const { packages, revision, intact } = await running('mistake');
    await packages.publish('dependent', 'v1.0.0', ['users.mistake.io'], { needs: { mistake: '>=v1.0.0' } });
    await packages.install('dependent', 'v1.0.0');
    await packages.healthy('dependent');
    const providers = box.kube.objects(PROVIDERS);
    const deleted = await providers.patch('mistake', { metadata: { labels: { team: 'storage' } } });
    const pod = (await deployment(revision)).metadata;
    await providers.delete('mistake', { propagation: 'Foreground' });
    expect(await reason('mistake', 'DeletionWaiting')).to.match(/mistake, set the annotation xfam.dev\/undelete=true/);

    await providers.patch('mistake', { metadata: { annotations: { [UNDELETE]: 'true' } } });
    await until(
      'a new Provider',
      async () => ![deleted.metadata.uid, undefined].includes((await provider('mistake'))?.metadata.uid),
    );
    expect((await packages.healthy('mistake')).metadata.uid).to.equal(revision.metadata.uid);
    const { metadata, spec } = await provider('mistake');
    expect([metadata.labels, spec, metadata.annotations?.[UNDELETE]]).to.deep.equal([
      { team: 'storage' },
      deleted.spec,
      undefined,
    ]);
    expect((await deployment(revision)).metadata).to.include({ uid: pod.uid, generation: pod.generation });
    expect(box.audited().filter(({ verb, uri }) => verb === 'create' && /\/providers\?/.test(uri))).to.have.length(1);
    await intact();
  });

  it('hands its CRDs to a Provider of the same package under a new name', async () => {
    const { packages, used, intact } = await running('renamed');
    await box.kube.objects(PROVIDERS).delete('renamed');
    await packages.install('renamed', 'v1.0.0', { called: 'new-name' });
    const successor = await packages.healthy('new-name');
    expect(controllerOf(await liveCrd(used)).uid).to.equal(successor.metadata.uid);
    await until('the old Provider to go', async () => !(await provider('renamed')));
    await intact();
  });

  it('still protects the objects when its finalizer is taken off by force', async () => {
    const { packages, used, revision, intact } = await running('forced');
    await box.kube.objects(PROVIDERS).delete('forced');
    await reason('forced', 'DeletionWaiting');
    await box.kube.objects(PROVIDERS).patch('forced', { metadata: { finalizers: null } });
    await until('the collector to take its owner off', async () =>
      ownersOf(await liveCrd(used)).every(({ kind }) => kind !== 'Provider'),
    );
    await intact();
    await packages.install('forced', 'v1.0.0');
    expect((await packages.healthy('forced')).metadata.uid).to.equal(revision.metadata.uid);
  });

  it('makes a deleted revision again, and loses nothing', async () => {
    const { packages, used, revision, intact } = await running('revised');
    await box.kube.objects(PROVIDER_REVISIONS).delete(revision.metadata.name, { propagation: 'Foreground' });
    const again = await until('a new revision', async () => {
      const found = await packages.healthy('revised');
      return found.metadata.uid !== revision.metadata.uid && found;
    });
    expect(controllerOf(await liveCrd(used)).uid).to.equal(again.metadata.uid);
    await intact();
  });

  it('starts no runtime over a terminating CRD that still has objects', async () => {
    const { packages, used, revision } = await running('ending');
    const objects = box.kube.objects(resourceNamed(used));
    await objects.patch('precious', { metadata: { finalizers: ['finalizer.managedresource.crossplane.io'] } });
    await box.kube.metadata(CRDS).delete(used);
    expect(await reason('ending', 'CRDTerminating')).to.include(used);
    await box.kube.objects(DEPLOYMENTS).delete(revision.metadata.name, { namespace: box.namespace });
    const writes = await box.writesDuring(1000);
    expect(writes.filter((write) => write.includes('deployments ending'))).to.deep.equal([]);
    expect(await deployment(revision)).to.equal(undefined);

    await objects.patch('precious', { metadata: { finalizers: null } });
    await packages.healthy('ending');
  });
});
