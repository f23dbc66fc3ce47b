import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { ContentError, RegistryError } from '../../pkg/client/oci/errors.ts';
import { sourceOf } from '../../pkg/client/oci/reference.ts';
import { crd } from '../support/packages.ts';
import { until } from '../support/until.ts';
import { imageConfig, sourceWith, temporaryFolders } from './fixtures.ts';
import { failureOf, meta } from './images.ts';
import { TestRegistry, type Hook } from './server.ts';

const CRDS = ['as', 'bs', 'cs'].map((plural) => crd(`${plural}.acme.io`));

describe('a source before a troubled registry', () => {
  const folder = temporaryFolders();
  let registry: TestRegistry;
  let image: string;
  beforeEach(async () => {
    registry = await new TestRegistry().start();
    image = await registry.publish('acme/s3:v1', meta(), ...CRDS);
  });
  afterEach(() => registry.stop());
  const on = (part: string, hook: Hook) => {
    registry.hook = (request, response) => (request.url.pathname.includes(part) ? hook(request, response) : undefined);
  };

  it('tells what is absent from what is unreachable or invalid', async () => {
    const source = sourceWith();
    const missing = `${registry.host}/acme/none:v1`;
    expect([await source.resolve(missing), await source.tags(sourceOf(missing))]).to.deep.equal([undefined, []]);
    expect(await failureOf(source.load(missing))).to.include({ status: 404 });
    expect(await failureOf(source.load(await registry.publish('acme/bad:v1', 'a: b')))).to.be.instanceOf(ContentError);
    registry.stop();
    const error = await failureOf(source.resolve(image));
    expect(error).to.be.instanceOf(RegistryError);
    expect(error.message).to.include(image).and.include('ECONNREFUSED');
  });

  it('rewrites packages and tag lists, and names both references in a failure', async () => {
    const source = sourceWith({
      configs: [imageConfig('m', 'up.invalid', { rewriteImage: { prefix: registry.host } })],
    });
    expect(await source.tags('up.invalid/acme/s3')).to.deep.equal(['v1']);
    const { message } = await failureOf(source.load('up.invalid/acme/s3:v2'));
    expect(message).to.include(`up.invalid/acme/s3:v2 (rewritten to ${registry.host}/acme/s3:v2)`);
  });

  it('shares one download, and needs no registry after a restart', async () => {
    const cacheDir = folder();
    const first = sourceWith({ cacheDir });
    const [{ digest }] = await Promise.all([first.load(image), first.load(image)]);
    expect(registry.requestsFor('/blobs/')).to.have.length(1);

    registry.seen.length = 0;
    const second = sourceWith({ cacheDir });
    const content = await second.load(image, { digest });
    expect(await Promise.all(content.objects.map((object) => content.read(object)))).to.deep.equal(CRDS);
    expect((await second.meta(image, { cacheOnly: true })).digest).to.equal(digest);
    expect((await failureOf(sourceWith().load(image, { digest, cacheOnly: true }))).message).to.include(
      'not in the cache',
    );
    expect(registry.seen).to.deep.equal([]);
  });

  it('fetches lost documents again, once, and by digest although the tag has moved', async () => {
    const cacheDir = folder();
    const content = await sourceWith({ cacheDir }).load(image);
    await registry.publish('acme/s3:v1', meta('moved'));
    rmSync(cacheDir, { recursive: true });
    expect(await Promise.all(content.objects.map((object) => content.read(object)))).to.deep.equal(CRDS);
    expect(registry.requestsFor('/blobs/')).to.have.length(2);
    expect(readdirSync(join(cacheDir, 'entries'))).to.not.have.length(0);
  });

  it('computes the digest when HEAD does not give it', async () => {
    on('/manifests/', ({ method }) => (method === 'HEAD' ? [200] : undefined));
    expect(await sourceWith().resolve(image)).to.equal(registry.tags.get('acme/s3:v1'));
  });

  it('refuses a manifest that is not the one asked for, or is too large', async () => {
    on('/manifests/sha256', () => [200, {}, '{}']);
    expect((await failureOf(sourceWith().load(image))).message).to.include('does not match that digest');
    on('/manifests/sha256', () => [200, {}, ' '.repeat(5 * 2 ** 20)]);
    expect((await failureOf(sourceWith().load(image))).message).to.include('manifest size (4 MiB)');
  });

  it('waits out a short Retry-After, and stays away for a long one', async () => {
    let refusals = 2;
    on('/manifests/', () => (refusals-- > 0 ? [429, { 'retry-after': '0' }] : undefined));
    const source = sourceWith();
    expect(await source.resolve(image)).to.be.a('string');

    on('/manifests/', () => [429, { 'retry-after': '300' }]);
    registry.seen.length = 0;
    for (let n = 0; n < 3; n++) expect(await failureOf(source.resolve(image))).to.include({ status: 429 });
    expect(registry.seen).to.have.length(1);
  });

  for (const knowsRanges of [true, false]) {
    it(`resumes a broken download from a registry that ${knowsRanges ? 'honours' : 'ignores'} ranges`, async () => {
      on('/blobs/', ({ url, headers: { range } }, response) => {
        const bytes = registry.blobs.get(url.pathname.split('/').at(-1) ?? '') ?? expect.fail();
        if (range) return knowsRanges ? [206, {}, bytes.subarray(Number(/\d+/.exec(range)))] : undefined;
        response.writeHead(200, { 'content-length': bytes.length }).write(bytes.subarray(0, 100));
        setTimeout(() => response.destroy(), 200);
        return 'taken';
      });
      expect((await sourceWith().load(image)).objects).to.have.length(3);
      expect(registry.requestsFor('/blobs/').at(-1)?.headers.range).to.equal('bytes=100-');
    });
  }

  const stalls: Readonly<Record<string, readonly [string, Hook]>> = {
    'before the headers': ['/manifests/', () => 'taken'],
    'within a blob': ['/blobs/', (_, response) => (response.write('x'), 'taken')],
    'by dripping': [
      '/manifests/sha256',
      (_, response) => {
        const timer = setInterval(() => response.write(' '), 20);
        response.on('close', () => clearInterval(timer));
        return 'taken';
      },
    ],
  };
  for (const [how, [part, hook]] of Object.entries(stalls)) {
    it(`gives up on a registry that stalls ${how}`, async () => {
      on(part, hook);
      expect((await failureOf(sourceWith({ stallMs: 900 }).load(image))).message).to.include('timed out');
    });
  }

  it('bounds downloads from a stalled registry, and lets its tags and other registries go on', async () => {
    on('/blobs/', () => 'taken');
    const [source, stop] = [sourceWith(), new AbortController()];
    const images = await Promise.all(
      Array.from({ length: 20 }, (_, n) => registry.publish(`acme/p${n}:v1`, meta(`p${n}`))),
    );
    const stuck = Promise.allSettled(images.map((it) => source.load(it, { signal: stop.signal })));
    await until('the downloads to start', () => registry.requestsFor('/blobs/').length >= 12);

    const other = await new TestRegistry().start();
    expect((await source.load(await other.publish('acme/ok:v1', meta('ok')))).meta.name).to.equal('ok');
    other.stop();
    expect(await source.tags(sourceOf(image))).to.deep.equal(['v1']);
    expect(registry.requestsFor('/blobs/')).to.have.length(12);

    stop.abort();
    await stuck;
    registry.hook = () => undefined;
    expect((await source.load(image)).objects).to.have.length(3);
  });

  it('ends endless tag pages and redirects at their limits', async () => {
    on('/tags/', () => [200, { link: '</v2/acme/s3/tags/list?last=v1>; rel="next"' }, '{"tags":["v1"]}']);
    expect((await failureOf(sourceWith().tags(sourceOf(image)))).message).to.include('tag pages (1,000)');
    on('/blobs/', ({ url }) => [307, { location: url.pathname }]);
    expect((await failureOf(sourceWith().load(image))).message).to.include('redirects (10)');
  });

  it('gives no part of a tag list as the whole', async () => {
    on('/tags/', ({ url }) =>
      url.searchParams.has('last') ? [404] : [200, { link: '<?last=v1>' }, '{"tags":["v1"]}'],
    );
    expect((await failureOf(sourceWith().tags(sourceOf(image)))).message).to.include('HTTP 404');
  });
});
