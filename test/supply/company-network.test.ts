// Debian's docker-registry with TLS from a private CA and a password, directly and through tinyproxy.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect } from 'chai';
import { readSourceOptions, type RegistryFlags } from '../../cmd/shared/registry.ts';
import { createProcessGroup, type Process, type ProcessGroup } from '../../pkg/command/sandbox/processes.ts';
import { freePorts } from '../../pkg/command/sandbox/waiting.ts';
import { run } from '../support/commands.ts';
import { crd } from '../support/packages.ts';
import { tool } from '../support/sandbox.ts';
import { issue } from '../support/tls.ts';
import { until } from '../support/until.ts';
import { needs, pullSecret, sourceWith, temporaryFolders, type Surroundings } from './fixtures.ts';
import { failureOf, meta, tarOf, yamlOf } from './images.ts';
import { TestRegistry } from './server.ts';

/** robot, with the password s3cret. */
const HTPASSWD = 'robot:$2b$04$KqnS20t2.fznu8b2kZ1IqePyjiWICUypNvZqRlrYSLEjkimyTlFoK';

function listening(port: number): Promise<boolean> {
  return until(`port ${port}`, async () => {
    const socket = connect(port, '127.0.0.1');
    await once(socket, 'connect');
    return socket.destroy().destroyed;
  });
}

describe('a private registry on a company network', () => {
  const folder = temporaryFolders();
  let group: ProcessGroup | undefined;
  let proxy: Process;
  let [dir, host, proxyHost, image] = ['', '', '', ''];

  before(async function () {
    needs(this, 'docker-registry');
    needs(this, 'tinyproxy', 'tinyproxy-bin');
    needs(this, 'openssl');
    const [port = 0, proxyPort = 0] = await freePorts(2);
    [dir, host, proxyHost] = [folder(), `127.0.0.1:${port}`, `127.0.0.1:${proxyPort}`];
    image = `${host}/acme/s3:v1`;
    const write = (name: string, content: string | Buffer) => (
      writeFileSync(join(dir, name), content),
      join(dir, name)
    );

    issue(dir, 'ca');
    issue(dir, 'server', 'ca', 'IP:127.0.0.1');
    const config = {
      version: '0.1',
      storage: { inmemory: {} },
      http: { addr: host, tls: { certificate: join(dir, 'server.crt'), key: join(dir, 'server.key') } },
      auth: { htpasswd: { realm: 'private', path: write('htpasswd', HTPASSWD) } },
    };
    group = await createProcessGroup(process.env);
    group.start('registry', 'docker-registry', ['serve', write('registry.yaml', JSON.stringify(config))]);
    const proxyConfig = `Port ${proxyPort}\nListen 127.0.0.1\nBasicAuth me gate\nLogLevel Connect\n`;
    proxy = group.start('proxy', 'tinyproxy', ['-d', '-c', write('proxy.conf', proxyConfig)]);
    await Promise.all([listening(port), listening(proxyPort)]);

    write('config.json', JSON.stringify({ auths: { [host]: { username: 'robot', password: 's3cret' } } }));
    const layer = write('layer.tar', await tarOf({ 'package.yaml': yamlOf(meta(), crd('buckets.acme.io')) }));
    const env = { DOCKER_CONFIG: dir, SSL_CERT_FILE: join(dir, 'ca.crt') };
    const pushed = await run(await tool('crane'), ['append', '-f', layer, '-t', image], { env });
    expect(pushed.code, pushed.stderr).to.equal(0);
  });
  after(() => group?.stop());

  async function source(flags: RegistryFlags, more: Surroundings = {}, login = 'robot:s3cret') {
    const secrets = [pullSecret('login', host, login)];
    return sourceWith({ ...(await readSourceOptions(flags, {})), secrets, accountSecrets: ['login'], ...more });
  }
  const trusting = () => ({ caBundlePath: join(dir, 'ca.crt') });
  // HTTPS_PROXY never covers loopback, where these servers are.
  const through = (login: string) => {
    const url = new URL(`http://${login}@${proxyHost}`);
    return { proxy: { https: url, http: url, bypass: [] } };
  };

  it('pulls an image in Docker media types, with a CA bundle or a CA for that registry', async () => {
    for (const flags of [trusting(), { registryCa: [`${host}=${join(dir, 'ca.crt')}`] }]) {
      const packages = await source(flags);
      expect((await packages.load(image)).objects.map(({ name }) => name)).to.deep.equal(['buckets.acme.io']);
      expect(await packages.tags(`${host}/acme/s3`)).to.deep.equal(['v1']);
      expect(await packages.resolve(`${host}/acme/s3:v2`)).to.equal(undefined);
    }
  });

  it("does not trust another registry's CA, and does not fall back to HTTP for that", async () => {
    const packages = await source({ registryCa: [`other.test=${join(dir, 'ca.crt')}`] });
    expect((await failureOf(packages.load(image))).message)
      .to.include('not trusted')
      .and.include('--ca-bundle-path');
  });

  it('names the secret with the wrong password', async () => {
    const { message } = await failureOf((await source(trusting(), {}, 'robot:hunter2')).load(image));
    expect(message).to.include('401 unauthorized').and.include('pull secret login').and.not.include('hunter2');
  });

  it('pulls through a proxy that wants a password of its own', async () => {
    const refused = await failureOf((await source(trusting(), through('me:hunter2'))).load(image));
    expect(refused.message).to.include(`proxy ${proxyHost}`).and.not.include('hunter2');
    expect((await (await source(trusting(), through('me:gate'))).load(image)).objects).to.have.length(1);
    await until('the proxy to log the tunnel', () => proxy.log().includes(`CONNECT ${host}`));
  });

  it('reaches a registry without TLS through the proxy too', async () => {
    const plain = await new TestRegistry().start();
    await (
      await source({}, through('me:gate'))
    )
      .load(await plain.publish('acme/old:v1', meta()))
      .finally(() => plain.stop());
    expect(
      plain
        .requestsFor('/blobs/')
        .map(({ headers }) => headers.via)
        .join(),
    ).to.include('tinyproxy');
  });
});
