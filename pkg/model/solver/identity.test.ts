import { expect } from 'chai';
import { ALIASES } from '../../../apis/alias.ts';
import { IMAGE_CONFIGS } from '../../../apis/image-config.ts';
import { identities } from './identity.ts';

function given(aliases: string[][], rewrites: Record<string, string> = {}) {
  const base = { apiVersion: '', metadata: { name: 'x' } };
  const { of, publisherOf } = identities(
    aliases.map((prefixes) => ALIASES.parse({ ...base, kind: 'PackageAlias', spec: { prefixes } })),
    Object.entries(rewrites).map(([prefix, to]) =>
      IMAGE_CONFIGS.parse({
        ...base,
        kind: 'ImageConfig',
        spec: { matchImages: [{ prefix }], rewriteImage: { prefix: to } },
      }),
    ),
  );
  return {
    packages: (...references: string[]) => new Set(references.map(of)).size,
    publishers: (...references: string[]) => new Set(references.map(publisherOf)).size,
  };
}

describe('identities', () => {
  it('ignores versions and the spelling of a registry', () => {
    const digest = `sha256:${'a'.repeat(64)}`;
    expect(given([]).packages('docker.io/o/s3:v1', `index.docker.io/o/s3:v2@${digest}`, 'o/s3')).to.equal(1);
  });

  it('tells publishers apart by host, port and first segment', () => {
    expect(given([]).publishers('a.io/o/s3', 'a.io/o/deep/ec2')).to.equal(1);
    expect(given([]).publishers('a.io/o/s3', 'a.io:5000/o/s3', 'a.io/p/s3', 'b.io/o/s3')).to.equal(4);
  });

  it('follows aliases from one to the next, also when they nest', () => {
    const { packages, publishers } = given([
      ['a.io/x', 'b.io/y/'],
      ['b.io', 'c.io/proxy'],
    ]);
    expect(packages('a.io/x/s3', 'b.io/y/s3', 'c.io/proxy/y/s3')).to.equal(1);
    expect(publishers('a.io/x/s3', 'c.io/proxy/y/ec2')).to.equal(1);
    expect(publishers('c.io/proxy/y/s3', 'c.io/proxy/z/s3')).to.equal(2);
  });

  it('matches an alias on whole segments', () => {
    expect(given([['a.io/x', 'b.io/x']]).packages('a.io/xy/s3', 'b.io/xy/s3')).to.equal(2);
  });

  it('copes with an alias that contains itself', () => {
    expect(given([['a.io', 'a.io/mirror']]).packages('a.io/o/s3', 'a.io/mirror/mirror/o/s3')).to.equal(1);
  });

  it('takes a rewrite for an alias, even one that ends within a segment', () => {
    expect(given([], { 'a.io/o': 'm.io/cache/o' }).packages('a.io/o/s3:v1', 'm.io/cache/o/s3:v2')).to.equal(1);
    expect(given([], { 'a.io/o/provider-': 'm.io/o/p-' }).packages('a.io/o/provider-s3', 'm.io/o/p-s3')).to.equal(1);
  });

  it("keeps a family together, and strangers out, whatever a mirror's layout", () => {
    expect(given([], { 'a.io/o/s3': 'm.io/s3' }).publishers('a.io/o/s3', 'a.io/o/ec2')).to.equal(1);
    expect(given([], { 'a.io/o/provider-s': 'm.io/x/s' }).publishers('a.io/o/provider-s3', 'a.io/o/ec2')).to.equal(1);
    expect(given([], { 'a.io': 'm.io/cache' }).publishers('a.io/o/s3', 'a.io/p/s3')).to.equal(2);
    expect(given([], { 'a.io/': 'm.io/cache/a-' }).publishers('a.io/o/s3', 'a.io/p/s3')).to.equal(2);
    expect(given([['a.io/o', 'b.io']]).publishers('a.io/o/s3', 'b.io/ec2')).to.equal(1);
  });
});
