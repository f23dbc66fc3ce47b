import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { readSourceOptions } from '../../cmd/shared/registry.ts';
import { ecrKeychain } from '../../pkg/client/oci/ecr-keychain.ts';
import { parseReference, sourceOf } from '../../pkg/client/oci/reference.ts';
import { RegistryTransport } from '../../pkg/client/oci/transport.ts';
import { imageConfig, pullSecret, secret, sourceWith, temporaryFolders } from './fixtures.ts';
import { failureOf, meta } from './images.ts';
import { basic, TestRegistry, type Seen } from './server.ts';

const LOGIN = 'robot:s3cret';
const hasLogin = ({ headers }: Seen) => headers.authorization === basic(LOGIN);

describe('logging in', () => {
  const folder = temporaryFolders();
  let registry: TestRegistry;
  let other: TestRegistry;
  let image: string;
  beforeEach(async () => {
    [registry, other] = await Promise.all([new TestRegistry().start(), new TestRegistry().start()]);
    image = await registry.publish('acme/s3:v1', meta());
    registry.hook = registry.withTokens(hasLogin);
  });
  afterEach(() => [registry, other].forEach((server) => server.stop()));
  const loggedIn = () =>
    sourceWith({ secrets: [pullSecret('login', registry.host, LOGIN)], accountSecrets: ['login'] });

  it("pools the package's secrets, the ImageConfig's and the account's, in that order", async () => {
    const legacy = secret('good', '.dockercfg', { [registry.host]: { username: 'robot', password: 's3cret' } });
    const secrets = [legacy, pullSecret('bad', registry.host, 'robot:hunter2')];
    const config = (name: string) => [
      imageConfig('c', registry.host, { registry: { authentication: { pullSecretRef: { name } } } }),
    ];
    await sourceWith({ secrets, configs: config('bad') }).load(image, { pullSecrets: ['missing', 'good'] });
    await sourceWith({ secrets, configs: config('good'), accountSecrets: ['bad'] }).load(image);
    const { message } = await failureOf(
      sourceWith({ secrets, accountSecrets: ['good'] }).load(image, { pullSecrets: ['bad'] }),
    );
    expect(message).to.include('401 unauthorized').and.include('pull secret bad').and.not.include('hunter2');
  });

  it('reuses a token and a connection, and renews a token that is refused or spent', async () => {
    const state = { token: 'first', expires_in: 300 };
    registry.hook = registry.withTokens(hasLogin, state);
    const source = loggedIn();
    await Promise.all([source.load(image), source.tags(sourceOf(image)), source.resolve(image)]);
    expect(registry.requestsFor('/token').map(({ url }) => url.searchParams.get('scope'))).to.deep.equal([
      'repository:acme/s3:pull',
    ]);
    const { connections } = registry;

    Object.assign(state, { token: 'second', expires_in: 1e-9 });
    await source.resolve(image);
    registry.seen.length = 0;
    await source.resolve(image);
    expect(registry.seen.map(({ url }) => url.pathname)).to.deep.equal(['/token', '/v2/acme/s3/manifests/v1']);
    expect(registry.connections).to.equal(connections);
  });

  it("does not lend one package's token to another that has no credentials", async () => {
    const source = sourceWith({ secrets: [pullSecret('login', registry.host, LOGIN)] });
    await source.resolve(image, { pullSecrets: ['login'] });
    expect(await failureOf(source.resolve(image))).to.include({ status: 401 });
  });

  it('trades an identity token by OAuth2, and not at an address that it is redirected to', async () => {
    const secrets = [
      secret('login', '.dockerconfigjson', { auths: { [registry.host]: { identitytoken: 'refresh-me' } } }),
    ];
    registry.hook = registry.withTokens(({ body }) =>
      body.includes('grant_type=refresh_token&refresh_token=refresh-me'),
    );
    await sourceWith({ secrets }).load(image, { pullSecrets: ['login'] });

    const guard = registry.hook;
    registry.hook = (request, response) =>
      request.method === 'POST' ? [307, { location: `http://${other.host}/token` }] : guard(request, response);
    await failureOf(sourceWith({ secrets }).load(image, { pullSecrets: ['login'] }));
    expect(other.seen).to.deep.equal([]);
  });

  it('follows a redirect and a Link to another host without credentials, and answers no challenge there', async () => {
    await other.publish('acme/s3:v2', meta());
    const guard = registry.hook;
    registry.hook = (request, response) => {
      const there = `http://${other.host}${request.url.pathname}`;
      if (there.includes('/tags/')) return guard(request, response) ?? [200, { link: `<${there}>` }, '{"tags":["v1"]}'];
      return guard(request, response) ?? (there.includes('/blobs/') ? [302, { location: there }] : undefined);
    };
    await loggedIn().load(image);
    expect(await loggedIn().tags(sourceOf(image))).to.deep.equal(['v1', 'v2']);

    other.hook = other.withTokens(() => true);
    await failureOf(loggedIn().load(image));
    await failureOf(loggedIn().tags(sourceOf(image)));
    expect(other.seen.map(({ headers }) => headers.authorization)).to.deep.equal(Array(4).fill(undefined));
  });

  describe('with the Docker config', () => {
    async function machine(config: object, script = '') {
      const dir = folder();
      writeFileSync(join(dir, 'config.json'), JSON.stringify(config));
      writeFileSync(join(dir, 'docker-credential-test'), `#!/bin/sh\ncd ${dir}\n${script}`, { mode: 0o755 });
      const env = { DOCKER_CONFIG: dir, PATH: `${dir}:${process.env['PATH']}` };
      return { dir, source: sourceWith(await readSourceOptions({}, env)) };
    }

    it('asks a helper once, and again when its answer is refused', async () => {
      const script = `[ -f asked ] && pw=s3cret || pw=stale; cat >> asked; echo >> asked
        echo '{"Username":"robot","Secret":"'$pw'"}'`;
      const { dir, source } = await machine({ credHelpers: { [registry.host]: 'test' }, credsStore: 'absent' }, script);
      await source.load(image);
      expect(readFileSync(join(dir, 'asked'), 'utf8')).to.equal(`${registry.host}\n`.repeat(2));
    });

    it('falls back to its auths when the store has nothing', async () => {
      const auths = { [registry.host]: { username: 'robot', password: 's3cret' } };
      const { source } = await machine({ auths, credsStore: 'test' }, 'echo credentials not found in keychain; exit 1');
      expect((await source.load(image)).meta.name).to.equal('sample');
    });

    it('names a helper that is missing or fails, and never quotes it', async () => {
      const failure = async (credsStore: string) =>
        (await failureOf((await machine({ credsStore }, 'echo hunter2; exit 3')).source.load(image))).message;
      expect(await failure('absent')).to.include('docker-credential-absent is not on the PATH');
      expect(await failure('test'))
        .to.include('failed (3)')
        .and.not.include('hunter2');
      expect(await failure('../test')).to.include('no name of a credential helper');
    });
  });

  describe('to ECR, against a mock of AWS', () => {
    const ecr = parseReference('123456789012.dkr.ecr.eu-west-1.amazonaws.com/acme/s3');
    const keychain = (env: object) =>
      ecrKeychain({ AWS_ENDPOINT_URL: `http://${other.host}`, ...env }, new RegistryTransport({}));
    let tokenFile: string;
    beforeEach(() => {
      writeFileSync((tokenFile = join(folder(), 'token')), 'pod-token');
      other.hook = ({ url, headers, body }) => {
        if (body.includes('WebIdentityToken=pod-token') && body.includes('RoleArn=good')) {
          return [
            200,
            {},
            '<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>ROLE</AccessKeyId>' +
              '<SecretAccessKey>k</SecretAccessKey><SessionToken>t</SessionToken></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>',
          ];
        }
        if (url.pathname === '/agent' && headers.authorization === 'pod-token') {
          return [
            200,
            {},
            JSON.stringify({
              AccessKeyId: 'AGENT',
              SecretAccessKey: 'k',
              Token: 't',
              Expiration: '2100-01-01T00:00:00Z',
            }),
          ];
        }
        const key = /Credential=(\w+)\/\d{8}\/eu-west-1\/ecr\/aws4_request/.exec(headers.authorization ?? '')?.[1];
        if (!key || headers['x-amz-security-token'] !== 't')
          return [
            403,
            {},
            `<ErrorResponse><Error><Code>AccessDenied</Code><Message>${body.replaceAll('&', ' ')}</Message></Error></ErrorResponse>`,
          ];
        const authorizationToken = Buffer.from(`AWS:for-${key}`).toString('base64');
        return [
          200,
          {},
          JSON.stringify({ authorizationData: [{ authorizationToken, expiresAt: Date.now() / 1000 + 43_200 }] }),
        ];
      };
    });

    it("assumes the service account's role, and keeps the login until told to renew", async () => {
      const lookUp = keychain({ AWS_ROLE_ARN: 'good', AWS_WEB_IDENTITY_TOKEN_FILE: tokenFile });
      expect(await lookUp(ecr, false)).to.include({ username: 'AWS', password: 'for-ROLE' });
      await lookUp(ecr, false);
      expect(other.seen).to.have.length(2);
      await lookUp(ecr, true);
      expect(other.seen).to.have.length(4);
    });

    it('asks the Pod Identity agent', async () => {
      const agent = { AWS_CONTAINER_CREDENTIALS_FULL_URI: `http://${other.host}/agent` };
      const lookUp = keychain({ ...agent, AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: tokenFile });
      expect(await lookUp(ecr, false)).to.include({ password: 'for-AGENT' });
    });

    it('reports a refusal without the token', async () => {
      const error = await failureOf(
        keychain({ AWS_ROLE_ARN: 'bad', AWS_WEB_IDENTITY_TOKEN_FILE: tokenFile })(ecr, false),
      );
      expect(error.message).to.include('403 AccessDenied').and.not.include('pod-token');
    });

    it('sends nothing for another host, or without an identity', async () => {
      const lookalike = parseReference(`${ecr.registry}.evil.test/acme/s3`);
      const withRole = keychain({ AWS_ROLE_ARN: 'good', AWS_WEB_IDENTITY_TOKEN_FILE: tokenFile });
      expect([await withRole(lookalike, false), await keychain({})(ecr, false)]).to.deep.equal([undefined, undefined]);
      expect(other.seen).to.deep.equal([]);
    });
  });
});
