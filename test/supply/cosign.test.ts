import { generateKeyPairSync } from 'node:crypto';
import { expect } from 'chai';
import type { Secret } from '../../apis/builtin.ts';
import { cosignTag } from '../../pkg/client/oci/attachments.ts';
import { withVersion } from '../../pkg/client/oci/reference.ts';
import { createProcessGroup, type ProcessGroup } from '../../pkg/command/sandbox/processes.ts';
import { freePorts } from '../../pkg/command/sandbox/waiting.ts';
import { SignatureError } from '../../pkg/format/xpkg/signature/policy.ts';
import { run } from '../support/commands.ts';
import { pushImage } from '../support/images.ts';
import { tool } from '../support/sandbox.ts';
import { until } from '../support/until.ts';
import { createSigner, policy, type Signer } from './cosign.ts';
import { imageConfig, secret, sourceWith, temporaryFolders, type Surroundings } from './fixtures.ts';
import { failureOf, meta } from './images.ts';

describe('signatures by the real cosign', () => {
  const folder = temporaryFolders();
  let group: ProcessGroup;
  let signer: Signer;
  let host: string;
  let stranger: Secret;

  before(async () => {
    host = `127.0.0.1:${(await freePorts(1)).join()}`;
    group = await createProcessGroup(process.env);
    group.start('registry', await tool('crane'), ['registry', 'serve', '--address', host]);
    signer = await createSigner('release', folder());
    const { publicKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    stranger = secret('release', 'cosign.pub', publicKey.export({ type: 'spki', format: 'pem' }).toString());
    await until('the registry', () => fetch(`http://${host}/v2/`));
  });
  after(() => group.stop());

  async function publish(name: string) {
    const image = `${host}/acme/${name}`;
    const digest = await pushImage(image, [meta()]);
    return { image, digest, pinned: withVersion(image, digest) };
  }
  const guarded = (more: Surroundings = {}, ...authorities: object[]) => {
    const configs = [
      imageConfig('signed', host, policy(...(authorities.length > 0 ? authorities : [signer.authority]))),
    ];
    return sourceWith({ configs, secrets: [signer.secret], allowUnlogged: true, ...more });
  };
  async function refusal(work: Promise<unknown>): Promise<string> {
    const error = await failureOf(work);
    expect(error).to.be.instanceOf(SignatureError);
    return error.message;
  }

  for (const format of ['tag', 'bundle'] as const) {
    it(`accepts a signature in the ${format} format, by that key alone`, async () => {
      const { image, digest, pinned } = await publish(`${format}:v1`);
      const source = guarded();
      expect(await refusal(source.meta(image)))
        .to.include(image)
        .and.include('finds no signature');
      await signer.sign(pinned, format);
      expect((await source.load(image)).digest).to.equal(digest);
      expect(await refusal(guarded({ secrets: [stranger] }).load(image))).to.include('not made with this key');
      expect(await refusal(guarded({ secrets: [] }).load(image))).to.include('Secret release');
      expect(await refusal(guarded({ allowUnlogged: false }).load(image))).to.include('transparency log');
      await guarded({}, { name: 'empty' }, signer.authority).load(image);
    });

    it(`accepts an attestation in the ${format} format, of a listed type alone`, async () => {
      const { image, pinned } = await publish(`${format}:attested`);
      await signer.attest(pinned, format, 'spdxjson');
      const wanting = (predicateType: string) =>
        guarded({}, { ...signer.authority, attestations: [{ name: 'it', predicateType }] }).load(image);
      await wanting('spdxjson');
      await wanting('https://spdx.dev/Document');
      expect(await refusal(wanting('vuln'))).to.include('no attestation of type vuln');
      expect(await refusal(guarded().load(image))).to.include('finds no signature');
    });
  }

  describe('once an image is signed', () => {
    let signed: Awaited<ReturnType<typeof publish>>;
    before(async () => signer.sign((signed = await publish('s3:v1')).pinned, 'tag'));

    it('does not let its signature pass for another image', async () => {
      const other = await publish('s3:v2');
      const [from = '', to = ''] = [signed, other].map(({ image, digest }) =>
        withVersion(image, cosignTag(digest, 'sig')),
      );
      await run(await tool('crane'), ['copy', from, to]);
      expect(await refusal(guarded().load(other.image))).to.include('for another image');
    });

    it('needs no registry after a restart, until the key changes', async () => {
      const [cacheDir, { image, digest }] = [folder(), signed];
      await guarded({ cacheDir }).load(image);
      let requests = 0;
      await guarded({ cacheDir, onRequest: () => requests++ }).load(image, { digest });
      expect(requests).to.equal(0);
      await refusal(guarded({ cacheDir, secrets: [stranger] }).load(image, { digest }));
      await refusal(guarded({ cacheDir, allowUnlogged: false }).load(image, { digest, cacheOnly: true }));
    });

    it('passes no policy without authorities', async () => {
      const configs = [imageConfig('signed', host, policy())];
      expect(await refusal(guarded({ configs }).load(signed.image))).to.include('no authorities');
    });
  });
});
