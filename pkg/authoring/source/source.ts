// Reads what a package is made from: a published package, an .xpkg file, an OCI layout, a YAML stream or a folder.
import { existsSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { join, relative } from 'node:path';
import type { PackageMeta } from '../../../apis/package-meta.ts';
import { ContentError } from '../../client/oci/errors.ts';
import { filesAt, filesIn, MARKER } from '../../client/oci/layout.ts';
import type { Spool } from '../../client/oci/spool.ts';
import { isTar } from '../../client/oci/tar.ts';
import { assemble, kindAndName } from '../../format/xpkg/assemble.ts';
import { imageInFiles, type LocatedImage } from '../../format/xpkg/file.ts';
import { readDocuments } from '../../format/xpkg/read.ts';
import { UserError } from '../../util/errors.ts';
import type { BuildContext } from './context.ts';
import { storeDocument, type StoredDocument, type StoredObject } from './documents.ts';
import { examplesInFolder, examplesInImage, type ExampleFile } from './examples.ts';
import { documentsInFile, expandPattern, isAlwaysSkipped, isFolder, listFiles } from './folder.ts';
import type { PackageLocation, SourceSpec } from './spec.ts';
import { findImage } from './versions.ts';

export interface SourceContent {
  readonly meta?: PackageMeta;
  /** The objects without repeats, sorted by kind and name. */
  readonly objects: readonly StoredObject[];
  readonly examples: readonly ExampleFile[];
  /** Set when the source is an image. */
  readonly image?: LocatedImage;
}

export const FAMILY_FILES = ['family.yaml', 'family.yml'];
const DOCUMENT_FILE = /\.(ya?ml|json)(\.gz)?$/i;

/** Reads the meta document, objects and examples from a package or from files. */
export async function readSource(spec: SourceSpec, context: BuildContext): Promise<SourceContent> {
  const { source, examples, conversionWebhook } = spec;
  const image = await locateImage(source, context);
  const [skipped = [], skippedExamples = []] = await expandIgnorePatterns(
    [source.name, examples || []].flat(),
    spec,
    context,
  );
  const content = image
    ? await readImagePackage(image, context.spool, conversionWebhook)
    : combineDocuments(await readFiles(spec, skipped, context.spool), context);
  if (examples) return { ...content, image, examples: await examplesInFolder(examples, skippedExamples, context) };
  return { ...content, image, examples: image && examples !== false ? await examplesInImage(image, context) : [] };
}

/**
 * For each folder, the paths in it that the spec's `ignore` patterns match. Warns of a pattern that matches nothing.
 */
async function expandIgnorePatterns(folders: readonly string[], { ignore = [] }: SourceSpec, context: BuildContext) {
  const ignored = folders.map((): string[] => []);
  for (const pattern of ignore.filter((it) => !isAlwaysSkipped(it))) {
    const found = await Promise.all(folders.map((folder) => expandPattern(folder, pattern)));
    for (const [index, paths] of found.entries()) ignored[index]?.push(...paths);
    if (found.flat().length === 0)
      context.warn(`Nothing in ${folders[0]} matches "${pattern}", which is to be ignored.`);
  }
  return ignored;
}

/** Whether `path` is an .xpkg file, a tarball or an OCI layout, as opposed to YAML files. */
export async function holdsImages(path: string): Promise<boolean> {
  const found = await stat(path).catch(() => undefined);
  if (found?.isDirectory()) return (await filesIn(path)(MARKER)) !== undefined;
  return found?.isFile() === true && (path.endsWith('.xpkg') || (await isTar(path)));
}

/** The image at a location in a registry or on disk. Undefined if the location holds YAML files. */
async function locateImage({ kind, name }: PackageLocation, context: BuildContext): Promise<LocatedImage | undefined> {
  if (kind === 'image') {
    const image = await findImage(context.source, name);
    if (!image) throw new UserError('it is not found in the registry');
    return image;
  }
  if (!existsSync(name)) {
    throw new UserError('there is no such file or folder, and a published package needs its registry and tag');
  }
  return (await holdsImages(name)) ? imageInFiles(await filesAt(name, context.spool)) : undefined;
}

/** Reads a package's documents from its image, and checks them as a package manager would. */
export async function readImagePackage(image: LocatedImage, spool: Spool, conversionWebhook?: boolean) {
  const documents: StoredDocument[] = [];
  await readDocuments(image.source, image.digest, async (raw) => {
    documents.push(...(await storeDocument(raw, spool, { conversionWebhook })));
  });
  const { meta } = assemble(
    documents.map((it) => ('meta' in it ? { role: 'meta', ...it } : { role: 'object', object: it, ...it })),
  );
  const objects = new Map(
    documents.flatMap((it) => ('meta' in it ? [] : [[kindAndName(it), it] as const])).toReversed(),
  );
  return { meta, objects: inOrder(objects) };
}

async function readFiles(spec: SourceSpec, ignored: readonly string[], spool: Spool): Promise<StoredDocument[]> {
  const root = spec.source.name;
  const inFolder = await isFolder(root);
  const usual = ['examples', ...FAMILY_FILES].map((name) => join(root, name));
  const skip = [...usual, ...ignored, ...(spec.specFiles ?? []), spec.examples || []].flat();
  const documents: StoredDocument[] = [];
  for (const file of inFolder ? await listFiles(root, DOCUMENT_FILE, skip) : [root]) {
    try {
      for await (const raw of documentsInFile(file)) {
        // Crossplane's tools read no JSON, so repositories keep the settings of other tools among their YAML.
        if (inFolder && file.endsWith('.json') && !raw.bytes.includes('apiVersion')) continue;
        documents.push(...(await storeDocument(raw, spool, { file, conversionWebhook: spec.conversionWebhook })));
      }
    } catch (error) {
      if (!(inFolder && error instanceof ContentError)) throw error;
      throw new UserError(`${error.message}. Mend the file, or leave it out with --ignore ${relative(root, file)}`);
    }
  }
  return documents;
}

/**
 * Combines the documents of several files. Throws for a second meta document, or for two copies of an object that
 * differ.
 */
function combineDocuments(documents: readonly StoredDocument[], context: BuildContext) {
  const [first, second] = documents.filter((document) => 'meta' in document);
  if (second) {
    throw new UserError(`it has meta documents at ${first?.place} and ${second.place}. Leave one out with --ignore`);
  }
  const objects = new Map<string, StoredObject>();
  for (const object of documents) {
    if ('meta' in object) continue;
    const earlier = objects.get(kindAndName(object));
    const where = `${kindAndName(object)} is at both ${earlier?.place} and ${object.place}`;
    if (!earlier) objects.set(kindAndName(object), object);
    else if (earlier.digest === object.digest) context.warn(`${where}. One copy is kept.`);
    else throw new UserError(`${where}, and the two differ. Remove one.`);
  }
  return { meta: first?.meta, objects: inOrder(objects) };
}

function inOrder(byName: ReadonlyMap<string, StoredObject>): StoredObject[] {
  return [...byName].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, object]) => object);
}
