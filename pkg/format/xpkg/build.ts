// Makes a package's image from its documents and its runtime.
import type { Artifact } from '../../client/oci/artifact.ts';
import { artifactOf, emptyImage, DEFAULT_PLATFORM, type Image } from '../../client/oci/image.ts';
import { buildLayer, type Layer } from '../../client/oci/layer.ts';
import { bytesOf, joinBytes, type Bytes, type Spool } from '../../client/oci/spool.ts';
import { enforce } from '../../util/limits.ts';
import { PACKAGE_LIMITS } from './limits.ts';
import { LAYER_ANNOTATION, PACKAGE_FILE } from './read.ts';

/** Where Crossplane's tools put a package's examples, and how they annotate that layer. */
export const EXAMPLES_FILE = '.up/examples.yaml';
export const EXAMPLES_LAYER = 'upbound';

/** The image label that repeats a layer's annotation, for formats such as `docker save` that have no annotations. */
export function layerLabel(digest: string): string {
  return `${LAYER_ANNOTATION}:${digest}`;
}

/** A package's image without its package.yaml and examples layers, which leaves the runtime. */
export function withoutPackage(image: Image): Image {
  const { config } = image.configuration;
  const labels = Object.entries(config?.Labels ?? {}).filter(([key]) => !key.startsWith(layerLabel('')));
  return {
    ...image,
    configuration: { ...image.configuration, config: { ...config, Labels: Object.fromEntries(labels) } },
    layers: image.layers.filter(({ annotations }) => annotations?.[LAYER_ANNOTATION] === undefined),
  };
}

/**
 * Adds a package.yaml of `documents`, and `examples` unless empty, to each runtime image. Each document must end with a
 * newline. Without runtimes, the package gets an empty image.
 */
export async function buildPackage(
  documents: readonly Bytes[],
  examples: Bytes,
  runtimes: readonly Image[],
  spool: Spool,
): Promise<Artifact> {
  const separator = bytesOf('---\n');
  const content = joinBytes(documents.flatMap((document) => [separator, document]));
  enforce(PACKAGE_LIMITS.content, content.size);
  enforce(PACKAGE_LIMITS.content, examples.size);
  const layers = new Map([['base', await buildLayer([{ name: PACKAGE_FILE, content }], spool)]]);
  if (examples.size > 0)
    layers.set(EXAMPLES_LAYER, await buildLayer([{ name: EXAMPLES_FILE, content: examples }], spool));
  const images = runtimes.length > 0 ? runtimes : [emptyImage(DEFAULT_PLATFORM)];
  return artifactOf(images.map((image) => [...layers].reduce(withLayer, image)));
}

function withLayer({ platform, configuration, layers }: Image, [role, layer]: [string, Layer]): Image {
  const Labels = { ...configuration.config?.Labels, [layerLabel(layer.digest)]: role };
  return {
    platform,
    configuration: { ...configuration, config: { ...configuration.config, Labels } },
    layers: [...layers, { ...layer, annotations: { [LAYER_ANNOTATION]: role } }],
  };
}
