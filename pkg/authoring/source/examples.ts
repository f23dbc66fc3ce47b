// The example manifests that registries show beside a package. No installer reads them.
import { dirname, relative, sep } from 'node:path';
import { z } from 'zod';
import { readRootFile } from '../../client/oci/files.ts';
import { imageOf } from '../../client/oci/manifest.ts';
import { EXAMPLES_FILE, EXAMPLES_LAYER } from '../../format/xpkg/build.ts';
import type { LocatedImage } from '../../format/xpkg/file.ts';
import { PACKAGE_LIMITS } from '../../format/xpkg/limits.ts';
import { LAYER_ANNOTATION } from '../../format/xpkg/read.ts';
import { splitDocuments, type RawDocument } from '../../format/xpkg/yaml.ts';
import { UserError } from '../../util/errors.ts';
import { count } from '../../util/text.ts';
import { parseYaml } from '../../util/yaml/parse.ts';
import type { BuildContext } from './context.ts';
import { documentsInFile, isFolder, listFiles } from './folder.ts';

export interface ExampleDocument {
  /** The document's text, ending with a newline. */
  readonly text: string;
  /** Such as `Bucket.s3.aws.upbound.io`. Absent for what is no Kubernetes object. */
  readonly groupKind?: string;
  /** The service that upjet's annotation `meta.upbound.io/example-id` names. */
  readonly service?: string;
}

export interface ExampleFile {
  /** The folders that it lies in, from the examples folder down. */
  readonly folders: readonly string[];
  readonly documents: readonly ExampleDocument[];
}

const EXAMPLE_ID = 'meta.upbound.io/example-id';
const Example = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z
    .object({ annotations: z.object({ [EXAMPLE_ID]: z.string() }) })
    .optional()
    .catch(undefined),
});

/** Crossplane's tools end each file of the stream with this line. */
const END_OF_FILE = /^\.\.\.\s*$(?![^])/m;

/**
 * Reads the example files below `root`, except those in `skip`. A file that is not valid YAML is left out with a
 * warning.
 */
export async function examplesInFolder(root: string, skip: readonly string[], context: BuildContext) {
  if (!(await isFolder(root))) throw new UserError(`there is no folder ${root} to take the examples from`);
  const files: ExampleFile[] = [];
  for (const file of await listFiles(root, /\.ya?ml$/, skip)) {
    try {
      const documents: ExampleDocument[] = [];
      for await (const raw of documentsInFile(file)) documents.push(parseExample(raw));
      if (documents.length > 0) files.push({ folders: dirname(relative(root, file)).split(sep), documents });
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      context.warn(`The example ${file} is left out: ${error.message}.`);
    }
  }
  context.progress(`Found ${count(files.length, 'example file')} in ${root}`);
  return files;
}

/** Reads the example files from a package's examples layer. */
export async function examplesInImage({ source, digest }: LocatedImage, context: BuildContext) {
  const { layers } = await imageOf(source, digest);
  const files: ExampleFile[] = [];
  async function consume(chunks: AsyncIterable<Uint8Array>): Promise<void> {
    let documents: ExampleDocument[] = [];
    for await (const raw of splitDocuments(chunks)) {
      if (documents.length === 0) files.push({ folders: [], documents });
      try {
        documents.push(parseExample(raw));
      } catch (error) {
        if (!(error instanceof UserError)) throw error;
        context.warn(`An example of ${EXAMPLES_FILE} is left out: ${error.message}.`);
      }
      if (END_OF_FILE.test(raw.bytes.toString())) documents = [];
    }
  }
  const own = (layers ?? []).filter(({ annotations }) => annotations?.[LAYER_ANNOTATION] === EXAMPLES_LAYER);
  await readRootFile(source, own, { name: EXAMPLES_FILE, limit: PACKAGE_LIMITS.content, consume });
  return files;
}

function parseExample({ bytes, line }: RawDocument): ExampleDocument {
  const text = bytes.toString().replace(END_OF_FILE, '');
  const object = Example.safeParse(parseYaml(text, { line })).data;
  return {
    text: text.endsWith('\n') ? text : `${text}\n`,
    groupKind: object && `${object.kind}.${object.apiVersion.split('/')[0]}`,
    service: object?.metadata?.annotations[EXAMPLE_ID].split('/')[0],
  };
}

/** Joins example files into the one YAML stream that a package's examples layer holds. */
export function exampleStream(files: readonly ExampleFile[]): string {
  return files.map(({ documents }) => `${documents.map(({ text }) => `---\n${text}`).join('')}...\n`).join('');
}
