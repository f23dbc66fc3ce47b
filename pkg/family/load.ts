// Reads what `build -f` names: a family file, or the crossplane.yaml of one package.
import { stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { DependsOn, META_GROUP, MetaDocument } from '../../apis/package-meta.ts';
import type { Document } from '../manifests/document.ts';
import { typeOf } from '../manifests/objects.ts';
import { throwProblems } from '../manifests/problems.ts';
import { readDocuments } from '../manifests/read.ts';
import { parseStrictly } from '../manifests/strict.ts';
import { UserError } from '../util/errors.ts';
import {
  Annotations,
  DependencyRepository,
  DependencyVersion,
  Labels,
  ObjectName,
  VersionConstraint,
} from './fields.ts';
import { FamilyFile, specOf } from './file.ts';
import { refuseEscape } from './folder.ts';
import type { FamilySpec } from './spec.ts';

export type Buildable =
  | { readonly kind: 'family'; readonly spec: FamilySpec }
  | { readonly kind: 'package'; readonly file: string; readonly meta: MetaDocument };

const Dependency = DependsOn.extend({
  version: DependencyVersion,
  package: DependencyRepository.optional(),
  configuration: DependencyRepository.optional(),
  provider: DependencyRepository.optional(),
  function: DependencyRepository.optional(),
});

/** Installers ignore an unknown field, so a misspelt one is best caught here. */
const CrossplaneFile = MetaDocument.extend({
  metadata: z.object({ name: ObjectName, labels: Labels.optional(), annotations: Annotations.optional() }),
  spec: z
    .object({
      crossplane: z.object({ version: VersionConstraint }).optional(),
      dependsOn: z.array(Dependency).optional(),
      capabilities: z.array(z.string()).optional(),
      controller: z.looseObject({}).optional(),
      image: z.string().optional(),
    })
    .optional(),
});

/** `path` is the file or its folder. With `-`, paths are relative to the working directory. */
export async function loadBuildable(path: string, stdin?: NodeJS.ReadableStream): Promise<Buildable> {
  const file = await fileAt(path);
  const { documents, problems } = await readDocuments([file], stdin);
  throwProblems(problems);
  const [document, another] = documents;
  if (!document) throw new UserError(`${file} is empty. It should describe a family or a package.`);
  if (another) throwProblems([{ ...another.locate(), message: 'This file must hold one document, and has more.' }]);
  if (typeOf(document).apiVersion.startsWith(META_GROUP)) {
    return { kind: 'package', file, meta: strictly(document, CrossplaneFile) };
  }

  const spec = specOf(strictly(document, FamilyFile), dirname(file));
  const { source, runtime } = spec;
  const paths = [source.kind === 'path' ? source.path : [], runtime.kind === 'binaries' ? runtime.folder : []].flat();
  for (const inner of paths) if (await isThere(inner)) await refuseEscape(dirname(file), inner);
  return { kind: 'family', spec };
}

function strictly<T>(document: Document, schema: z.ZodType<T>): T {
  const { value, problems } = parseStrictly(document, schema);
  throwProblems(problems);
  return value ?? schema.parse(document.value);
}

function isThere(path: string) {
  return stat(path).catch(() => undefined);
}

async function fileAt(path: string): Promise<string> {
  if (!(await isThere(path))?.isDirectory()) return path;
  for (const name of ['family.yaml', 'family.yml', 'crossplane.yaml', 'crossplane.yml']) {
    if (await isThere(join(path, name))) return join(path, name);
  }
  throw new UserError(`${path} has no family.yaml and no crossplane.yaml.`);
}
