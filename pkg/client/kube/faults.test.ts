// Faults that a real API server cannot be made to show on demand, played by a scripted server.
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect } from 'chai';
import { NAMESPACES } from '../../../apis/builtin.ts';
import { until } from '../../../test/support/until.ts';
import { SILENT } from '../../util/logger.ts';
import { createCaches } from './caches.ts';
import { kubeOver } from './client.ts';
import { renewing } from './credentials.ts';
import { openTransport, type Transport } from './transport.ts';

type Step = (response: ServerResponse, request: IncomingMessage) => unknown;

describe('the Kubernetes client, when things go wrong', () => {
  let server: Server;
  let transport: Transport;
  let stop: AbortController;
  let script: Step[];
  let seen: string[];

  beforeEach(async () => {
    [script, seen, stop] = [[], [], new AbortController()];
    server = createServer((request, response) => {
      const query = new URL(request.url ?? '', 'http://host').searchParams;
      seen.push(
        query.has('watch')
          ? `watch ${query.get('resourceVersion')}`
          : query.get('limit') === '1'
            ? 'version'
            : `${request.method} ${request.headers.authorization}`,
      );
      script.shift()?.(response, request);
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    let logins = 0;
    const credentials = renewing(() => Promise.resolve({ authorization: `token-${++logins}` }));
    transport = openTransport({
      server: new URL(`http://127.0.0.1:${(server.address() as AddressInfo).port}`),
      credentials,
    });
  });
  afterEach(async () => {
    stop.abort();
    await transport.close();
    server.close().closeAllConnections();
  });

  const item = (name: string, resourceVersion: string) => ({
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name, resourceVersion },
  });
  const reply =
    (status: number, body: object = {}, headers = {}): Step =>
    (response) =>
      response.writeHead(status, headers).end(JSON.stringify(body));
  const list = (resourceVersion: string, ...items: object[]) => reply(200, { metadata: { resourceVersion }, items });
  const line = (type: string, object: object) => `${JSON.stringify({ type, object })}\n`;
  const namespaces = () => kubeOver(transport).objects(NAMESPACES);
  const busy = reply(429, { message: 'slow down' }, { 'retry-after': '0' });
  const cut: Step = (_, request) => request.socket.destroy();

  it('waits out a 429, but not for ever', async () => {
    script = [busy, busy, reply(201, item('a', '1'))];
    expect((await namespaces().create(item('a', ''))).metadata.resourceVersion).to.equal('1');
    script = Array<Step>(20).fill(busy);
    expect(await namespaces().list().catch(String)).to.contain('slow down');
    expect(script).to.have.length(10);
  });

  it('goes on with a list whose continue token has expired', async () => {
    const lastPage: Step = (response, request) =>
      list('9', item(new URL(request.url ?? '', 'http://host').searchParams.get('continue') ?? '', '8'))(
        response,
        request,
      );
    script = [
      reply(200, { metadata: { resourceVersion: '2', continue: 'old' }, items: [item('a', '1')] }),
      reply(410, { reason: 'Expired', message: 'too old', metadata: { continue: 'offered' } }),
      lastPage,
    ];
    expect((await namespaces().list()).map(({ metadata }) => metadata.name)).to.deep.equal(['a', 'offered']);
  });

  it('logs in again once after a 401', async () => {
    script = [reply(401), reply(401)];
    expect(await namespaces().list().catch(String)).to.contain('refused the credentials');
    expect(seen).to.deep.equal(['GET token-1', 'GET token-2']);
  });

  it('repeats a read on a broken connection, and never a write', async () => {
    script = [cut, list('1'), cut];
    expect(await namespaces().list()).to.deep.equal([]);
    expect(await namespaces().create(item('a', '')).catch(String)).to.contain('Cannot reach the cluster');
    expect(seen).to.have.length(3);
  });

  it('resumes a cut or silent watch from its last event or bookmark, and lists again only after a 410', async () => {
    script = [
      list('5', item('a', '4')),
      (response) => response.end(line('ADDED', item('b', '6')) + line('ADDED', item('half', '7')).slice(0, 30)),
      list('8'),
      (response) => response.write(line('BOOKMARK', item('', '9'))),
      list('9'),
      (response) => response.end(line('ERROR', { code: 410, message: 'too old' })),
      list('20', item('b', '6'), item('c', '12')),
      (response) => response.flushHeaders(),
    ];
    const cache = await createCaches(transport, { signal: stop.signal, log: SILENT, silenceMs: 1500 }).objects(
      NAMESPACES,
    );
    await until('the script to end', () => script.length === 0, 15_000);
    expect(seen.slice(0, 8).join()).to.equal(
      'GET token-1,watch 5,version,watch 6,version,watch 9,GET token-1,watch 20',
    );
    expect(cache.list().map(({ metadata }) => metadata.name)).to.deep.equal(['b', 'c']);
  });

  for (const [what, steps, requests] of [
    ['versions have gone backwards', [list('7')], ['version']],
    ['the server was down, whatever its version now', [cut, cut], ['version', 'version']],
  ] as const) {
    it(`lists again when ${what}`, async () => {
      script = [
        list('9', item('lost', '8')),
        (response) => response.end(),
        ...steps,
        list('7', item('restored', '3')),
        (response) => response.flushHeaders(),
      ];
      const cache = await createCaches(transport, { signal: stop.signal, log: SILENT }).objects(NAMESPACES);
      await until('the script to end', () => script.length === 0, 15_000);
      expect(seen.slice(1)).to.deep.equal(['watch 9', ...requests, 'GET token-1', 'watch 7']);
      expect(cache.list().map(({ metadata }) => metadata.name)).to.deep.equal(['restored']);
    });
  }
});
