import { expect } from 'chai';
import { UsageError } from '../../pkg/util/errors.ts';
import { failureOf } from '../../test/supply/images.ts';
import { readSourceOptions, type RegistryFlags } from './registry.ts';

describe('registry flags', () => {
  it('reads sizes, hosts and the proxy variables', async () => {
    const env = { HOME: '/home/me', https_proxy: 'proxy.test:3128', NO_PROXY: 'a.test, .b.test' };
    const options = await readSourceOptions(
      { cacheSize: '2Mi', plainHttp: ['Old.test:80'], registryTimeout: '1m' },
      env,
    );
    expect(options).to.deep.include({ cacheDir: '/home/me/.cache/xfam', cacheBytes: 2 ** 21, plainHttp: ['old.test'] });
    expect([options.stallMs, options.proxy?.https?.href]).to.deep.equal([60_000, 'http://proxy.test:3128/']);
    expect(options.proxy?.bypass).to.include.members(['a.test', '.b.test', 'localhost']);
  });

  const wrong: readonly (readonly [RegistryFlags, NodeJS.ProcessEnv, string])[] = [
    [{ cacheSize: 'big' }, {}, '--cache-size'],
    [{ registryTimeout: '5' }, {}, '--registry-timeout'],
    [{ plainHttp: ['http://r.test'] }, {}, '--plain-http'],
    [{ registryCa: ['ca.pem'] }, {}, 'HOST=FILE'],
    [{ caBundlePath: 'no-such-file' }, {}, 'cannot read'],
    [{ caBundlePath: 'package.json' }, {}, 'no PEM certificate'],
    [{ trustedRoot: 'package.json' }, {}, 'no Sigstore trusted root'],
    [{}, { HTTPS_PROXY: 'socks4://me:hunter2@proxy.test' }, 'HTTPS_PROXY'],
  ];
  for (const [flags, env, words] of wrong) {
    it(`refuses with "${words}"`, async () => {
      const error = await failureOf(readSourceOptions(flags, env));
      expect(error).to.be.instanceOf(UsageError);
      expect(error.message).to.include(words).and.not.include('hunter2');
    });
  }
});
