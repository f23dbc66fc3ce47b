// Registries that deny access to whatever does not exist yet.
import { expect } from 'chai';
import { rawManifest, type Artifact } from '../../pkg/client/oci/artifact.ts';
import { digestOf, OCI_MANIFEST } from '../../pkg/client/oci/manifest.ts';
import { publish } from '../../pkg/client/oci/publish.ts';
import { RegistryTarget } from '../../pkg/client/oci/push.ts';
import { parseReference } from '../../pkg/client/oci/reference.ts';
import { RegistryClient } from '../../pkg/client/oci/registry.ts';
import { bytesOf } from '../../pkg/client/oci/spool.ts';
import { basic, TestRegistry, type Answer, type Hook, type Seen } from './server.ts';

const LOGIN = basic('robot:s3cret');

function artifactOf(text: string): Artifact {
  const blob = { ...bytesOf(text), digest: digestOf(text) };
  const config = { mediaType: 'application/json', digest: blob.digest, size: blob.size };
  return { ...rawManifest({ mediaType: OCI_MANIFEST, config, layers: [] }), blobs: [blob], children: [] };
}

for (const [scheme, status] of [
  ['bearer', 401],
  ['basic', 401],
  ['basic', 403],
] as const) {
  describe(`a first push, with a ${scheme} login and ${status} for what is absent`, () => {
    let registry: TestRegistry;
    let stored: Map<string, string>;
    let readable: boolean;

    function answer({ method, url, body }: Seen): Answer {
      const name = url.searchParams.get('digest') ?? url.pathname.split('/').at(-1) ?? '';
      if (url.pathname === '/v2/') return [200];
      if (method === 'POST') return [202, { location: '/v2/acme/new/blobs/uploads/1' }];
      if (method === 'PUT') return (stored.set(name, digestOf(body)), [201]);
      return readable && stored.has(name) ? [200, { 'docker-content-digest': stored.get(name) }] : [status];
    }

    beforeEach(async () => {
      [registry, stored, readable] = [await new TestRegistry().start(), new Map(), true];
      const isLoggedIn = ({ headers }: Seen) => headers.authorization === LOGIN;
      const login: Hook =
        scheme === 'bearer'
          ? registry.withTokens(isLoggedIn)
          : (request) => (isLoggedIn(request) ? undefined : [401, { 'www-authenticate': 'Basic realm="r"' }]);
      registry.hook = (request, response) => login(request, response) ?? answer(request);
    });
    afterEach(() => registry.stop());

    function push(text: string, { password = 's3cret', dryRun = false } = {}): Promise<string> {
      const client = new RegistryClient({
        keychain: () => async () => ({ origin: 'test', username: 'robot', password }),
      });
      const item = { reference: parseReference(`${registry.host}/acme/new:v1`), artifact: artifactOf(text) };
      const published = publish(new RegistryTarget(client), [item], { dryRun, progress() {} });
      return published.then(([first]) => first?.change ?? '', String);
    }

    it('goes through, and the tag is guarded from then on', async () => {
      expect([await push('one'), await push('one')]).to.eql(['new', 'unchanged']);
      expect(await push('two')).to.include('already has other content');
    });

    it('does not take a wrong password for absence', async () => {
      expect(await push('one', { password: 'wrong', dryRun: true })).to.include('denies access');
    });

    it('moves no tag that the login cannot read', async () => {
      await push('one');
      readable = false;
      expect(await push('two')).to.include('denies access');
      expect(stored.get('v1')).to.equal(artifactOf('one').digest);
    });
  });
}
