import { join } from 'node:path';
import { expect } from 'chai';
import { createSigner, policy } from '../supply/cosign.ts';
import { imageConfig } from '../supply/fixtures.ts';
import { yamlOf } from '../supply/images.ts';
import { xfam } from '../support/commands.ts';
import { packagesIn } from '../support/packages.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';
import { family, startRegistry, type Registry } from './support.ts';

describe('installing a curated family', () => {
  let box: TestSandbox;
  let origin: Registry;
  before(async () => ([box, origin] = await Promise.all([startTestSandbox(), startRegistry()])));
  after(() => Promise.all([box.stop(), origin.stop()]));

  async function kubectl(args: string[], stdin?: string): Promise<string> {
    const { code, stdout, stderr } = await box.kubectl(['-n', box.namespace, ...args], { stdin });
    expect(code, stderr).to.equal(0);
    return stdout;
  }

  it('installs and verifies the example from a mirror, with its origin switched off', async () => {
    const at = (name: string) => `${origin.host}/nimbus/provider-${name}:v1.0.0`;
    const [signer, archive] = [await createSigner('curator', join(box.dir, 'keys')), join(box.dir, 'nimbus.tar')];
    await family(['build', '-f', 'examples/family', '--to', at('nimbus-{service}')]);
    for (const name of ['family-nimbus', 'nimbus-storage']) await signer.sign(at(name), 'tag');
    for (const name of ['nimbus-network', 'nimbus-essentials']) await signer.sign(at(name), 'bundle');
    await family(['mirror', at('nimbus-essentials'), at('nimbus-database'), '--to-archive', archive]);
    await origin.stop();
    const { stdout: rewrite } = await xfam(['family', 'mirror', '--from', archive, '--to', `${box.registry}/mirror`]);

    await box.startManager({ args: ['--allow-unlogged-signatures'] });
    const signed = imageConfig('signed', `${box.registry}/mirror/`, policy(signer.authority));
    await kubectl(['apply', '-f', '-'], `${rewrite}---\n${yamlOf(signer.secret, signed)}`);

    const packages = packagesIn({ kube: box.kube, registry: origin.host }, 'nimbus');
    await packages.install('provider-nimbus-essentials', 'v1.0.0');
    await packages.install('provider-nimbus-database', 'v1.0.0');
    await packages.healthy('provider-nimbus-essentials');
    for (const name of ['family-nimbus', 'nimbus-storage', 'nimbus-network']) {
      await packages.healthy(`nimbus-provider-${name}`);
    }
    await until('the unsigned member to be refused', async () =>
      /signature/.test(await packages.complaints('provider-nimbus-database')),
    );

    const images = await kubectl([
      'get',
      'deployments',
      '-o',
      'jsonpath={.items[*].spec.template.spec.containers[0].image}',
    ]);
    expect(images.split(' ').map((image) => image.startsWith(`${box.registry}/mirror/nimbus/`))).to.eql([
      true,
      true,
      true,
    ]);
    await packages.keep('volumes.storage.nimbus.example.org', 'v1beta1', {
      spec: { forProvider: { region: 'north-1', sizeGiB: 10 } },
    });
  });
});
