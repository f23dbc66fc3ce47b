import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect } from 'chai';
import { crd } from '../support/packages.ts';
import { policy } from './cosign.ts';
import { imageConfig, sourceWith, temporaryFolders } from './fixtures.ts';
import { failureOf, meta, yamlOf } from './images.ts';

const ZEROS = `sha256:${'0'.repeat(64)}`;
const SOURCE = 'xpkg.crossplane.internal/dev/provider-s3';
const REFERENCE = `${SOURCE}@${ZEROS}`;
const FILE = 'xpkg-crossplane-internal-dev-provider-s3-sha256-00000.gz';

describe('side-loaded packages', () => {
  const folder = temporaryFolders();
  let cacheDir = '';
  beforeEach(() => (cacheDir = folder()));

  function copy(name: string, plural = 'buckets', pack: (text: string) => Buffer | string = gzipSync) {
    mkdirSync(dirname(join(cacheDir, name)), { recursive: true });
    writeFileSync(join(cacheDir, name), pack(yamlOf(meta(), crd(`${plural}.acme.io`))));
  }
  const load = (reference: string, digest?: string) =>
    sourceWith({ cacheDir }).load(reference, { cacheOnly: true, digest });
  const kindsIn = async (...args: Parameters<typeof load>) =>
    (await load(...args)).objects.map(({ name }) => name).join();

  for (const [reference, name] of [
    [REFERENCE, FILE],
    [`${SOURCE}-with-a-long-name@${ZEROS}`, 'xpkg-crossplane-internal-dev-provider-s3-with-a-lo-sha256-00000.gz'],
    [`${SOURCE}:v1@${ZEROS}`, 'xpkg-crossplane-internal-dev-provider-s3-v1-sha256-00000.gz'],
    [`${SOURCE}:v0.1.0-3.gabc.dirty.gz`, `${SOURCE}:v0.1.0-3.gabc.dirty.gz`],
    [`${SOURCE}:v0.1.0`, `${SOURCE}:v0.1.0.gz`],
    [`${SOURCE}:v0.1.0`, `${SOURCE}:v0.1.gz`],
    [`${SOURCE}:latest`, `${SOURCE}:latest.gz`],
  ] as const) {
    it(`are found as ${name}`, async () => {
      copy(name);
      expect(await kindsIn(reference)).to.equal('buckets.acme.io');
    });
  }

  it('are told apart by content, so a revision keeps its own when the file is replaced', async () => {
    copy(FILE);
    const { digest } = await load(REFERENCE);
    copy(FILE, 'queues');
    expect([await kindsIn(REFERENCE), await kindsIn(REFERENCE, digest)]).to.eql(['queues.acme.io', 'buckets.acme.io']);
  });

  it('are read again when the cache has lost a document', async () => {
    copy(FILE);
    const content = await load(REFERENCE);
    rmSync(join(cacheDir, 'entries'), { recursive: true });
    const objects = await Promise.all(content.objects.map((object) => content.read(object)));
    expect(objects.map(({ metadata }) => metadata.name)).to.eql(['buckets.acme.io']);
  });

  it('name the file that is missing or is no gzip', async () => {
    expect((await failureOf(load(REFERENCE))).message).to.include(join(cacheDir, FILE));
    copy(FILE, 'buckets', String);
    expect((await failureOf(load(REFERENCE))).message).to.include('crossplane xpkg extract');
  });

  it('do not pass a signature policy', async () => {
    copy(FILE);
    const configs = [
      imageConfig('signed', SOURCE, policy({ name: 'ci', keyless: { identities: [{ subject: 's' }] } })),
    ];
    const { message } = await failureOf(sourceWith({ cacheDir, configs }).load(REFERENCE, { cacheOnly: true }));
    expect(message).to.include('Signature verification');
  });
});
