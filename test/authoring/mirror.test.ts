import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'chai';
import { createSigner, type Signer } from '../supply/cosign.ts';
import { pushImage } from '../support/images.ts';
import { crane, family, pushLayers, refusal, startProxy, startRegistry, type Registry } from './support.ts';

describe('xfam family mirror', () => {
  let origin: Registry;
  let mirror: Registry;
  let signer: Signer;
  const at = (name: string) => `${origin.host}/acme/${name}`;
  const namesOf = ({ packages }: { packages: { source: string }[] }) =>
    packages.map((it) => it.source.replace(/.*\//, ''));

  function publish(reference: string, kind: string, ...dependsOn: object[]): Promise<string> {
    const meta = { apiVersion: 'meta.pkg.crossplane.io/v1', kind, metadata: { name: 'x' }, spec: { dependsOn } };
    return pushImage(at(reference), [meta]);
  }

  /** Every tag of a repository, with its digest. */
  async function tagsOf(repository: string): Promise<Record<string, string>> {
    const tags = (await crane('ls', repository)).split('\n');
    return Object.fromEntries(
      await Promise.all(tags.map(async (it) => [it, await crane('digest', `${repository}:${it}`)])),
    );
  }

  before(async () => {
    [origin, mirror] = await Promise.all([startRegistry(), startRegistry()]);
    signer = await createSigner('curator', origin.dir);
    for (const tag of ['v1.0.0', 'v1.1.0', 'v2.0.0']) await publish(`config:${tag}`, 'Provider');
    await publish('s3:v1.0.0', 'Provider', { provider: at('config'), version: '^v1.0.0' });
    await publish('s3:v2.0.0', 'Provider', { provider: at('config'), version: '>=v2.0.0' });
    await pushLayers(origin.dir, at('function:arm'), 'linux/arm64', { program: 'arm' });
    await publish('function:amd', 'Function');
    await crane('index', 'append', '-m', at('function:amd'), '-m', at('function:arm'), '-t', at('function:v0.1.0'));
    const needs = [
      { provider: at('s3'), version: 'v1.0.0' },
      { apiVersion: 'pkg.crossplane.io/v1', kind: 'Function', package: at('function'), version: '>=v0.1.0' },
    ];
    await publish('platform:v1.0.0', 'Configuration', ...needs);
    await signer.sign(at('s3:v1.0.0'), 'tag');
    await signer.attest(at('s3:v1.0.0'), 'tag', 'spdxjson');
    await signer.sign(at('s3:v1.0.0'), 'bundle');
    await signer.sign(at('function:arm'), 'tag');
  });
  after(() => Promise.all([origin.stop(), mirror.stop()]));

  async function expectWhole(prefix: string): Promise<void> {
    const { 'v2.0.0': _unwanted, ...s3 } = await tagsOf(at('s3'));
    expect(Object.keys(s3)).to.have.length(4);
    expect(await tagsOf(`${prefix}/acme/s3`)).to.deep.equal(s3);
    const { amd: _amd, arm: _arm, ...functions } = await tagsOf(at('function'));
    expect(await tagsOf(`${prefix}/acme/function`)).to.deep.equal(functions);
    await crane('validate', '--remote', `${prefix}/acme/function:v0.1.0`);
  }

  it('copies dependencies, Functions, platforms and signatures of both formats, with their digests', async () => {
    const result = await family(['mirror', at('platform:v1.0.0'), '--to', `${mirror.host}/a`]);
    expect(namesOf(result)).to.deep.equal(['config:v1.1.0', 's3:v1.0.0', 'function:v0.1.0', 'platform:v1.0.0']);
    await expectWhole(`${mirror.host}/a`);
  });

  it('reads manifests, with several versions of one package and a ProviderFamily', async () => {
    const object = (apiVersion: string, kind: string, spec: object) => ({
      apiVersion,
      kind,
      metadata: { name: 'x' },
      spec,
    });
    const stdin = [
      object('pkg.crossplane.io/v1', 'Provider', { package: at('s3:v1.0.0') }),
      object('pkg.crossplane.io/v1beta1', 'Function', { package: at('function:v0.1.0') }),
      object('xfam.dev/v1alpha1', 'ProviderFamily', { package: at('{service}'), version: '>=v1', services: ['s3'] }),
      object('v1', 'ConfigMap', {}),
    ].map((it) => JSON.stringify(it));
    const result = await family(['mirror', '-f', '-', '--to', mirror.host, '--dry-run'], {
      stdin: stdin.join('\n---\n'),
    });
    const expected = ['config:v1.1.0', 'config:v2.0.0', 's3:v1.0.0', 's3:v2.0.0', 'function:v0.1.0'];
    expect(namesOf(result)).to.have.members(expected);
  });

  it('refuses a package whose dependencies cannot be met', async () => {
    await publish('lonely:v1.0.0', 'Provider', { provider: at('config'), version: '>=v9' });
    expect(await refusal(['mirror', at('lonely:v1.0.0'), '--to', `${mirror.host}/b`])).to.contain('>=v9');
  });

  it('goes through an archive, which it adds to, and notices damage', async () => {
    const archive = join(origin.dir, 'gap.tar');
    await family(['mirror', at('s3:v1.0.0'), '--to-archive', archive]);
    const added = await family(['mirror', at('platform:v1.0.0'), '--to-archive', archive]);
    expect(added.packages.map(({ change }: { change: string }) => change)).to.eql([
      'unchanged',
      'unchanged',
      'new',
      'new',
    ]);
    expect(existsSync(`${archive}.partial`)).to.equal(false);
    await family(['mirror', '--from', archive, '--to', `${mirror.host}/c`]);
    await expectWhole(`${mirror.host}/c`);

    await writeFile(
      archive,
      (await readFile(archive, 'latin1')).replace(
        '"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest',
        (it) => it.replace('2', '3'),
      ),
      'latin1',
    );
    expect(await refusal(['mirror', '--from', archive, '--to', `${mirror.host}/d`])).to.contain('corrupt');
  });

  it('resumes, signs before it tags, and carries referrers from the API to the tag', async () => {
    const proxy = await startProxy(mirror);
    try {
      const args = ['mirror', at('s3:v1.0.0'), '--to', `${proxy.host}/e`];
      proxy.refuse = (write) => write.endsWith('.att');
      await refusal(args);
      expect(proxy.writes).to.include('tag e/acme/config v1.1.0').and.not.include('tag e/acme/s3 v1.0.0');

      [proxy.refuse, proxy.writes] = [() => false, []];
      await family(args);
      expect(proxy.writes.filter((write) => write.startsWith('blob'))).to.deep.equal([]);
      expect(proxy.writes.at(-1)).to.equal('tag e/acme/s3 v1.0.0');
      proxy.writes = [];
      await family(args);
      expect(proxy.writes).to.deep.equal([]);

      const list = (await crane('digest', at('s3:v1.0.0'))).replace(':', '-');
      await crane('delete', `${mirror.host}/e/acme/s3:${list}`);
      await family(['mirror', `${proxy.host}/e/acme/s3:v1.0.0`, '--to', `${mirror.host}/f`]);
      const listed = async (name: string) => JSON.parse(await crane('manifest', `${name}:${list}`)).manifests[0].digest;
      expect(await listed(`${mirror.host}/f/e/acme/s3`)).to.equal(await listed(at('s3')));
    } finally {
      proxy.stop();
    }
  });

  it("brings a later signature along, and never drops the mirror's own", async () => {
    await publish('signed:v1.0.0', 'Provider');
    const [args, copy] = [['mirror', at('signed:v1.0.0'), '--to', mirror.host], `${mirror.host}/acme/signed`];
    for (let round = 0; round < 2; round++) {
      await (await createSigner('other', join(origin.dir, `key${round}`))).sign(at('signed:v1.0.0'), 'tag');
      await family(args);
      expect(await tagsOf(copy)).to.deep.equal(await tagsOf(at('signed')));
    }
    await signer.sign(`${copy}:v1.0.0`, 'tag');
    const countersigned = await tagsOf(copy);
    await family(args);
    await signer.sign(at('signed:v1.0.0'), 'tag');
    expect(await refusal(args)).to.contain('.sig already has other content');
    expect(await tagsOf(copy)).to.deep.equal(countersigned);
  });
});
