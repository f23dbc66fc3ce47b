// Pushes package images without the code under test.
import { createHash } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import tar from 'tar-stream';

const MANIFEST = 'application/vnd.oci.image.manifest.v1+json';

function digestOf(data: Buffer): string {
  return `sha256:${createHash('sha256').update(data).digest('hex')}`;
}

async function send(method: string, url: URL, body?: Buffer, type = 'application/octet-stream'): Promise<Response> {
  const response = await fetch(url, { method, body, headers: { 'content-type': type } });
  const text = await response.text();
  if (!response.ok) throw new Error(`${method} ${url.href}: ${response.status} ${text}`);
  return response;
}

async function pushBlob(repository: URL, data: Buffer, mediaType: string) {
  const started = await send('POST', new URL('blobs/uploads/', repository));
  const target = new URL(started.headers.get('location') ?? '', repository);
  target.searchParams.set('digest', digestOf(data));
  await send('PUT', target, data);
  return { mediaType, digest: digestOf(data), size: data.length };
}

/** Pushes `host/path:tag` with these documents, YAML text or objects, as its package.yaml. Gives the digest. */
export async function pushImage(
  reference: string,
  documents: readonly (string | object)[],
  label = reference,
): Promise<string> {
  const [, host, path, tag] = /^([^/]+)\/(.+):([^:]+)$/.exec(reference) ?? [];
  const repository = new URL(`http://${host}/v2/${path}/`);
  const texts = documents.map((document) => (typeof document === 'string' ? document : JSON.stringify(document)));
  const pack = tar.pack();
  pack.entry({ name: 'package.yaml', mtime: new Date(0) }, texts.join('\n---\n'));
  pack.finalize();
  const archive = await buffer(pack);

  // The label gives each reference a digest of its own, unless two are given the same label.
  const rootfs = { type: 'layers', diff_ids: [digestOf(archive)] };
  const image = { architecture: 'amd64', os: 'linux', config: { Labels: { reference: label } }, rootfs };
  const [layer, config] = await Promise.all([
    pushBlob(repository, gzipSync(archive, { level: 1 }), 'application/vnd.oci.image.layer.v1.tar+gzip'),
    pushBlob(repository, Buffer.from(JSON.stringify(image)), 'application/vnd.oci.image.config.v1+json'),
  ]);
  const layers = [{ ...layer, annotations: { 'io.crossplane.xpkg': 'base' } }];
  const manifest = Buffer.from(JSON.stringify({ schemaVersion: 2, mediaType: MANIFEST, config, layers }));
  await send('PUT', new URL(`manifests/${tag}`, repository), manifest, MANIFEST);
  return digestOf(manifest);
}
