// Images built in memory, in every shape that a registry may serve.
import { createHash } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import tar from 'tar-stream';
import { OCI_INDEX, OCI_MANIFEST, verified, type BlobSource, type Descriptor } from '../../pkg/client/oci/manifest.ts';
import { messageOf } from '../../pkg/util/errors.ts';

export function meta(name = 'sample', more: object = {}): object {
  return { apiVersion: 'meta.pkg.crossplane.io/v1', kind: 'Provider', metadata: { name }, ...more };
}

export function yamlOf(...documents: readonly (string | object)[]): string {
  return documents.map((it) => (typeof it === 'string' ? it : JSON.stringify(it))).join('\n---\n');
}

export function tarOf(files: Readonly<Record<string, string | Buffer>>): Promise<Buffer> {
  const pack = tar.pack();
  for (const [name, content] of Object.entries(files)) pack.entry({ name, mtime: new Date(0) }, content);
  pack.finalize();
  return buffer(pack);
}

/** The error that `work` ends in. */
export async function failureOf(work: Promise<unknown>): Promise<Error> {
  const outcome = await work.then(
    () => undefined,
    (error: unknown) => (error instanceof Error ? error : new Error(messageOf(error))),
  );
  if (!outcome) throw new Error('Expected a failure');
  return outcome;
}

export class Images implements BlobSource {
  readonly blobs = new Map<string, Buffer>();
  /** The digests of the blobs that were read, in order. */
  readonly read: string[] = [];

  add(bytes: Buffer, mediaType = 'application/vnd.oci.image.layer.v1.tar+gzip', more: object = {}): Descriptor {
    const digest = `sha256:${createHash('sha256').update(bytes).digest('hex')}`;
    this.blobs.set(digest, bytes);
    return { mediaType, digest, size: bytes.length, ...more };
  }

  base(bytes: Buffer): Descriptor {
    return { ...this.add(bytes), annotations: { 'io.crossplane.xpkg': 'base' } };
  }

  image(layers: readonly Descriptor[], more: object = {}): Descriptor {
    const config = this.add(Buffer.from('{}'), 'application/vnd.oci.image.config.v1+json');
    const manifest = { schemaVersion: 2, mediaType: OCI_MANIFEST, config, layers, ...more };
    return this.add(Buffer.from(JSON.stringify(manifest)), manifest.mediaType);
  }

  index(manifests: readonly Descriptor[]): Descriptor {
    return this.add(Buffer.from(JSON.stringify({ schemaVersion: 2, mediaType: OCI_INDEX, manifests })), OCI_INDEX);
  }

  async package(...documents: readonly (string | object)[]): Promise<Descriptor> {
    return this.image([this.base(gzipSync(await tarOf({ 'package.yaml': yamlOf(...documents) }), { level: 1 }))]);
  }

  async manifest(digest: string) {
    const bytes = this.blobs.get(digest);
    return bytes && { bytes };
  }

  blob(descriptor: Descriptor): AsyncIterable<Uint8Array> {
    this.read.push(descriptor.digest);
    const bytes = this.blobs.get(descriptor.digest) ?? Buffer.alloc(0);
    const step = Math.max(7, Math.min(65_536, bytes.length >> 2));
    const chunks = Array.from({ length: Math.ceil(bytes.length / step) }, (_, n) =>
      bytes.subarray(n * step, (n + 1) * step),
    );
    return verified(chunks, descriptor);
  }
}
