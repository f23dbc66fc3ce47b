import { chmodSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { findConnection, type ConnectionOptions } from './connection.ts';
import type { Credential } from './credentials.ts';

describe('findConnection', () => {
  let dir: string;
  beforeEach(() => (dir = mkdtempSync(join(tmpdir(), 'xfam-test-'))));
  afterEach(() => rmSync(dir, { recursive: true }));

  function write(name: string, content: unknown): string {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), typeof content === 'string' ? content : JSON.stringify(content));
    return join(dir, name);
  }
  const config = (user: object, cluster: object = {}) => ({
    'current-context': 'here',
    contexts: [{ name: 'here', context: { cluster: 'c', user: 'u' } }],
    clusters: [{ name: 'c', cluster: { server: 'https://cluster.example:6443/prefix/', ...cluster } }],
    users: [{ name: 'u', user }],
  });
  const find = (options: Partial<ConnectionOptions>) =>
    findConnection({ ...options, env: { HOME: dir, ...options.env } });
  const login = async (user: object) =>
    (await find({ kubeconfig: write('config', config(user)) })).credentials.current();
  const failure = (promise: Promise<unknown>) => promise.then(() => 'no failure', String);
  const plugin = (script: string) => ({
    apiVersion: 'client.authentication.k8s.io/v1',
    command: process.execPath,
    args: ['-e', script],
    interactiveMode: 'Never',
  });

  it('merges files as kubectl does, with paths relative to each', async () => {
    const { users, ...rest } = config({ 'client-certificate': 'me.crt', 'client-key-data': btoa('KEY') });
    write('b/me.crt', 'CERT');
    const second = { ...config({}, { server: 'https://other.example' }), users };
    const KUBECONFIG = [write('a/config', rest), join(dir, 'absent'), write('b/config', second)].join(':');
    const connection = await find({ env: { KUBECONFIG } });
    expect(connection.server.href).to.equal('https://cluster.example:6443/prefix/');
    expect(await connection.credentials.current()).to.deep.include({ cert: 'CERT', key: 'KEY' });
  });

  it("uses a pod's account, and reads its token again once it is refused", async () => {
    write('ca.crt', 'CA');
    write('token', 'first\n');
    const env = { KUBERNETES_SERVICE_HOST: 'fd00::1', KUBERNETES_SERVICE_PORT: '443', HTTPS_PROXY: 'http://p.example' };
    const { credentials, ca, proxy } = await find({ env, accountDir: dir });
    expect({ ca, proxy }).to.deep.equal({ ca: 'CA', proxy: undefined });
    const first = await credentials.current();
    expect(first.authorization).to.equal('Bearer first');
    expect(first.expires).to.be.at.most(Date.now() + 60_000);
    write('token', 'second');
    credentials.refused(first);
    expect((await credentials.current()).authorization).to.equal('Bearer second');
    const elsewhere = find({ env: { ...env, KUBECONFIG: join(dir, 'typo') }, accountDir: dir });
    expect(await failure(elsewhere)).to.contain('There is no kubeconfig at');
  });

  it('runs a credential plugin once, and again when its token has expired', async () => {
    const script = `
      require('fs').appendFileSync(process.env.CALLS, process.env.KUBERNETES_EXEC_INFO + '\\n');
      const first = require('fs').readFileSync(process.env.CALLS, 'utf8').split('\\n').length === 2;
      console.log(JSON.stringify({ status: first ? { token: 'old', expirationTimestamp: '2020-01-01T00:00:00Z' } : { token: 'new' } }));`;
    const exec = { ...plugin(script), env: [{ name: 'CALLS', value: join(dir, 'calls') }], provideClusterInfo: true };
    const { credentials } = await find({ kubeconfig: write('config', config({ exec })) });
    const tokens: Credential[] = await Promise.all([credentials.current(), credentials.current()]);
    tokens.push(await credentials.current(), await credentials.current());
    expect(tokens.map((it) => it.authorization?.slice(7))).to.deep.equal(['old', 'old', 'new', 'new']);
    const calls = readFileSync(join(dir, 'calls'), 'utf8').trim().split('\n');
    expect(calls).to.have.length(2);
    expect(calls[0]).to.contain('cluster.example');
  });

  describe('with an OIDC token', () => {
    const token = (exp: number) =>
      ['{}', `{"exp":${exp}}`, ''].map((part) => Buffer.from(part).toString('base64url')).join('.');
    const user = (exp: number) => ({ 'auth-provider': { name: 'oidc', config: { 'id-token': token(exp) } } });

    it('uses one that has not expired', async () => {
      expect((await login(user(9e9))).authorization).to.equal(`Bearer ${token(9e9)}`);
    });

    it('has kubectl refresh one that has expired', async () => {
      const refreshed = write('refreshed', config(user(9e9)));
      chmodSync(
        write('bin/kubectl', `#!/bin/sh\n[ "$1" = --context=here ] && /bin/cp ${refreshed} "$KUBECONFIG"`),
        0o755,
      );
      const { credentials } = await find({
        kubeconfig: write('config', config(user(1))),
        env: { PATH: join(dir, 'bin') },
      });
      expect((await credentials.current()).authorization).to.equal(`Bearer ${token(9e9)}`);
    });

    it('says what to do when kubectl cannot refresh it', async () => {
      const { credentials } = await find({ kubeconfig: write('config', config(user(1))), env: { PATH: dir } });
      expect(await failure(credentials.current()))
        .to.contain('has expired')
        .and.not.contain(token(1));
    });
  });

  it('takes a proxy from the kubeconfig or the environment, but none for loopback', async () => {
    const proxyOf = async (cluster: object) =>
      (await find({ kubeconfig: write('config', config({}, cluster)), env: { https_proxy: 'env.example:1' } })).proxy
        ?.origin;
    expect(await proxyOf({ 'proxy-url': 'http://own.example' })).to.equal('http://own.example');
    expect(await proxyOf({})).to.equal('http://env.example:1');
    expect(await proxyOf({ server: 'https://127.0.0.1:6443' })).to.equal(undefined);
  });

  it('names the cause of each failure, and never a secret', async () => {
    const broken = await failure(find({ kubeconfig: write('broken', 'users:\n- user: {token: s3cret\n x: [') }));
    expect(broken)
      .to.match(/broken: line \d is not valid YAML/)
      .and.not.contain('s3cret');
    expect(await failure(find({ kubeconfig: join(dir, 'absent') }))).to.contain('no such file');
    expect(await failure(find({ kubeconfig: write('config', config({})), context: 'there' }))).to.contain(
      'has no context "there". It has here.',
    );
    expect(await failure(find({ kubeconfig: write('empty', '') }))).to.contain('selects no context');
    const missing = { ...plugin(''), command: './absent', installHint: 'Install it from the intranet.' };
    expect(await failure(login({ exec: missing }))).to.contain('Install it from the intranet.');
    expect(await failure(login({ exec: plugin('console.log("s3cret")') })))
      .to.contain('printed no token')
      .and.not.contain('s3cret');
  });
});
