// Reads what `-f` names: a family file, or the crossplane.yaml of one package.
import { existsSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { z } from 'zod';
import { META_GROUP, MetaDocument } from '../../../apis/package-meta.ts';
import { isTemplate, packageNameOf } from '../../format/family/template.ts';
import type { Document } from '../../format/manifests/document.ts';
import { typeOf } from '../../format/manifests/objects.ts';
import { throwProblems } from '../../format/manifests/problems.ts';
import { readDocuments } from '../../format/manifests/read.ts';
import { parseStrictly } from '../../format/manifests/strict.ts';
import { UserError } from '../../util/errors.ts';
import { commonSpecOf, FamilyFile, familySpecOf } from './family-file.ts';
import { Annotations, Dependencies, Labels, ObjectName, VersionConstraint } from './fields.ts';
import { isFolder, refuseEscape } from './folder.ts';
import { emptyMeta } from './meta.ts';
import { FAMILY_FILES, holdsImages } from './source.ts';
import type { BuildSpec, PackageLocation, SinglePackageSpec } from './spec.ts';

const META_FILES = ['crossplane.yaml', 'crossplane.yml'];

/** The schema of crossplane.yaml. Package managers ignore an unknown field, so a misspelt one is refused here. */
const CrossplaneFile = MetaDocument.extend({
  metadata: z.object({ name: ObjectName, labels: Labels.optional(), annotations: Annotations.optional() }),
  spec: z
    .object({
      crossplane: z.object({ version: VersionConstraint }).optional(),
      dependsOn: Dependencies.optional(),
      capabilities: z.array(z.string()).optional(),
      controller: z.looseObject({}).optional(),
      image: z.string().optional(),
    })
    .optional(),
});

/**
 * Reads a family file or a crossplane.yaml. `path` is the file, its folder, or `-` for standard input, for which paths
 * are relative to the working directory.
 */
export async function loadSpec(path: string, stdin?: NodeJS.ReadableStream): Promise<BuildSpec> {
  const file = (await isFolder(path)) ? firstIn(path, [...FAMILY_FILES, ...META_FILES]) : path;
  if (!file) throw new UserError(`${path} has no family.yaml and no crossplane.yaml.${adviceForMissingFile(path)}`);
  const documents = await readValidDocuments(file, stdin);
  const single = await specFromMetaFile(file, documents);
  if (single) return single;

  const [document, another] = documents;
  if (!document) throw new UserError(`${file} is empty. It should describe a family or a package.`);
  if (another) throwProblems([{ ...another.locate(), message: 'This file must hold one document, and has more.' }]);
  const [written, folder] = [parseOrThrow(document, FamilyFile), dirname(file)];
  const spec = isTemplate(written.package)
    ? familySpecOf(written, folder)
    : await singleSpecFromFamilyFile(written, folder);
  const examples = spec.examples ?? (await usualExamples(spec.source, folder));
  const binaries = spec.runtime?.kind === 'binaries' ? spec.runtime.folder : [];
  const paths = [spec.source.kind === 'path' ? spec.source.name : [], examples || [], binaries].flat();
  for (const path of paths.filter(existsSync)) await refuseEscape(folder, path);
  return { ...spec, examples, specFiles: [file, ...(spec.specFiles ?? [])] };
}

/**
 * The default folder of examples: `examples` in the source folder, or else in `repository`. Without `repository`, the
 * folder above `package` is tried, as in Crossplane's templates. Undefined for an image, which holds its own examples.
 */
export async function usualExamples({ kind, name }: PackageLocation, repository?: string) {
  if (kind === 'image' || (await holdsImages(name))) return undefined;
  const above = /^(.*)[\\/]package([\\/]crds)?$/.exec(resolve(name))?.[1];
  for (const folder of [name, repository ?? (above && (relative('.', above) || '.'))]) {
    if (folder && (await isFolder(join(folder, 'examples')))) return join(folder, 'examples');
  }
  return undefined;
}

/**
 * The build spec for a crossplane.yaml. Undefined unless one of `documents` is a meta document. Any other documents are
 * objects of the package.
 */
async function specFromMetaFile(file: string, documents: readonly Document[]): Promise<SinglePackageSpec | undefined> {
  const document = documents.find((it) => typeOf(it).apiVersion.startsWith(META_GROUP));
  if (!document) return undefined;
  const metaDocument = parseOrThrow(document, CrossplaneFile);
  const source = { kind: 'path', name: dirname(file) } as const;
  const hasInlineObjects = documents.length > 1;
  const spec = { source, examples: await usualExamples(source), specFiles: hasInlineObjects ? [] : [file] };
  return { ...spec, kind: 'package', to: metaDocument.metadata.name, metaDocument, hasInlineObjects };
}

/** The build spec for a family file whose `package` has no `{service}`, and so describes one package. */
async function singleSpecFromFamilyFile(written: FamilyFile, folder: string): Promise<SinglePackageSpec> {
  const spec = commonSpecOf(written, folder);
  const file = firstIn(spec.source.name, META_FILES);
  const found = file === undefined ? undefined : await specFromMetaFile(file, await readValidDocuments(file));
  const kind = written.meta?.kind;
  if (found && kind && kind !== found.metaDocument.kind) {
    throw new UserError(`meta.kind is ${kind}, but ${file} describes a ${found.metaDocument.kind}. Remove meta.kind.`);
  }
  const metaDocument = found?.metaDocument ?? (kind && emptyMeta(packageNameOf(written.package), kind));
  if (metaDocument) return { ...found, ...spec, kind: 'package', metaDocument };
  throw new UserError(
    `${written.package} has no {service}, so it is one package, but ${spec.source.name} has no crossplane.yaml. ` +
      'Put {service} in it for a family, or give meta.kind.',
  );
}

async function readValidDocuments(file: string, stdin?: NodeJS.ReadableStream): Promise<readonly Document[]> {
  const { documents, problems } = await readDocuments([file], stdin);
  throwProblems(problems);
  return documents;
}

function parseOrThrow<T>(document: Document, schema: z.ZodType<T>): T {
  const { value, problems } = parseStrictly(document, schema);
  throwProblems(problems);
  return value ?? schema.parse(document.value);
}

/** The path of the first of `names` that exists in `folder`. */
export function firstIn(folder: string, names: readonly string[]): string | undefined {
  return names.map((name) => join(folder, name)).find(existsSync);
}

/** A sentence that points to a similar file, for a folder without a family.yaml or crossplane.yaml. */
function adviceForMissingFile(folder: string): string {
  const other = firstIn(folder, [
    'crossplane.yaml.tmpl',
    'package/crossplane.yaml.tmpl',
    'upbound.yaml',
    'crossplane-project.yaml',
  ]);
  if (other) return ` xfam does not read ${other}: put what it says under "meta" in a family.yaml.`;
  return firstIn(join(folder, 'package'), META_FILES) ? ` Try -f ${join(folder, 'package')}.` : '';
}
