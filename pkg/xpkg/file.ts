// .xpkg files: an image as `docker save` writes it. An OCI layout with one image is read too.
import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { z } from 'zod';
import { rawManifest } from '../oci/artifact.ts';
import { ContentError, excerpt, jsonAs } from '../oci/errors.ts';
import { ImageSettings, OCI_LAYER } from '../oci/image.ts';
import { INDEX, Layout, type Files } from '../oci/layout.ts';
import { collect, REGISTRY_LIMITS } from '../oci/limits.ts';
import { OCI_MANIFEST, verified, type BlobSource, type Descriptor } from '../oci/manifest.ts';
import type { Bytes } from '../oci/spool.ts';
import { count } from '../util/text.ts';
import { layerLabel } from './build.ts';
import { LAYER_ANNOTATION } from './read.ts';

export interface LocatedImage {
  readonly source: BlobSource;
  readonly digest: string;
}

const SAVED_LIST = 'manifest.json';
const SavedImages = z.array(z.object({ Config: z.string(), Layers: z.array(z.string()) }));

export async function imageInFiles(files: Files): Promise<LocatedImage> {
  const list = await files(SAVED_LIST);
  if (list) return savedImage(files, sole(jsonAs(SavedImages, await whole(list)) ?? []));
  if (!(await files(INDEX))) throw new ContentError(`it is no .xpkg file: it has no ${SAVED_LIST}`);
  const layout = await Layout.read(files);
  return { source: layout, digest: sole([...new Set(layout.digests)]) };
}

function sole<T>([first, ...others]: readonly T[]): T {
  if (first !== undefined && others.length === 0) return first;
  throw new ContentError(`it holds ${first ? count(others.length + 1, 'image') : 'no image'}, and must hold one`);
}

function whole(bytes: Bytes): Promise<Buffer> {
  return collect(bytes.open(), REGISTRY_LIMITS.manifest);
}

/** The format has no manifest, so one is made up from its files and the labels that stand in for annotations. */
async function savedImage(files: Files, saved: z.infer<typeof SavedImages>[number]): Promise<LocatedImage> {
  const blobs = new Map<string, Bytes>();
  async function describe(name: string): Promise<{ descriptor: Descriptor; content: Bytes }> {
    const content = await files(posix.join('/', name).slice(1));
    if (!content) throw new ContentError(`its ${SAVED_LIST} names ${excerpt(name)}, which it does not hold`);
    const hash = createHash('sha256');
    for await (const chunk of content.open()) hash.update(chunk);
    const digest = `sha256:${hash.digest('hex')}`;
    blobs.set(digest, content);
    return { descriptor: { mediaType: OCI_LAYER, digest, size: content.size }, content };
  }

  const config = await describe(saved.Config);
  const labels = jsonAs(ImageSettings, await whole(config.content))?.config?.Labels ?? {};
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
