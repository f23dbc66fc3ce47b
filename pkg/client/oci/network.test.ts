import { expect } from 'chai';
import { isLocal } from '../net/hosts.ts';
import { environmentProxyFor, proxyFor, proxySettingsOf } from '../net/proxy.ts';
import { parseChallenges } from './challenge.ts';
import { Tokens } from './tokens.ts';
import { RegistryTransport } from './transport.ts';

describe('network rules', () => {
  const local = ['localhost:5000', 'a.localhost', '127.0.0.1:1', '[::1]', '10.1.2.3', '172.31.0.1', '192.168.0.1'];
  const remote = ['127.0.0.1.example.com', 'notlocalhost', '172.32.0.1', '[2001:db8::1]', 'r.io'];
  it('falls back to HTTP for local and private addresses alone', () => {
    expect([...local, ...remote].filter((host) => isLocal(new URL(`http://${host}`)))).to.deep.equal(local);
  });

  const cases = [
    ['', 'r.io', true],
    ['', '127.0.0.1:5000', false],
    ['*', 'r.io', false],
    ['a.io, R.io', 'x.r.io', false],
    ['r.io', 'xr.io', true],
    ['.r.io', 'r.io', true],
    ['*.r.io', 'x.r.io', false],
    ['r.io:443', 'r.io', false],
    ['r.io:5000', 'r.io', true],
    ['10.0.0.0/8', '10.9.9.9:5000', false],
    ['10.0.0.0/99', '10.9.9.9', true],
    ['[2001:db8::1]:443', '[2001:db8::1]', false],
  ] as const;
  for (const [noProxy, host, proxied] of cases) {
    it(`with NO_PROXY="${noProxy}", reaches ${host} ${proxied ? 'through the proxy' : 'directly'}`, () => {
      const [url, env] = [new URL(`https://${host}`), { HTTPS_PROXY: 'proxy.test', NO_PROXY: noProxy }];
      expect(proxyFor(url, proxySettingsOf(env)) !== undefined).to.equal(proxied);
      expect(environmentProxyFor(url, env) !== undefined).to.equal(proxied);
    });
  }

  it('lets a registry point neither down to HTTP nor at a metadata service', () => {
    // `follow` only judges an address. It sends nothing.
    const follow = (target: string) =>
      new RegistryTransport({ plainHttp: ['old.test'] }).follow(new URL('https://r.test'), target);
    expect(() => follow('http://r.test/token')).to.throw('--plain-http r.test');
    expect(() => follow('http://10.0.0.1/')).to.throw('without TLS');
    expect(() => follow('https://169.254.0.1/')).to.throw('metadata');
    expect(() => follow('file:///x')).to.throw('no HTTP address');
    expect(follow('http://old.test/a').href).to.equal('http://old.test/a');
  });

  describe('a login', () => {
    // Nothing is sent: a Basic challenge is answered with a header alone, and a refused login reaches no token service.
    const authorize = (registry: string, challenge: string, credential?) =>
      new Tokens(new RegistryTransport({ plainHttp: ['10.0.0.2'] }))
        .authorization({ base: new URL(registry), challenge: parseChallenges(challenge)[0], credential, scopes: [] })
        .catch(String);
    const login = { origin: 'a test', username: 'me', password: 'secret' };

    it('goes over TLS, to loopback, and to a host of --plain-http', async () => {
      for (const registry of ['https://10.0.0.1', 'http://127.0.0.1:5000', 'http://10.0.0.2']) {
        expect(await authorize(registry, 'Basic', login)).to.equal(`Basic ${btoa('me:secret')}`);
      }
    });

    it('does not go over HTTP to a private address, be that the registry or its token service', async () => {
      expect(await authorize('http://10.0.0.1', 'Basic', login)).to.include('--plain-http 10.0.0.1');
      expect(await authorize('http://10.0.0.1', 'Basic')).to.equal(undefined);
      expect(await authorize('http://127.0.0.1', 'Bearer realm="http://10.0.0.3/token"', login)).to.include(
        '--plain-http 10.0.0.3',
      );
    });
  });
});
