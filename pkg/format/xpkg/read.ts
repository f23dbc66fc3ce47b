// Streams the documents of a package's image.
import { setImmediate } from 'node:timers/promises';
import { ContentError } from '../../client/oci/errors.ts';
import { readRootFile } from '../../client/oci/files.ts';
import { enforce, MIB } from '../../util/limits.ts';
import { imageOf, type BlobSource, type Descriptor } from '../../client/oci/manifest.ts';
import type { LargeRead } from './large-reads.ts';
import { PACKAGE_LIMITS } from './limits.ts';
import { splitDocuments, type RawDocument } from './yaml.ts';

export const PACKAGE_FILE = 'package.yaml';
export const LAYER_ANNOTATION = 'io.crossplane.xpkg';

export type DocumentVisitor = (document: RawDocument) => Promise<void> | void;

export interface ReadOptions {
  readonly signal?: AbortSignal;
  readonly large?: LargeRead;
}

/** All but a few real CRDs are smaller. */
const LARGE_DOCUMENT = MIB / 2;
/** That of zstd's default level. */
const LARGE_WINDOW = 2 * MIB;

function isBaseLayer(layer: Descriptor): boolean {
  return layer.annotations?.[LAYER_ANNOTATION] === 'base';
}

/**
 * Calls `visit` with each document of the package at `digest`, byte for byte and in order. Only when this resolves
 * has the layer matched its digest.
 */
export async function readDocuments(
  source: BlobSource,
  digest: string,
  visit: DocumentVisitor,
  { signal, large }: ReadOptions = {},
): Promise<void> {
  const layers = (await imageOf(source, digest, signal)).layers ?? [];
  const base = layers.find(isBaseLayer);

  const consume = (chunks: AsyncIterable<Uint8Array>) => visitDocuments(chunks, visit, { signal, large });
  const onWindow = async (bytes: number) => (bytes > LARGE_WINDOW ? large?.keep() : undefined);
  const request = { name: PACKAGE_FILE, limit: PACKAGE_LIMITS.content, consume, onWindow, signal };
  if (!(await readRootFile(source, base ? [base] : layers, request))) {
    throw new ContentError(
      `the image is no package: ${base ? 'its base layer' : 'it'} has no ${PACKAGE_FILE} at the root`,
    );
  }
}

/** Other work runs between documents, so packages are read side by side. */
export async function visitDocuments(
  chunks: AsyncIterable<Uint8Array>,
  visit: DocumentVisitor,
  { signal, large }: ReadOptions,
): Promise<void> {
  let documents = 0;
  const onGrowth = (bytes: number) => (bytes > LARGE_DOCUMENT ? large?.begin() : undefined);
  for await (const document of splitDocuments(chunks, onGrowth)) {
    enforce(PACKAGE_LIMITS.documents, ++documents);
    await visit(document);
    large?.pause();
    await setImmediate(undefined, { signal });
  }
}
