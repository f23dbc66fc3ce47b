import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { expect } from 'chai';
import { dump } from 'js-yaml';
import { needs } from '../../../test/supply/fixtures.ts';
import { failureOf, Images, meta, tarOf, yamlOf } from '../../../test/supply/images.ts';
import { crd } from '../../../test/support/packages.ts';
import type { Descriptor } from '../../client/oci/manifest.ts';
import { UserError } from '../../util/errors.ts';
import { stringifyJson } from '../../util/json.ts';
import { PackageCache } from './cache.ts';
import type { PackagedObject } from './content.ts';
import { PackageStore } from './store.ts';
import fc from 'fast-check';

const BUCKETS = crd('buckets.s3.acme.io');
const named = (apiVersion: string, kind: string) => ({ apiVersion, kind, metadata: { name: 'it' } });

describe('reading a package', () => {
  let images: Images;
  let store: PackageStore;
  beforeEach(() => {
    images = new Images();
    store = new PackageStore(new PackageCache({}));
  });
  const origin = () => ({ id: '', blobs: images });
  const load = ({ digest }: Descriptor) => store.load(digest, origin());
  const documentOf = (image: Descriptor, object: PackagedObject) =>
    store.use(
      () => store.jsonOf(image.digest, object, origin()),
      async (document) => document,
    );
  const nameIn = async (image: Descriptor) => (await load(image)).meta.name;
  const refusal = async (image: Descriptor) => (await failureOf(load(image))).message;
  const archive = (name: string) => tarOf({ 'package.yaml': yamlOf(meta(name)) });

  describe('from its image', () => {
    it('reads the first base layer and downloads no other', async () => {
      const base = images.base(await archive('base'));
      const image = images.image([images.add(await archive('below')), base, images.base(await archive('above'))]);
      expect(await nameIn(image)).to.equal('base');
      expect(images.read).to.deep.equal([base.digest]);
    });

    it('flattens unmarked layers, and honours whiteouts', async () => {
      const below = images.add(await archive('below'));
      const over = async (files: Record<string, string>) => images.image([below, images.add(await tarOf(files))]);
      expect(await nameIn(await over({ 'docs/package.yaml': 'x', 'docs/.wh..wh..opq': '' }))).to.equal('below');
      expect(await nameIn(await over({ '.wh..wh..opq': '', './package.yaml': yamlOf(meta('own')) }))).to.equal('own');
      expect(await refusal(await over({ '.wh.package.yaml': '' }))).to.include('no package.yaml');
      expect(await refusal(await over({ '.wh..wh..opq': '' }))).to.include('no package.yaml');
    });

    it('takes linux/amd64 or a lone entry from an index', async () => {
      const entry = async (os: string, architecture: string) => ({
        ...(await images.package(meta(architecture))),
        platform: { os, architecture },
      });
      const [arm, amd, other] = [
        await entry('linux', 'arm64'),
        await entry('linux', 'amd64'),
        await entry('linux', 's390x'),
      ];
      expect(await nameIn(images.index([arm, amd]))).to.equal('amd64');
      expect(await nameIn(images.index([await entry('unknown', 'unknown'), arm]))).to.equal('arm64');
      expect(await refusal(images.index([arm, other]))).to.include('linux/amd64');
    });

    it('unpacks zstd of many blocks and frames, within a window', async function () {
      needs(this, 'zstd');
      const zstd = (input: Buffer, ...args: string[]) => execFileSync('zstd', ['-c', ...args], { input });
      const filler = Buffer.concat([randomBytes(200_000), Buffer.alloc(400_000)]);
      const tar = await tarOf({ filler, 'package.yaml': yamlOf(meta('zstd')) });
      const skippable = Buffer.from('502a4d1802000000abcd', 'hex');
      const frames = [zstd(tar.subarray(0, 3), '--no-check', '--stream-size=3'), skippable, zstd(tar.subarray(3))];
      expect(await nameIn(images.image([images.base(Buffer.concat(frames))]))).to.equal('zstd');
      expect(await refusal(images.image([images.base(zstd(tar, '--long=30'))]))).to.include('zstd window size');
    });

    it('blames the digest, whichever byte of a layer is damaged', async () => {
      const bytes = gzipSync(await archive('whole'));
      const layer = images.base(bytes);
      for (let position = 0; position < bytes.length; position += 3) {
        images.blobs.set(layer.digest, Buffer.from(bytes.map((byte, index) => (index === position ? ~byte : byte))));
        expect(await refusal(images.image([layer]))).to.include(`${layer.digest} is corrupt`);
      }
    });

    it('refuses what is past a limit, by name', async () => {
      const head = (await tarOf({ 'package.yaml': Buffer.alloc(201 * 2 ** 20) })).subarray(0, 1024);
      expect(await refusal(images.image([images.base(head)]))).to.include('package.yaml size (200 MiB)');
      expect(await refusal(await images.package('#'.repeat(9 * 2 ** 20)))).to.include('document size (5 MiB)');
      expect(await refusal(images.image([images.base(gzipSync(Buffer.alloc(40 * 2 ** 20)))]))).to.include('padding');
      expect(await refusal(images.image([{ ...images.base(head), size: 2 ** 40 }]))).to.include('layer size');
      const nested = Array.from({ length: 5 }).reduce<Descriptor>((inner) => images.index([inner]), images.image([]));
      expect(await refusal(nested)).to.include('nested indexes');
    });
  });

  describe('from its documents', () => {
    const refused: readonly (readonly [(string | object)[], string])[] = [
      [[BUCKETS], 'no meta document'],
      [[meta('a'), meta('b')], '2 meta documents'],
      [[meta(), 'a: [1'], 'not valid YAML at line'],
      [[meta(), '- 1'], 'the document at line 3 of package.yaml is malformed'],
      [[meta(), named('rbac.authorization.k8s.io/v1', 'ClusterRole')], 'ClusterRole at line 3'],
      [[meta(), named('apiextensions.crossplane.io/v1beta1', 'EnvironmentConfig')], 'EnvironmentConfig'],
      [[meta(), { ...BUCKETS, metadata: { name: 'secrets.' } }], 'metadata.name'],
      [[meta(), { ...BUCKETS, metadata: { name: 'deployments.apps' } }], 'must be named buckets.s3.acme.io'],
      [[meta(), { ...BUCKETS, spec: { ...BUCKETS.spec, versions: [] } }], 'spec.versions'],
      [[meta(), BUCKETS, crd('buckets.s3.acme.io', { versions: ['v2'] })], 'duplicates'],
      [[meta('a', { apiVersion: 'meta.pkg.crossplane.io/v9' })], 'unknown apiVersion'],
      [[meta('a', { spec: { dependsOn: [{ version: '1', package: 'r.io/a' }] } })], 'dependsOn[0]'],
    ];
    for (const [documents, message] of refused) {
      it(`refuses with "${message}"`, async () => {
        expect(await refusal(await images.package(...documents))).to.include(message);
      });
    }

    it('skips blanks quietly, and what another type of package installs with a warning', async () => {
      const foreign = named('apiextensions.crossplane.io/v1', 'Composition');
      const policy = named('admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicy');
      const { objects, warnings } = await load(
        await images.package('# note', '', foreign, BUCKETS, policy, BUCKETS, meta()),
      );
      expect(objects.map(({ name }) => name)).to.deep.equal(['buckets.s3.acme.io']);
      expect(warnings.join()).to.match(/Composition.*ValidatingAdmissionPolicy.*second copy/);
    });

    it('prefers the newer form of a dependency, and then configuration to provider', async () => {
      const newer = { apiVersion: 'pkg.crossplane.io/v1', kind: 'Function', package: 'r.io/f', provider: 'r.io/p' };
      const dependsOn = [newer, { provider: 'r.io/p', configuration: 'r.io/c' }].map((it) => ({ ...it, version: '1' }));
      const { digest } = await images.package(meta('a', { spec: { dependsOn } }), 'broken: [');
      const { dependencies } = await store.meta(digest, origin());
      expect(dependencies.map((it) => `${it.kind} ${it.package}`)).to.deep.equal([
        'Function r.io/f',
        'Configuration r.io/c',
      ]);
    });

    it('gives an MRD as its CRD, without what is not for a package to set', async () => {
      const mrd = {
        ...named('apiextensions.crossplane.io/v1alpha1', 'ManagedResourceDefinition'),
        metadata: { ...BUCKETS.metadata, finalizers: ['x'], creationTimestamp: null },
        spec: { ...BUCKETS.spec, connectionDetails: [] },
        status: {},
      };
      const image = await images.package(meta(), mrd);
      const { objects } = await load(image);
      expect(objects.map((object) => object.declaredState)).to.deep.equal(['Inactive']);
      expect(await Promise.all(objects.map((it) => documentOf(image, it)))).to.deep.equal([BUCKETS]);
    });

    it('hashes all but the metadata, and keeps long integers', async () => {
      const labelled = { ...BUCKETS, metadata: { ...BUCKETS.metadata, labels: { a: 'b' } } };
      const long = JSON.stringify(BUCKETS).replace('"type":', '"default":9223372036854775807,"type":');
      const read = async (document: string | object) => {
        const image = await images.package(meta(), document);
        const [object = expect.fail()] = (await load(image)).objects;
        return { hash: object.hash, json: stringifyJson(await documentOf(image, object)) };
      };
      const [plain, relabelled, changed] = [await read(BUCKETS), await read(labelled), await read(long)];
      expect(plain.hash).to.equal(relabelled.hash).and.not.equal(changed.hash);
      expect(changed.json).to.include('9223372036854775807');
    });
  });

  describe('with large annotations', () => {
    const annotations = { note: 'x'.repeat(5000) };
    const noted = { ...BUCKETS, metadata: { ...BUCKETS.metadata, annotations } };

    it('keeps them in the document alone', async () => {
      const image = await images.package(meta(), noted);
      const [object = expect.fail()] = (await load(image)).objects;
      expect(object.crd).to.include({ abridged: true }).and.not.have.property('annotations');
      expect(await documentOf(image, object)).to.deep.equal(noted);
    });
  });

  it('reads large documents in turn, also after a read has failed', async () => {
    const large = (name: string, rest = '') => images.package(meta(name), `# ${name.repeat(2e6)}\n${rest}`);
    const [broken, ...others] = [await large('a', '['), await large('b'), await large('c')];
    const outcomes = await Promise.all([refusal(broken), ...others.map(nameIn)]);
    expect(outcomes.join()).to.match(/not valid YAML.*,b,c$/);
  });

  it('lets a small package pass a large one', async () => {
    const many = Array.from({ length: 300 }, (_, n) => crd(`thing${n}s.acme.io`));
    const [large, small] = [await images.package(meta('large'), ...many), await images.package(meta('small'), BUCKETS)];
    const both = [nameIn(large), nameIn(small)];
    expect(await Promise.race(both)).to.equal('small');
    await Promise.all(both);
  });

  it('reads or refuses a package with random damage at any level, and never crashes', async function () {
    needs(this, 'zstd');
    const yaml = Buffer.from(yamlOf(`${dump(meta())}x: &a {b: [1, 0x2]}\ny: {<<: *a}`, dump(BUCKETS)));
    const sound = Buffer.from(yamlOf(meta(), BUCKETS));
    const tar = await tarOf({ [`${'long/'.repeat(60)}name`]: 'x', 'package.yaml': sound });
    const zstd = execFileSync('zstd', ['-c'], { input: tar });
    const manifest = images.blobs.get(images.image([images.base(tar)]).digest) ?? expect.fail();
    const edits = fc.array(fc.tuple(fc.nat(), fc.nat(3), fc.uint8Array({ maxLength: 3 })), {
      minLength: 1,
      maxLength: 4,
    });

    const levels = fc.constantFrom(yaml, sound, tar, gzipSync(tar), zstd, manifest);
    const property = fc.asyncProperty(levels, edits, async (original, changes) => {
      const bytes = changes.reduce((all, [at, cut, added]) => {
        const position = at % all.length;
        return Buffer.concat([all.subarray(0, position), added, all.subarray(position + cut)]);
      }, original);
      const layer = original === yaml || original === sound ? await tarOf({ 'package.yaml': bytes }) : bytes;
      const image = original === manifest ? images.add(bytes) : images.image([images.base(layer)]);
      await load(image).catch((error: unknown) => expect(error).to.be.instanceOf(UserError));
    });
    await fc.assert(property, { seed: 7, numRuns: 1000, timeout: 10_000 });
  });
});
