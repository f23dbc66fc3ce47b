import { buffer } from 'node:stream/consumers';
import { expect } from 'chai';
import { dump } from 'js-yaml';
import { Spool } from '../oci/spool.ts';
import { settingsFor } from '../xpkg/image-configs.ts';
import { crdOf, storeDocument } from './documents.ts';
import { FamilyFile, specOf } from './file.ts';
import { imageConfigsFor } from './mirror.ts';
import { forEveryPlatform } from './runtimes.ts';
import { configNameIn, parseTemplate, retargeted } from './template.ts';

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
    const spec = specOf(FamilyFile.parse(file), '/repo');
    expect(spec.to).to.equal('r.io/a/provider-x-{service}:v1.0.0');
    expect(spec.source).to.deep.equal({ kind: 'path', path: '/repo/package/crds', ignore: undefined });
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
    { servces: ['s3'] },
  ];
  for (const mistake of mistakes) {
    it(`refuses ${JSON.stringify(mistake)}`, () => {
      expect(FamilyFile.safeParse({ ...file, ...mistake }).success).to.equal(false);
    });
  }
});

describe('forEveryPlatform', () => {
  const offer = (service: string, ...platforms: string[]) => ({
    service,
    where: `bin/${service}`,
    byPlatform: new Map(platforms.map((platform) => [platform, `${service} on ${platform}`])),
  });
  const [amd, arm] = ['linux/amd64', 'linux/arm64'];

  it('refuses a gap against a sibling, the source or the choice', () => {
    expect(() => forEveryPlatform([offer('a', amd, arm), offer('b', amd)], undefined, [])).to.throw(`b lacks ${arm}`);
    expect(() => forEveryPlatform([offer('a', amd)], undefined, [amd, arm])).to.throw(`a lacks ${arm}`);
    expect(() => forEveryPlatform([offer('a', amd)], ['linux/arm64/v8'], [])).to.throw(`a lacks ${arm}`);
    expect(() => forEveryPlatform([offer('a')], undefined, [])).to.throw('nothing is at bin/a');
  });

  it('refuses an index that no package manager would read', () => {
    expect(() => forEveryPlatform([offer('a', arm, 'linux/s390x')], undefined, [])).to.throw(`must be ${amd}`);
  });

  it('keeps just the chosen platforms', () => {
    expect(forEveryPlatform([offer('a', arm, amd)], ['linux_amd64'], [arm]).get('a')).to.deep.equal([`a on ${amd}`]);
  });
});

describe('storeDocument', () => {
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'as.x.io', annotations: { note: 'spec:\n  versions:\n  group: decoy.io\n' } },
    spec: {
      versions: [{ name: 'v2', schema: { description: 'one\n\ngroup: decoy.io' } }],
      group: 'x.io',
      scope: 'Cluster',
      names: { plural: 'as', kind: 'A' },
    },
  };
  const spellings = {
    'as controller-gen writes it': dump(crd, { noArrayIndent: true }),
    'with indented lists': dump(crd),
    'with four spaces': dump(crd, { indent: 4 }),
    'with Windows line ends': dump(crd).replaceAll('\n', '\r\n'),
    'with a comment among its versions': dump(crd).replace('      schema:', '# note\n      schema:'),
    'as JSON': `${JSON.stringify(crd)}\n`,
  };
  for (const [how, text] of Object.entries(spellings)) {
    it(`skims a CRD ${how}, and keeps its bytes`, () =>
      Spool.during(async (spool) => {
        const stored = await storeDocument({ bytes: Buffer.from(text), line: 1 }, spool, { skim: true });
        expect(crdOf(stored)).to.include({ name: 'as.x.io', group: 'x.io', kind: 'A' });
        expect((await buffer(stored.bytes.open())).toString()).to.equal(text);
      }));
  }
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
