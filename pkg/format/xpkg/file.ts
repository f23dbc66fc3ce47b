// .xpkg files: an image as `docker save` writes it. OCI layouts are read too.
import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { z } from 'zod';
import { rawManifest, type Artifact } from '../../client/oci/artifact.ts';
import { compressionOf } from '../../client/oci/compression.ts';
import { ContentError, excerpt } from '../../client/oci/errors.ts';
import { ImageConfiguration, readImages, type Image } from '../../client/oci/image.ts';
import { compressLayer, OCI_LAYER } from '../../client/oci/layer.ts';
import { filesAt, INDEX, OciLayout, type FileLookup } from '../../client/oci/layout.ts';
import { REGISTRY_LIMITS } from '../../client/oci/limits.ts';
import { OCI_MANIFEST, verified, type BlobSource, type Descriptor } from '../../client/oci/manifest.ts';
import { bytesOf, type Bytes, type Spool, writeWhole } from '../../client/oci/spool.ts';
import { writeTar } from '../../client/oci/tar.ts';
import { jsonAs } from '../../util/json.ts';
import { collect } from '../../util/limits.ts';
import { mapParallel } from '../../util/parallel.ts';
import { count } from '../../util/text.ts';
import { layerLabel } from './build.ts';
import { LAYER_ANNOTATION } from './read.ts';

export interface LocatedImage {
  readonly source: BlobSource;
  readonly digest: string;
}

const SAVED_LIST = 'manifest.json';
const SavedImages = z.array(z.object({ Config: z.string(), Layers: z.array(z.string()) }));

/** The one image in an .xpkg file or a layout. Throws if there are several. */
export async function imageInFiles(files: FileLookup): Promise<LocatedImage> {
  const [first, ...others] = await imagesInFiles(files);
  if (first && others.length === 0) return first;
  throw new ContentError(`it holds ${count(others.length + 1, 'image')}, and must hold one`);
}

/** Reads every image of a tarball or a layout, and compresses the layers for publishing. */
export async function readImageFile(path: string, spool: Spool): Promise<{ located: LocatedImage[]; images: Image[] }> {
  const located = await imagesInFiles(await filesAt(path, spool));
  const images = (await mapParallel(located, 1, readPlatformImages)).flat();
  // `docker save` leaves layers uncompressed. The package's own layers stay as they are, because the image's labels
  // name them by digest.
  const compressed = await mapParallel(images, 1, async (image) => ({
    ...image,
    layers: await mapParallel(image.layers, 2, async (layer) =>
      layer.mediaType === OCI_LAYER && !layer.annotations ? compressLayer(layer.open(), spool) : layer,
    ),
  }));
  return { located, images: compressed };
}

/** Writes one image, not an index, as an .xpkg file with the file names that Crossplane's tools use. */
export function writeXpkg(path: string, { blobs }: Artifact): Promise<void> {
  const files = blobs.map((content, index) => {
    return { name: index === 0 ? content.digest : `${content.digest.replace(/.*:/, '')}.tar.gz`, content };
  });
  const [Config, ...Layers] = files.map(({ name }) => name);
  const list = { name: SAVED_LIST, content: bytesOf(JSON.stringify([{ Config, RepoTags: null, Layers }])) };
  return writeWhole(path, writeTar([...new Map(files.map((file) => [file.name, file])).values(), list]));
}

async function readPlatformImages({ source, digest }: LocatedImage): Promise<Image[]> {
  const images = await readImages(source, digest);
  if (!images) throw new ContentError(`its ${INDEX} lists ${digest}, which is not there`);
  return images.filter(({ platform }) => !platform.startsWith('unknown/'));
}

/**
 * Finds the images of a tarball or layout. Docker writes both index.json and manifest.json. The index has every
 * platform and is preferred, unless it names images that are not in the archive.
 */
async function imagesInFiles(files: FileLookup): Promise<LocatedImage[]> {
  const list = await files(SAVED_LIST);
  const layout = (await files(INDEX)) && (await OciLayout.read(files));
  if (!list && !layout) throw new ContentError(`it is no image: it has no ${SAVED_LIST} and no ${INDEX}`);
  let images: LocatedImage[] = layout ? [...new Set(layout.digests)].map((digest) => ({ source: layout, digest })) : [];
  if (list && !(layout && (await mapParallel(images, 1, readPlatformImages).catch(() => undefined)))) {
    images = await mapParallel(jsonAs(SavedImages, await readSmallFile(list)) ?? [], 1, (saved) =>
      savedImage(files, saved),
    );
  }
  if (images.length === 0) throw new ContentError('it holds no image');
  return images;
}

function readSmallFile(bytes: Bytes): Promise<Buffer> {
  return collect(bytes.open(), REGISTRY_LIMITS.manifest);
}

/**
 * Builds a manifest for an image of `docker save`, which has none, from its files and from the labels that replace
 * layer annotations.
 */
async function savedImage(files: FileLookup, saved: z.infer<typeof SavedImages>[number]): Promise<LocatedImage> {
  const blobs = new Map<string, Bytes>();
  async function describe(name: string): Promise<{ descriptor: Descriptor; content: Bytes }> {
    const content = await files(posix.join('/', name).slice(1));
    if (!content) throw new ContentError(`its ${SAVED_LIST} names ${excerpt(name)}, which it does not hold`);
    const hash = createHash('sha256');
    let compression: string | undefined;
    for await (const chunk of content.open()) {
      compression ??= compressionOf(chunk);
      hash.update(chunk);
    }
    const digest = `sha256:${hash.digest('hex')}`;
    blobs.set(digest, content);
    return {
      descriptor: { mediaType: compression ? `${OCI_LAYER}+${compression}` : OCI_LAYER, digest, size: content.size },
      content,
    };
  }

  const config = await describe(saved.Config);
  const labels = jsonAs(ImageConfiguration, await readSmallFile(config.content))?.config?.Labels ?? {};
  const layers: Descriptor[] = [];
  for (const name of saved.Layers) {
    const { descriptor } = await describe(name);
    const role = labels[layerLabel(descriptor.digest)];
    layers.push(role ? { ...descriptor, annotations: { [LAYER_ANNOTATION]: role } } : descriptor);
  }
  const manifest = rawManifest({ mediaType: OCI_MANIFEST, config: config.descriptor, layers });
  const source: BlobSource = {
    manifest: () => Promise.resolve(manifest),
    blob: (descriptor) => verified(blobs.get(descriptor.digest)?.open() ?? [], descriptor),
  };
  return { source, digest: manifest.digest };
}
