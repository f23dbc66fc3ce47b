// Kubeconfigs and registry settings that work with kubectl and docker, against a server with a private PKI.
import { once } from 'node:events';
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { createServer as createPlainServer } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import type { TLSSocket } from 'node:tls';
import { expect } from 'chai';
import { readSourceOptions } from '../../cmd/shared/registry.ts';
import { findConnection } from '../../pkg/client/kube/connection.ts';
import { openTransport } from '../../pkg/client/kube/transport.ts';
import { RegistryClient } from '../../pkg/client/oci/registry.ts';
import { needs, temporaryFolders } from '../supply/fixtures.ts';
import { issue, startSocksProxy } from '../support/tls.ts';

describe('connections', () => {
  const folder = temporaryFolders();
  let server: Server | undefined;
  let socks: Awaited<ReturnType<typeof startSocksProxy>>;
  let [dir, port] = ['', 0];

  before(async function () {
    needs(this, 'openssl');
    dir = folder();
    const [root, intermediate] = [issue(dir, 'root'), issue(dir, 'intermediate', 'root')];
    const { cert, key } = issue(dir, 'server', 'intermediate', 'IP:127.0.0.1,IP:10.96.0.1,DNS:api.test');
    issue(dir, 'client', 'root', 'DNS:client');
    issue(dir, 'other');
    const tls = { cert: cert + intermediate.cert, key, ca: root.cert, requestCert: true, rejectUnauthorized: false };
    // Answers with who is asking, in the form of a tag list.
    server = createServer(tls, ({ socket, headers }, response) => {
      const who = headers.authorization ?? (socket as TLSSocket).getPeerCertificate().subject?.CN ?? 'anonymous';
      response.end(JSON.stringify({ tags: [who] }));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    port = (server.address() as AddressInfo).port;
    socks = await startSocksProxy();
  });
  after(() => {
    server?.close().closeAllConnections();
    socks?.stop();
  });

  describe('to the API server', () => {
    const trusting = { 'certificate-authority': 'root.crt' };
    const certificate = { 'client-certificate': 'client.crt', 'client-key': 'client.key' };

    function connectionOf(cluster: object, user: object = {}, env = {}, encoding: BufferEncoding = 'utf8') {
      const config = {
        'current-context': 'c',
        contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
        clusters: [{ name: 'c', cluster: { server: `https://127.0.0.1:${port}`, ...cluster } }],
        users: [{ name: 'u', user }],
      };
      writeFileSync(join(dir, 'config'), `\ufeff${JSON.stringify(config)}`, encoding);
      return findConnection({ kubeconfig: join(dir, 'config'), env });
    }
    async function ask(...args: Parameters<typeof connectionOf>): Promise<string> {
      const transport = openTransport(await connectionOf(...args));
      const answer = transport.json({ method: 'GET', path: '/' }).finally(() => transport.close());
      return answer.then((body) => (body as { tags: string[] }).tags.join(), String);
    }

    for (const [what, cluster, user, answer] of [
      ['an intermediate as the authority', { 'certificate-authority': 'intermediate.crt' }, {}, /^anonymous/],
      ["the server's own certificate as the authority", { 'certificate-authority': 'server.crt' }, {}, /^anonymous/],
      ['another authority', { 'certificate-authority': 'other.crt' }, {}, /Check the kubeconfig's certificate-auth/],
      ['a tls-server-name', { ...trusting, 'tls-server-name': 'api.test' }, {}, /^anonymous/],
      ['an address as tls-server-name', { ...trusting, 'tls-server-name': '10.96.0.1' }, {}, /^anonymous/],
      ['a wrong address as tls-server-name', { ...trusting, 'tls-server-name': '10.96.0.2' }, {}, /does not match/],
      ['no verification', { 'insecure-skip-tls-verify': true }, {}, /^anonymous/],
      [
        'a plugin beside a certificate',
        trusting,
        { ...certificate, exec: { apiVersion: '', command: './none' } },
        /^client/,
      ],
      ['a token beside a missing token file', trusting, { token: 't', tokenFile: 'none' }, /^Bearer t/],
    ] as const) {
      it(`with ${what}`, async () => expect(await ask(cluster, user)).to.match(answer));
    }

    it('reads UTF-16', async () => expect(await ask(trusting, certificate, {}, 'utf16le')).to.equal('client'));

    it("trusts the system's store, unless the kubeconfig has an authority", async () => {
      const env = { SSL_CERT_FILE: join(dir, 'root.crt') };
      expect(await ask({})).to.include('certificate');
      expect(await ask({}, {}, env)).to.equal('anonymous');
      expect(await ask({ 'certificate-authority': 'other.crt' }, {}, env)).to.include('certificate');
    });

    it('goes through a SOCKS5 proxy, which looks the name up', async () => {
      const cluster = { ...trusting, server: `https://api.test:${port}` };
      expect(await ask({ ...cluster, 'proxy-url': `socks5://me:p%40ss@${socks.host}` }, certificate)).to.equal(
        'client',
      );
      expect(socks.asked).to.eql(['api.test']);
      const refused = await ask(cluster, {}, { HTTPS_PROXY: `socks5://me:hunter2@${socks.host}` });
      expect(refused).to.include(`proxy ${socks.host}`).and.include('Authentication').and.not.include('hunter2');
    });

    it('bypasses the proxy for a range in NO_PROXY', async () => {
      const env = { HTTPS_PROXY: socks.host, no_proxy: '10.96.0.0/12' };
      expect((await connectionOf({ server: 'https://10.96.0.1' }, {}, env)).proxy).to.equal(undefined);
      expect((await connectionOf({ server: 'https://10.0.0.1' }, {}, env)).proxy?.host).to.equal(socks.host);
    });

    it('sends no credential without TLS, and takes a bare host for kubectl proxy', async () => {
      const plain = createPlainServer(({ headers }, response) =>
        response.end(JSON.stringify({ tags: [headers.authorization ?? 'anonymous'] })),
      );
      await once(plain.listen(0, '127.0.0.1'), 'listening');
      const host = `127.0.0.1:${(plain.address() as AddressInfo).port}`;
      const answers = [await ask({ server: `http://${host}` }, { token: 't' }), await ask({ server: host })];
      plain.close();
      expect(answers).to.eql(['anonymous', 'anonymous']);
    });
  });

  describe('to a registry', () => {
    async function ask(env: NodeJS.ProcessEnv, host = '127.0.0.1'): Promise<string> {
      const client = new RegistryClient(await readSourceOptions({}, env));
      const tags = client.repository({ registry: `${host}:${port}`, repository: 'a/b' }).tags();
      return tags.finally(() => client.close()).then(String, String);
    }

    it('trusts SSL_CERT_FILE and SSL_CERT_DIR, past a damaged certificate', async () => {
      const cas = folder();
      writeFileSync(join(cas, 'a.pem'), '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n');
      copyFileSync(join(dir, 'intermediate.crt'), join(cas, 'b.pem'));
      expect(await ask({})).to.include('not trusted');
      expect(await ask({ SSL_CERT_FILE: join(dir, 'root.crt') })).to.equal('anonymous');
      expect(await ask({ SSL_CERT_DIR: `${join(cas, 'none')}:${cas}` })).to.equal('anonymous');
    });

    it("takes a CA and a client certificate from Docker's certs.d", async () => {
      const DOCKER_CONFIG = folder();
      const own = join(DOCKER_CONFIG, 'certs.d', `127.0.0.1:${port}`);
      mkdirSync(own, { recursive: true });
      const files = { 'root.crt': 'ca.crt', 'client.crt': 'client.cert', 'client.key': 'client.key' };
      for (const [from, to] of Object.entries(files)) copyFileSync(join(dir, from), join(own, to));
      expect(await ask({ DOCKER_CONFIG })).to.equal('client');
    });

    it('goes through a SOCKS5 proxy', async () => {
      const env = { SSL_CERT_FILE: join(dir, 'root.crt'), HTTPS_PROXY: `socks5h://me:p%40ss@${socks.host}` };
      expect(await ask(env, 'api.test')).to.equal('anonymous');
      expect(await ask({ ...env, HTTPS_PROXY: `socks5://me:x@${socks.host}` }, 'api.test')).to.include('wants a login');
    });
  });
});
