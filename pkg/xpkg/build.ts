// Makes a package's image from its documents and its runtime.
import type { Artifact } from '../oci/artifact.ts';
import { artifactOf, buildLayer, emptyImage, USUAL_PLATFORM, type Image, type Layer } from '../oci/image.ts';
import { enforce } from '../oci/limits.ts';
import { bytesOf, joinBytes, type Bytes, type Spool } from '../oci/spool.ts';
import { PACKAGE_LIMITS } from './limits.ts';
import { LAYER_ANNOTATION, PACKAGE_FILE } from './read.ts';

/** The key under which an image's labels repeat a layer's annotation, for formats that have no annotations. */
export function layerLabel(digest: string): string {
  return `${LAYER_ANNOTATION}:${digest}`;
}

/** An image that is a package, less the layers that make it one. */
export function withoutPackage(image: Image): Image {
  const { config } = image.settings;
  const labels = Object.entries(config?.Labels ?? {}).filter(([key]) => !key.startsWith(layerLabel('')));
  return {
    ...image,
    settings: { ...image.settings, config: { ...config, Labels: Object.fromEntries(labels) } },
    layers: image.layers.filter(({ annotations }) => annotations?.[LAYER_ANNOTATION] === undefined),
  };
}

/** Each document must end its last line. `runtimes` has an image for each platform, or none. */
export async function buildPackage(
  documents: readonly Bytes[],
  runtimes: readonly Image[],
  spool: Spool,
): Promise<Artifact> {
  const separator = bytesOf('---\n');
  const content = joinBytes(documents.flatMap((document) => [separator, document]));
  enforce(PACKAGE_LIMITS.content, content.size);
  const layer = await buildLayer([{ name: PACKAGE_FILE, content }], spool);
  const images = runtimes.length > 0 ? runtimes : [emptyImage(USUAL_PLATFORM)];
  return artifactOf(images.map((image) => withPackage(image, layer)));
}

function withPackage({ platform, settings, layers }: Image, layer: Layer): Image {
  const Labels = { ...settings.config?.Labels, [layerLabel(layer.digest)]: 'base' };
  return {
    platform,
    settings: { ...settings, config: { ...settings.config, Labels } },
    layers: [...layers, { ...layer, annotations: { [LAYER_ANNOTATION]: 'base' } }],
  };
}
