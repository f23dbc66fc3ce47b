import { expect } from 'chai';
import { imageConfig } from '../../../test/supply/fixtures.ts';
import { settingsFor } from './image-configs.ts';

const login = (name: string) => ({ registry: { authentication: { pullSecretRef: { name } } } });

describe('ImageConfig matching', () => {
  it('rewrites once by the longest prefix, and matches the rest against the result', () => {
    const configs = [
      imageConfig('wide', 'up.io', { rewriteImage: { prefix: 'wrong.io' }, ...login('upstream') }),
      imageConfig('narrow', 'up.io/team', { rewriteImage: { prefix: 'mirror.io/t' } }),
      imageConfig('again', 'mirror.io', { rewriteImage: { prefix: 'wrong.io' }, ...login('mirror') }),
      imageConfig('longer', 'mirror.io/t/', { runtime: { configRef: { name: 'irsa' } } }),
    ];
    const settings = settingsFor('up.io/team/s3:v1', configs);
    expect(settings).to.include({ image: 'mirror.io/t/s3:v1', pullSecret: 'mirror' });
    expect(settings.applied).to.deep.equal([
      { name: 'narrow', reason: 'RewriteImage' },
      { name: 'again', reason: 'SetImagePullSecret' },
      { name: 'longer', reason: 'ConfigureRuntime' },
    ]);
  });

  it('breaks a tie the same way in any order', () => {
    const configs = [imageConfig('b', 'r.io', login('b')), imageConfig('a', 'r.io', login('a'))];
    expect([configs, configs.toReversed()].map((it) => settingsFor('r.io/ab', it).pullSecret)).to.deep.equal([
      'a',
      'a',
    ]);
  });

  for (const [prefix, image] of [
    ['r.io/team', 'R.IO/team/a:v1'],
    ['r.io/team', 'r.io.:443/team/a:v1'],
    ['docker.io/team', 'team/a:v1'],
    ['index.docker.io/team', 'docker.io/team/a:v1'],
  ] as const) {
    it(`holds ${image} to the signature policy of ${prefix}`, () => {
      const configs = [imageConfig('policy', prefix, { verification: { provider: 'Cosign' } })];
      expect(settingsFor(image, configs).verification).to.deep.equal({ provider: 'Cosign' });
    });
  }

  it("holds a mirrored package to the original name's signature policy, unless the mirror has its own", () => {
    const policy = (name: string, prefix: string) =>
      imageConfig(name, prefix, { verification: { provider: 'Cosign' } });
    const configs = [
      imageConfig('mirror', 'r.io/', { rewriteImage: { prefix: 'm.io/' } }),
      policy('original', 'r.io/team/'),
    ];
    const verifier = (all) =>
      settingsFor('r.io/team/a:v1', all).applied.find(({ reason }) => reason === 'VerifyImage')?.name;
    expect([verifier(configs), verifier([...configs, policy('own', 'm.io/')])]).to.deep.equal(['original', 'own']);
  });
});
