// Signature policies and pull secrets, through the whole manager.
import { expect } from 'chai';
import { CRDS, DEPLOYMENTS, SECRETS } from '../../apis/builtin.ts';
import { isConditionTrue } from '../../apis/conditions.ts';
import { IMAGE_CONFIGS } from '../../apis/image-config.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { RUNTIME_CONFIGS } from '../../apis/runtime-config.ts';
import { crd, packagesIn } from '../support/packages.ts';
import { podTemplate, runtimeConfig } from '../support/runtime.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';
import { createSigner, policy, type Signer } from './cosign.ts';
import { imageConfig, pullSecret, temporaryFolders } from './fixtures.ts';
import { meta } from './images.ts';
import { basic, TestRegistry } from './server.ts';

describe('the supply chain in a cluster', () => {
  const folder = temporaryFolders();
  let box: TestSandbox;
  let signer: Signer;
  let registry: TestRegistry;
  let manager: Awaited<ReturnType<TestSandbox['startManager']>>;
  const start = async (cacheDir: string) =>
    (manager = await box.startManager({ args: ['--allow-unlogged-signatures', '--cache-dir', cacheDir] }));

  before(async () => {
    [box, signer, registry] = await Promise.all([
      startTestSandbox(),
      createSigner('release', folder()),
      new TestRegistry().start(),
    ]);
    await box.kube.objects(SECRETS).create(signer.secret, { namespace: box.namespace });
    await start(folder());
  });
  after(() => (registry.stop(), box.stop()));

  const demandSignatures = (org: string) =>
    box.kube.objects(IMAGE_CONFIGS).create(imageConfig(org, `${box.registry}/${org}/`, policy(signer.authority)));

  async function runtimeImage(revision: string): Promise<string | undefined> {
    const deployment = await box.kube.objects(DEPLOYMENTS).get(revision, { namespace: box.namespace });
    return deployment?.spec?.template.spec?.containers[0]?.image;
  }

  it('covers dependencies, and runs the digest that was verified', async () => {
    const p = packagesIn(box, 'deps');
    const config = await p.publish(p.family, 'v1.0.0', ['providerconfigs.deps.io']);
    const s3 = await p.publish('s3', 'v1.0.0', ['things.s3.deps.io'], { needs: { [p.family]: '>=v1.0.0' } });
    await signer.sign(p.reference('s3', s3), 'bundle');
    await demandSignatures('deps');
    await p.install('s3', 'v1.0.0');
    await until('a complaint', async () => expect(await p.complaints('s3')).to.match(/Signature .*provider-family/));
    expect(await box.kube.metadata(CRDS).get('providerconfigs.deps.io')).to.equal(undefined);

    await signer.sign(p.reference(p.family, config), 'tag');
    const revision = await p.healthy('s3');
    expect(await runtimeImage(revision.metadata.name)).to.equal(`${p.reference('s3', 'v1.0.0')}@${s3}`);
  });

  it("covers an image that a runtime config puts in the package's place", async () => {
    const [p, fork] = [packagesIn(box, 'forked'), packagesIn(box, 'elsewhere')];
    await signer.sign(p.reference('s3', await p.publish('s3', 'v1.0.0', ['things.s3.forked.io'])), 'tag');
    const [image, digest] = [fork.reference('fork', 'v1'), await fork.publish('fork', 'v1', [])];
    await demandSignatures('forked');
    const config = runtimeConfig('fork', podTemplate({ containers: [{ name: 'package-runtime', image }] }));
    await box.kube.objects(RUNTIME_CONFIGS).create(config);
    await p.install('s3', 'v1.0.0', { called: 'forked', runtimeConfigRef: { name: 'fork' } });
    await until('a complaint', async () => expect(await p.complaints('forked')).to.match(/Signature .*fork:v1/));
    const [{ metadata }] = await p.revisions('forked');
    expect(await runtimeImage(metadata.name)).to.equal(undefined);

    await signer.sign(fork.reference('fork', digest), 'tag');
    await p.healthy('forked');
    expect(await runtimeImage(metadata.name)).to.equal(`${image}@${digest}`);
  });

  it('covers content that was cached before there was a policy', async () => {
    const p = packagesIn(box, 'cached');
    await p.publish('s3', 'v1.0.0', ['things.s3.cached.io']);
    await p.install('s3', 'v1.0.0', { called: 'cached' });
    const { metadata } = await p.healthy('cached');
    await demandSignatures('cached');
    await until('a complaint', async () => expect(await p.complaints('cached')).to.include('finds no signature'));
    // The revision's status is written first.
    await until(
      'it to be unhealthy',
      async () => !isConditionTrue(await box.kube.objects(PROVIDERS).get('cached'), 'Healthy'),
    );
    expect(await runtimeImage(metadata.name), 'what already runs stays').to.be.a('string');
  });

  it('takes up a pull secret that comes late, and stays healthy without registry or cache', async () => {
    const p = packagesIn({ kube: box.kube, registry: registry.host }, 'private');
    await registry.publish('private/ec2:v1.0.0', meta('ec2'), crd('things.ec2.private.io'));
    registry.hook = registry.withTokens(({ headers }) => headers.authorization === basic('robot:s3cret'));
    await p.install('ec2', 'v1.0.0', { packagePullSecrets: [{ name: 'late' }] });
    await until('a complaint', async () => expect(await p.complaints('ec2')).to.include('401 unauthorized'));
    const secret = pullSecret('late', registry.host, 'robot:s3cret');
    await box.kube.objects(SECRETS).create(secret, { namespace: box.namespace });
    await p.healthy('ec2');

    await manager.kill();
    registry.hook = () => [503];
    registry.seen.length = 0;
    const writes = await box.writesDuring(3000, async () => {
      await start(folder());
      await until('the manager to be up', () => registry.seen.length > 0);
    });
    expect(writes.filter((write) => write.includes('ec2'))).to.deep.equal([]);
    await p.healthy('ec2');
    expect(manager.log()).to.not.include('s3cret');
  });
});
