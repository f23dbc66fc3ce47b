// Streams the documents of a package's image.
import { setImmediate } from 'node:timers/promises';
import { ContentError } from '../oci/errors.ts';
import { readRootFile } from '../oci/files.ts';
import { enforce } from '../oci/limits.ts';
import { imageOf, type BlobSource, type Descriptor } from '../oci/manifest.ts';
import { PACKAGE_LIMITS } from './limits.ts';
import { splitDocuments, type RawDocument } from './yaml.ts';

export const PACKAGE_FILE = 'package.yaml';
export const LAYER_ANNOTATION = 'io.crossplane.xpkg';

function isBaseLayer(layer: Descriptor): boolean {
  return layer.annotations?.[LAYER_ANNOTATION] === 'base';
}

/**
 * Calls `visit` with each document of the package at `digest`, byte for byte and in order. Only when this resolves
 * has the layer matched its digest. Other work gets a turn between documents, so packages are read side by side.
 */
export async function readDocuments(
  source: BlobSource,
  digest: string,
  visit: (document: RawDocument) => Promise<void> | void,
  signal?: AbortSignal,
): Promise<void> {
  const layers = (await imageOf(source, digest, signal)).layers ?? [];
  const base = layers.find(isBaseLayer);

  async function consume(chunks: AsyncIterable<Uint8Array>): Promise<void> {
    let documents = 0;
    for await (const document of splitDocuments(chunks)) {
      enforce(PACKAGE_LIMITS.documents, ++documents);
      await visit(document);
      await setImmediate(undefined, { signal });
    }
  }

  const request = { name: PACKAGE_FILE, limit: PACKAGE_LIMITS.content, consume, signal };
  if (!(await readRootFile(source, base ? [base] : layers, request))) {
    throw new ContentError(
      `the image is no package: ${base ? 'its base layer' : 'it'} has no ${PACKAGE_FILE} at the root`,
    );
  }
}
