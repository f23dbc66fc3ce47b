import { expect } from 'chai';
import { settingsFor } from '../../format/xpkg/image-configs.ts';
import { FamilyFile, familySpecOf } from './family-file.ts';
import { imageConfigsFor } from '../mirror/mirror.ts';
import { forEveryPlatform } from '../build/platforms.ts';
import { configNameIn, parseTemplate, retargeted } from '../../format/family/template.ts';

describe('templates', () => {
  const refusals = {
    'r.io/a/provider-aws:v1.0.0': 'has no {service}',
    'a/provider-{service}:v1.0.0': 'names no registry',
    'r.io/{service}/provider:v1.0.0': 'in the last part',
    'r.io/a/{service}-{service}:v1.0.0': 'once',
    'r.io/a/{service}': 'needs a tag',
    'r.io/../{service}:v1.0.0': 'path segment',
  };
  for (const [text, message] of Object.entries(refusals)) {
    it(`refuses ${text}`, () => expect(() => parseTemplate(text)).to.throw(message));
  }

  it('names the config provider after the cloud, if it tells one', () => {
    const names = ['provider-aws-{service}', 'aws-{service}', 'provider-{service}'].map((name) =>
      configNameIn(parseTemplate(`r.io:5000/a/${name}:v1.0.0`)),
    );
    expect(names).to.deep.equal(['provider-family-aws', 'provider-family-aws', undefined]);
  });

  it('takes a new place and a new tag apart', () => {
    expect(retargeted('r.io/a:v1', { to: 'q.io:5000/b' })).to.equal('q.io:5000/b:v1');
    expect(retargeted('r.io/a:v1', { to: 'q.io/b:v2', tag: 'v3' })).to.equal('q.io/b:v3');
  });
});

describe('the family file', () => {
  const file = {
    apiVersion: 'family.xfam.dev/v1alpha1',
    kind: 'Family',
    package: 'r.io/a/provider-x-{service}',
    version: 'v1.0.0',
    source: { path: 'package\\crds' },
    runtime: { binaries: { path: './bin', base: 'scratch' } },
  };

  it('converts to the internal form, with paths from its folder', () => {
    const spec = familySpecOf(FamilyFile.parse(file), '/repo');
    expect(spec.to).to.equal('r.io/a/provider-x-{service}:v1.0.0');
    expect(spec.source).to.deep.equal({ kind: 'path', name: '/repo/package/crds' });
    expect(spec.runtime).to.include({ kind: 'binaries', folder: '/repo/bin' });
  });

  const mistakes = [
    { source: { path: '../secrets' } },
    { source: { path: 'a/../..' } },
    { source: { path: '/etc' } },
    { source: { path: 'crds', package: 'r.io/a/b:v1' } },
    { runtime: {} },
    { runtime: { none: true, image: 'r.io/a/{service}' } },
    { apiVersion: 'family.xfam.dev/v2' },
    { runtime: { image: 'r.io/a/monolith' } },
    { runtime: { files: ['{service}.tar', 'arm64.tar'] } },
    { runtime: { files: ['../{service}.tar'] } },
    { examples: '../examples' },
    { package: 'r.io/a/provider-x-{servce}' },
    { package: 'r.io/a/provider-x', services: ['s3'] },
    { package: 'r.io/a/provider-x', runtime: { image: 'r.io/a/{service}' } },
    { meta: { kind: 'Function' } },
    { meta: { labels: { tier: '{service} one' } } },
    { configConstraint: 'exactly' },
    { accept: [{ crd: 'as.x.io', reason: ' ' }] },
    { servces: ['s3'] },
  ];
  for (const mistake of mistakes) {
    it(`refuses ${JSON.stringify(mistake)}`, () => {
      expect(FamilyFile.safeParse({ ...file, ...mistake }).success).to.equal(false);
    });
  }
});

describe('forEveryPlatform', () => {
  const found = (service: string, ...platforms: string[]) => ({
    service,
    where: `bin/${service}`,
    byPlatform: new Map(platforms.map((platform) => [platform, `${service} on ${platform}`])),
  });
  const [amd, arm] = ['linux/amd64', 'linux/arm64'];

  it('refuses a platform that is missing against a sibling, the source or the choice', () => {
    expect(() => forEveryPlatform([found('a', amd, arm), found('b', amd)], undefined, [])).to.throw(`b lacks ${arm}`);
    expect(() => forEveryPlatform([found('a', amd)], undefined, [amd, arm])).to.throw(`a lacks ${arm}`);
    expect(() => forEveryPlatform([found('a', amd)], ['linux/arm64/v8'], [])).to.throw(`a lacks ${arm}`);
    expect(() => forEveryPlatform([found('a')], undefined, [])).to.throw('nothing is at bin/a');
  });

  it('refuses an index that no package manager would read', () => {
    expect(() => forEveryPlatform([found('a', arm, 'linux/s390x')], undefined, [])).to.throw(`must be ${amd}`);
  });

  it('keeps just the chosen platforms', () => {
    expect(forEveryPlatform([found('a', arm, amd)], ['linux_amd64'], [arm]).get('a')).to.deep.equal([`a on ${amd}`]);
  });
});

describe('imageConfigsFor', () => {
  it('sends each package to where it was mirrored, and no other organisation', () => {
    const sources = ['a.io/up/x:v1', 'a.io/up/deep/y:v1', 'a-io:1/up/z:v1', 'a.io:1/up/w:v1', 'docker.io/hub/z:v1'];
    const configs = imageConfigsFor(sources, 'm.io/copy');
    for (const source of sources) {
      expect(settingsFor(source, configs).image).to.equal(source.replace(/^[^/]+/, 'm.io/copy'));
    }
    expect(settingsFor('a.io/upbound/x:v1', configs).image).to.equal('a.io/upbound/x:v1');
    expect(new Set(configs.map(({ metadata }) => metadata.name)).size).to.equal(configs.length);
  });

  it('has nothing to say when the names stay', () => {
    expect(imageConfigsFor(['a.io/up/x:v1'], 'a.io')).to.deep.equal([]);
  });
});
