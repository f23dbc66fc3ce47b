// OCI manifests, indexes and blobs, whether they are in a registry, a layout or an archive.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import { jsonAs } from '../../util/json.ts';
import { enforce } from '../../util/limits.ts';
import { ContentError, RegistryError, shaped } from './errors.ts';
import { REGISTRY_LIMITS } from './limits.ts';

export const OCI_MANIFEST = 'application/vnd.oci.image.manifest.v1+json';
export const OCI_INDEX = 'application/vnd.oci.image.index.v1+json';
export const MANIFEST_TYPES = [
  OCI_MANIFEST,
  OCI_INDEX,
  'application/vnd.docker.distribution.manifest.v2+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
];

const Annotations = z.record(z.string(), z.string());

export const Descriptor = z.looseObject({
  mediaType: z.string().default(''),
  digest: z.string().regex(/^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$/, 'not a sha256 or sha512 digest'),
  size: z.int().nonnegative(),
  artifactType: z.string().nullish(),
  annotations: Annotations.nullish(),
  platform: z.looseObject({ os: z.string().nullish(), architecture: z.string().nullish() }).nullish(),
});
export type Descriptor = z.infer<typeof Descriptor>;

/** An index has `manifests`; an image has `config` and `layers`. Unknown fields are kept. */
export const ImageManifest = z.looseObject({
  mediaType: z.string().nullish(),
  artifactType: z.string().nullish(),
  manifests: z.array(Descriptor).nullish(),
  config: Descriptor.nullish(),
  layers: z.array(Descriptor).nullish(),
  subject: Descriptor.nullish(),
  annotations: Annotations.nullish(),
});
export type ImageManifest = z.infer<typeof ImageManifest>;

export interface RawManifest {
  readonly digest: string;
  readonly mediaType: string;
  readonly bytes: Buffer;
}

/** A repository, an OCI layout or an archive. What it gives has been checked against its digest: see `verified`. */
export interface BlobSource {
  /** Undefined when there is no such manifest. */
  manifest(digest: string, signal?: AbortSignal): Promise<{ readonly bytes: Buffer } | undefined>;
  blob(descriptor: Descriptor, signal?: AbortSignal): AsyncIterable<Uint8Array>;
}

/** The digest of `bytes`. It is a SHA-256 digest, unless `like` is a SHA-512 digest. */
export function digestOf(bytes: Uint8Array | string, like = ''): string {
  const algorithm = algorithmOf(like);
  return `${algorithm}:${createHash(algorithm).update(bytes).digest('hex')}`;
}

function algorithmOf(digest: string): string {
  return digest.startsWith('sha512:') ? 'sha512' : 'sha256';
}

/**
 * Passes the chunks on, and throws at the end unless they have the descriptor's size and digest. No chunk may be
 * trusted before the end.
 */
export async function* verified(
  chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  { digest, size }: Pick<Descriptor, 'digest' | 'size'>,
): AsyncGenerator<Uint8Array> {
  const hash = createHash(algorithmOf(digest));
  let seen = 0;
  for await (const chunk of chunks) {
    if ((seen += chunk.length) > size) break;
    hash.update(chunk);
    yield chunk;
  }
  if (seen !== size) throw new RegistryError(`blob ${digest} is corrupt: it does not have the ${size} bytes it should`);
  if (!digest.endsWith(`:${hash.digest('hex')}`)) {
    throw new RegistryError(`blob ${digest} is corrupt: its content does not match that digest`);
  }
}

export function parseManifest(bytes: Buffer): ImageManifest {
  enforce(REGISTRY_LIMITS.manifest, bytes.length);
  const value = jsonAs(z.looseObject({ schemaVersion: z.unknown().optional() }), bytes);
  if (!value) throw new ContentError('the manifest is not a JSON object');
  if (value.schemaVersion === 1) throw new ContentError('the manifest is in Docker schema 1; push the image anew');
  for (const list of [value['layers'], value['manifests']]) {
    if (Array.isArray(list)) enforce(REGISTRY_LIMITS.entries, list.length);
  }
  return shaped(ImageManifest, value, 'the manifest');
}

/** The image behind a digest. From an index: the first entry for linux/amd64 or for no platform, or a lone entry. */
export async function imageOf(source: BlobSource, digest: string, signal?: AbortSignal): Promise<ImageManifest> {
  for (let depth = 0; ; depth++) {
    enforce(REGISTRY_LIMITS.indexDepth, depth);
    const found = await source.manifest(digest, signal);
    if (!found) throw new RegistryError(`manifest ${digest} is not found`, { status: 404 });
    const manifest = parseManifest(found.bytes);
    if (!manifest.manifests) return manifest;
    digest = entryToRead(manifest.manifests).digest;
  }
}

/**
 * The entry of an index from which a package is read: the first for linux/amd64 or without a platform, or else the only
 * one.
 */
function entryToRead(entries: readonly Descriptor[]): Descriptor {
  // Build tools list their attestations under the platform unknown/unknown.
  const images = entries.filter(({ platform }) => platform?.os !== 'unknown');
  const usual = images.find(
    ({ platform }) => !platform || (platform.os === 'linux' && platform.architecture === 'amd64'),
  );
  const entry = usual ?? (images.length === 1 ? images[0] : undefined);
  if (!entry) throw new ContentError('the index has no image for linux/amd64');
  return entry;
}
