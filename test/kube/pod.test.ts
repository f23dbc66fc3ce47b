// The connection that a pod has, from its variables and mounted files through to a request.
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { createServer as createProxy } from 'node:http';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect } from 'chai';
import { findConnection } from '../../pkg/client/kube/connection.ts';
import { openTransport } from '../../pkg/client/kube/transport.ts';
import { needs, temporaryFolders } from '../supply/fixtures.ts';
import { issue } from '../support/tls.ts';

describe("a pod's connection", () => {
  const folder = temporaryFolders();
  const tunnels: string[] = [];
  let [accountDir, validToken] = ['', 'first'];
  let apiServer, proxy;

  before(async function () {
    needs(this, 'openssl');
    const dir = folder();
    const authority = issue(dir, 'root');
    accountDir = join(dir, 'account');
    mkdirSync(accountDir);
    writeFileSync(join(accountDir, 'ca.crt'), authority.cert);
    writeFileSync(join(accountDir, 'token'), `${validToken}\n`);
    const tls = issue(dir, 'server', 'root', 'IP:127.0.0.1,IP:::1,IP:::ffff:127.0.0.1,DNS:localhost');
    apiServer = createServer(tls, ({ url, headers }, response) => {
      response.statusCode = headers.authorization === `Bearer ${validToken}` ? 200 : 401;
      response.end(JSON.stringify({ url }));
    });
    // Only root may listen on port 443, so a tunnel leads each address under test to the server's real port.
    proxy = createProxy().on('connect', ({ url }, client) => {
      tunnels.push(url ?? '');
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      const upstream = connect(apiServer.address().port, '127.0.0.1').on('error', () => client.destroy());
      client.on('error', () => upstream.destroy());
      client.pipe(upstream).pipe(client);
    });
    await Promise.all([apiServer, proxy].map((server) => once(server.listen(0, '127.0.0.1'), 'listening')));
  });
  after(() => [apiServer, proxy].forEach((server) => server?.close().closeAllConnections()));

  const podConnection = (host, port) =>
    findConnection({
      accountDir,
      env: { HOME: accountDir, KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port },
    });

  for (const [host, port, dialled] of [
    ['127.0.0.1', '443', '127.0.0.1:443'],
    ['127.0.0.1', undefined, '127.0.0.1:443'],
    ['127.0.0.1', '6443', '127.0.0.1:6443'],
    ['LocalHost', '443', 'localhost:443'],
    ['::1', '443', '[::1]:443'],
    ['[::1]', '443', '[::1]:443'],
    ['0:0:0:0:0:0:0:1', '6443', '[::1]:6443'],
    ['0000:0000:0000:0000:0000:0000:0000:0001', '443', '[::1]:443'],
    ['::FFFF:127.0.0.1', '443', '[::ffff:7f00:1]:443'],
  ]) {
    it(`sends a request to host ${host}, port ${port}`, async () => {
      const connection = await podConnection(host, port);
      const transport = openTransport({ ...connection, proxy: new URL(`http://127.0.0.1:${proxy.address().port}`) });
      expect(await transport.json({ method: 'GET', path: '/version' }).finally(() => transport.close())).to.deep.equal({
        url: '/version',
      });
      expect(tunnels.at(-1)).to.equal(dialled);
    });
  }

  it('goes on with the new token after the kubelet has rotated it', async () => {
    const transport = openTransport(await podConnection('127.0.0.1', String(apiServer.address().port)));
    await transport.json({ method: 'GET', path: '/version' });
    validToken = 'second';
    writeFileSync(join(accountDir, 'token'), validToken);
    expect(await transport.json({ method: 'GET', path: '/api' }).finally(() => transport.close())).to.deep.equal({
      url: '/api',
    });
  });
});
