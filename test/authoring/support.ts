// Registries, files and images for the curation tests.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, writeFile } from 'node:fs/promises';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect } from 'chai';
import { dump, loadAll } from 'js-yaml';
import { extract } from 'tar-stream';
import { gunzipSync } from 'node:zlib';
import { createProcessGroup } from '../../pkg/command/sandbox/processes.ts';
import { freePorts, untilUp } from '../../pkg/command/sandbox/waiting.ts';
import { tarOf } from '../supply/images.ts';
import { run, xfam, type RunOptions } from '../support/commands.ts';
import { crd } from '../support/packages.ts';
import { tool } from '../support/sandbox.ts';

export interface Registry {
  readonly host: string;
  /** A folder that goes when the registry stops. */
  readonly dir: string;
  stop(): Promise<void>;
}

export async function startRegistry(): Promise<Registry> {
  const group = await createProcessGroup(process.env);
  const host = `127.0.0.1:${(await freePorts(1))[0]}`;
  const server = group.start('crane', await tool('crane'), ['registry', 'serve', '--address', host]);
  await untilUp([server], async () => (await fetch(`http://${host}/v2/`)).ok);
  return { host, dir: group.dir, stop: () => group.stop() };
}

/**
 * Stands before crane's registry and adds what others have: blobs that belong to one repository, mounts, and the
 * referrers API. It records each write, and refuses those that `refuse` picks.
 */
export async function startProxy(registry: Registry) {
  const [held, referrers] = [new Set<string>(), new Map<string, object[]>()];

  async function answer(request: IncomingMessage): Promise<Response> {
    const [method, url, body] = [
      request.method,
      new URL(`http://${registry.host}${request.url}`),
      await buffer(request),
    ];
    const [, name, area, item = ''] = /^\/v2\/(.+)\/(blobs|manifests|referrers)\/(.*)$/.exec(url.pathname) ?? [];
    const [mount, uploaded] = [url.searchParams.get('mount'), url.searchParams.get('digest')];
    const kind = area === 'manifests' ? (item.includes(':') ? 'manifest' : 'tag') : mount ? 'mount' : 'blob';
    if (method === 'PUT' || mount) {
      const write = `${kind} ${name} ${mount ?? uploaded ?? item}`;
      if (proxy.refuse(write)) return new Response('{}', { status: 400 });
      proxy.writes.push(write);
    }
    if (area === 'referrers') return Response.json({ manifests: referrers.get(`${name} ${item}`) ?? [] });
    if (area === 'blobs' && method === 'HEAD' && !held.has(`${name} ${item}`)) return new Response('', { status: 404 });
    if (mount ?? uploaded) held.add(`${name} ${mount ?? uploaded}`);
    if (mount) return new Response('', { status: 201 });

    const type = request.headers['content-type'] ?? '';
    const manifest = kind === 'manifest' && method === 'PUT' ? JSON.parse(body.toString()) : {};
    if (manifest.subject) {
      const key = `${name} ${manifest.subject.digest}`;
      referrers.set(key, [...(referrers.get(key) ?? []), { mediaType: type, digest: item, size: body.length }]);
    }
    return fetch(url, { method, headers: { 'content-type': type }, body: body.length > 0 ? body : undefined });
  }

  const server = createServer((request, response) => {
    answer(request)
      .then(async (reply) => {
        response.writeHead(reply.status, Object.fromEntries(reply.headers)).end(Buffer.from(await reply.arrayBuffer()));
      })
      .catch(() => response.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const proxy = {
    host: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    /** Such as `tag acme/provider-x v1.0.0`. The others start with `blob`, `mount` or `manifest`. */
    writes: [] as string[],
    refuse: (_write: string) => false,
    stop: () => server.close().closeAllConnections(),
  };
  return proxy;
}

export async function crane(...args: string[]): Promise<string> {
  const { code, stdout, stderr } = await run(await tool('crane'), args);
  expect(code, stderr).to.equal(0);
  return stdout.trim();
}

/** Runs `xfam family`, which must succeed, and gives its JSON. */
export async function family(args: readonly string[], options?: RunOptions) {
  const { code, stdout, stderr } = await xfam(['family', ...args, '-o', 'json'], options);
  expect(code, stderr).to.equal(0);
  return JSON.parse(stdout);
}

/** Runs `xfam family`, which must exit with `status`, and gives all that it printed. */
export async function refusal(args: readonly string[], status = 1): Promise<string> {
  const { code, stdout, stderr } = await xfam(['family', ...args]);
  expect(code, stderr).to.equal(status);
  expect(stderr).not.to.match(/\n\s+at /);
  return stdout + stderr;
}

export async function writeFiles(dir: string, files: Record<string, string | Buffer>): Promise<string> {
  for (const [name, content] of Object.entries(files)) {
    await mkdir(dirname(join(dir, name)), { recursive: true });
    await writeFile(join(dir, name), content);
  }
  return dir;
}

/** With a comment and odd spacing, which any rewriting would lose. */
export function crdText(name: string): string {
  return `# ${name},   as written\n${dump(crd(name), { noRefs: true })}\n`;
}

/** An image with one layer for each of `layers`, made by crane. */
export async function pushLayers(
  dir: string,
  reference: string,
  platform: string,
  ...layers: Record<string, string>[]
) {
  const flags: string[] = [];
  for (const [index, files] of layers.entries()) {
    await writeFiles(dir, { [`layer${index}.tar`]: await tarOf(files) });
    flags.push('-f', join(dir, `layer${index}.tar`));
  }
  await crane('append', ...flags, '-t', reference);
  await crane('mutate', reference, '--entrypoint', 'provider', '--set-platform', platform);
}

/** The package.yaml of a published package, or with `upbound` its examples, read without the code under test. */
export async function packageText(reference: string, role = 'base'): Promise<string> {
  const [, host, path, tag] = /^([^/]+)\/(.+):([^:]+)$/.exec(reference) ?? [];
  const get = (what: string) => fetch(`http://${host}/v2/${path}/${what}`);
  let manifest = JSON.parse(await (await get(`manifests/${tag}`)).text());
  if (manifest.manifests) manifest = JSON.parse(await (await get(`manifests/${manifest.manifests[0].digest}`)).text());
  const bases = manifest.layers.filter(
    ({ annotations }: { annotations?: Record<string, string> }) => annotations?.['io.crossplane.xpkg'] === role,
  );
  expect(bases).to.have.length(1);
  const entries = extract();
  entries.end(gunzipSync(await (await get(`blobs/${bases[0].digest}`)).arrayBuffer()));
  for await (const entry of entries) {
    expect(entry.header.name).to.equal(role === 'base' ? 'package.yaml' : '.up/examples.yaml');
    return (await buffer(entry)).toString();
  }
  return '';
}

/** As `docker save` writes an image: with its layer uncompressed. */
export async function savedImage(architecture: string, program: string): Promise<Buffer> {
  const layer = await tarOf({ 'usr/local/bin/provider': program });
  const rootfs = { type: 'layers', diff_ids: [`sha256:${createHash('sha256').update(layer).digest('hex')}`] };
  return tarOf({
    'one/layer.tar': layer,
    'config.json': JSON.stringify({ os: 'linux', architecture, config: { Entrypoint: ['provider'] }, rootfs }),
    'manifest.json': JSON.stringify([
      { Config: 'config.json', RepoTags: ['runtime:latest'], Layers: ['one/layer.tar'] },
    ]),
  });
}

export async function metaOf(reference: string): Promise<unknown> {
  return loadAll(await packageText(reference))[0];
}
