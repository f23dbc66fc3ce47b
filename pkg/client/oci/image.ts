// Reads container images and assembles new ones. An assembled image does not depend on when or where it was built.
import { z } from 'zod';
import { canonicalJson } from '../../util/hash.ts';
import { jsonAs } from '../../util/json.ts';
import { collect, enforce } from '../../util/limits.ts';
import { lazyBlob, descriptorOf, rawManifest, type Artifact } from './artifact.ts';
import { ContentError } from './errors.ts';
import { type Layer, OCI_LAYER } from './layer.ts';
import { REGISTRY_LIMITS } from './limits.ts';
import {
  digestOf,
  OCI_INDEX,
  OCI_MANIFEST,
  parseManifest,
  type BlobSource,
  type Descriptor,
  type ImageManifest,
} from './manifest.ts';
import type { Reference } from './reference.ts';
import { bytesOf } from './spool.ts';

const OCI_CONFIG = 'application/vnd.oci.image.config.v1+json';
const DOCKER_LAYER = /^application\/vnd\.docker\.image\.rootfs\.diff\.tar(?:\.(\w+))?$/;

const Words = z.array(z.string()).nullish();

export const ImageConfiguration = z.looseObject({
  os: z.string().nullish(),
  architecture: z.string().nullish(),
  variant: z.string().nullish(),
  config: z
    .looseObject({ Entrypoint: Words, Cmd: Words, Env: Words, Labels: z.record(z.string(), z.string()).nullish() })
    .nullish(),
  rootfs: z.object({ diff_ids: Words }).nullish(),
});
export type ImageConfiguration = z.infer<typeof ImageConfiguration>;

export interface Image {
  /** Such as `linux/amd64` or `linux/arm/v7`. */
  readonly platform: string;
  readonly configuration: ImageConfiguration;
  readonly layers: readonly Layer[];
}

export const DEFAULT_PLATFORM = 'linux/amd64';

/** A platform as `os/architecture[/variant]`. The default variants, arm64's v8 and amd64's v1, are left out. */
export function platformOf({ os, architecture, variant }: Pick<ImageConfiguration, 'os' | 'architecture' | 'variant'>) {
  const platform = [os || 'linux', architecture || 'amd64', variant].filter(Boolean).join('/');
  return platform.replace(/(arm64)\/v8$|(amd64)\/v1$/, '$1$2');
}

export function emptyImage(platform: string): Image {
  return { platform, configuration: {}, layers: [] };
}

/**
 * Reads the image of each platform behind a tag or digest. Undefined when there is no such manifest. `home` is the
 * repository from which a push can mount the layers.
 */
export async function readImages(source: BlobSource, version: string, home?: Reference): Promise<Image[] | undefined> {
  async function visit(bytes: Buffer, entry: Descriptor | undefined, depth: number): Promise<Image[]> {
    enforce(REGISTRY_LIMITS.indexDepth, depth);
    const manifest = parseManifest(bytes);
    if (!manifest.manifests) return [await readImage(source, manifest, entry, home)];
    const images: Image[] = [];
    // Build tools list their attestations under the platform unknown/unknown.
    for (const child of manifest.manifests.filter(({ platform }) => platform?.os !== 'unknown')) {
      const found = await source.manifest(child.digest);
      if (!found) throw new ContentError(`its index lists ${child.digest}, which is not there`);
      images.push(...(await visit(found.bytes, child, depth + 1)));
    }
    return images;
  }
  const top = await source.manifest(version);
  return top && visit(top.bytes, undefined, 0);
}

async function readImage(
  source: BlobSource,
  manifest: ImageManifest,
  entry?: Descriptor,
  home?: Reference,
): Promise<Image> {
  const bytes = manifest.config && (await collect(source.blob(manifest.config), REGISTRY_LIMITS.manifest));
  const configuration = bytes && jsonAs(ImageConfiguration, bytes);
  if (!configuration) throw new ContentError('it is no container image: it has no readable configuration');
  const layers = (manifest.layers ?? []).map((layer, index) => ({
    ...lazyBlob(source, layer, home),
    mediaType: layer.mediaType.replace(
      DOCKER_LAYER,
      (_all, packing?: string) => OCI_LAYER + (packing ? `+${packing}` : ''),
    ),
    annotations: layer.annotations,
    diffId: configuration.rootfs?.diff_ids?.[index] ?? '',
  }));
  return { platform: platformOf(ImageConfiguration.parse(entry?.platform ?? configuration)), configuration, layers };
}

/** Assembles images for publishing: a plain manifest for one image, and an index for several. */
export function artifactOf(images: readonly Image[]): Artifact {
  const built = images.map((image) => ({ platform: platformFields(image), artifact: assembleManifest(image) }));
  if (built.length === 1 && built[0]) return built[0].artifact;
  const manifests = built.map(({ platform, artifact }) => ({ ...descriptorOf(artifact), platform }));
  const children = built.map(({ artifact }) => artifact);
  return { ...rawManifest({ mediaType: OCI_INDEX, manifests }), blobs: [], children };
}

function platformFields({ platform }: Image) {
  const [os, architecture, variant] = platform.split('/');
  return { architecture, os, variant };
}

/**
 * The manifest and configuration blob of one image. The configuration's `history` is dropped, because it would no
 * longer match the layers.
 */
function assembleManifest(image: Image): Artifact {
  const rootfs = { type: 'layers', diff_ids: image.layers.map(({ diffId }) => diffId) };
  const text = canonicalJson({ ...image.configuration, ...platformFields(image), rootfs, history: undefined });
  const config = { ...bytesOf(text), digest: digestOf(text) };
  const manifest = rawManifest({
    mediaType: OCI_MANIFEST,
    config: { mediaType: OCI_CONFIG, digest: config.digest, size: config.size },
    layers: image.layers.map(({ mediaType, digest, size, annotations }) => ({ mediaType, digest, size, annotations })),
  });
  return { ...manifest, blobs: [config, ...image.layers], children: [] };
}
