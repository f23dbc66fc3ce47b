// The interfaces for reading and writing images, which registries and OCI layouts both implement.
import { getSystemErrorMap } from 'node:util';
import { messageOf, UserError } from '../../util/errors.ts';
import { enforce } from '../../util/limits.ts';
import { RegistryError } from './errors.ts';
import { REGISTRY_LIMITS } from './limits.ts';
import {
  digestOf,
  OCI_INDEX,
  OCI_MANIFEST,
  parseManifest,
  type BlobSource,
  type Descriptor,
  type ImageManifest,
  type RawManifest,
} from './manifest.ts';
import { formatReference, versionOf, type Reference } from './reference.ts';
import type { Bytes } from './spool.ts';

/** One repository, in a registry or in a layout. A version is a tag or a digest. */
export interface ImageRepository extends BlobSource {
  manifest(version: string): Promise<RawManifest | undefined>;
  resolve(version: string): Promise<string | undefined>;
  tags(): Promise<string[]>;
  referrers(digest: string): Promise<Descriptor[]>;
}

export interface ImageSource {
  repository(reference: Reference): ImageRepository;
}

export interface ImageTarget extends ImageSource {
  /** Uploads a blob, unless the repository already has it. */
  putBlob(repository: Reference, blob: Blob): Promise<void>;
  /** Stores a manifest under its digest, without a tag. */
  putManifest(repository: Reference, manifest: RawManifest): Promise<void>;
  /** Points the reference's tag, or else just its digest, at a manifest that has been stored. */
  name(reference: Reference, manifest: RawManifest): Promise<void>;
}

export interface Blob extends Bytes {
  readonly digest: string;
  /** A repository that already has this blob, from which a push can mount it. */
  readonly home?: Reference;
}

/** A manifest with all that it points to. Blobs are not read until they are needed. */
export interface Artifact extends RawManifest {
  readonly blobs: readonly Blob[];
  readonly children: readonly Artifact[];
}

export function descriptorOf({ mediaType, digest, bytes }: RawManifest): Descriptor {
  return { mediaType, digest, size: bytes.length };
}

export function rawManifest(manifest: ImageManifest & { readonly mediaType: string }): RawManifest {
  const bytes = Buffer.from(JSON.stringify({ schemaVersion: 2, ...manifest }));
  return { digest: digestOf(bytes), mediaType: manifest.mediaType, bytes };
}

/**
 * The media type that the manifest declares, or else the one that its fields imply. The Content-Type header is not
 * used.
 */
export function mediaTypeOf({ mediaType, manifests }: ImageManifest): string {
  return mediaType ?? (manifests ? OCI_INDEX : OCI_MANIFEST);
}

/** A blob that is read from `images` only when it is opened. */
export function lazyBlob(images: BlobSource, descriptor: Descriptor, home?: Reference): Blob {
  return { digest: descriptor.digest, size: descriptor.size, home, open: () => images.blob(descriptor) };
}

/** Reads a manifest and, for an index, every manifest below it. Undefined when there is no such image. */
export async function readArtifact(from: ImageSource, reference: Reference, depth = 0): Promise<Artifact | undefined> {
  enforce(REGISTRY_LIMITS.indexDepth, depth);
  const images = from.repository(reference);
  const raw = await images.manifest(versionOf(reference));
  if (!raw) return undefined;
  const manifest = parseManifest(raw.bytes);
  const children: Artifact[] = [];
  for (const { digest } of manifest.manifests ?? []) {
    const child = await readArtifact(from, { ...reference, digest }, depth + 1);
    if (!child) throw new RegistryError(`its index lists ${digest}, which is not there`);
    children.push(child);
  }
  const blobs = [manifest.config ?? [], manifest.layers ?? []]
    .flat()
    .filter(({ mediaType }) => !/foreign|nondistributable/.test(mediaType))
    .map((descriptor) => lazyBlob(images, descriptor, reference));
  return { ...raw, mediaType: mediaTypeOf(manifest), blobs, children };
}

/** Runs `work`, and rethrows any failure as a UserError of the form "Cannot <verb> <subject>: <cause>." */
export async function attempt<T>(verb: string, subject: Reference | string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    const name = typeof subject === 'string' ? subject : formatReference(subject);
    throw new UserError(`Cannot ${verb} ${name}: ${describeSystemError(cause).replace(/\.$/, '')}.`, { cause });
  }
}

/** The error's message. For a file system error, its description and path, without Node's code and system call. */
function describeSystemError(error: unknown): string {
  const { errno = 0, path } = error instanceof Error ? (error as NodeJS.ErrnoException) : {};
  const [, description] = (path !== undefined && getSystemErrorMap().get(errno)) || [];
  return description ? `${description} (${path})` : messageOf(error);
}
