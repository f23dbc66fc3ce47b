// Renders a kustomization with the user's own program, and recognises kustomizations that were read as plain files.
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { closure, groupBy } from '../../util/collections.ts';
import { messageOf } from '../../util/errors.ts';
import { isMapping, parseDocuments, valueAt, type Document, type Documents } from './document.ts';

const NAMES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
const RENDERERS = [
  ['kustomize', 'build'],
  ['kubectl', 'kustomize'],
] as const;
const MAX_OUTPUT_BYTES = 256 * 2 ** 20;

export function isKustomizationFile(path: string): boolean {
  return NAMES.includes(basename(path));
}

export function hasKustomization(folder: string): boolean {
  return NAMES.some((name) => existsSync(join(folder, name)));
}

/** Runs `kustomize build`, or else `kubectl kustomize`. Failures are returned as problems, and never thrown. */
export async function renderKustomization(folder: string): Promise<Documents> {
  const failure = (message: string) => ({ documents: [], problems: [{ file: folder, message }] });
  if (!hasKustomization(folder))
    return failure('This is no folder with a kustomization.yaml. Read plain files with -f.');
  for (const [program, verb] of RENDERERS) {
    try {
      const { stdout } = await promisify(execFile)(program, [verb, resolve(folder)], { maxBuffer: MAX_OUTPUT_BYTES });
      return parseDocuments(`${folder} (rendered)`, stdout);
    } catch (error) {
      if (valueAt(error, ['code']) === 'ENOENT') continue;
      const said = valueAt(error, ['stderr']);
      return failure(`${program} ${verb} failed: ${typeof said === 'string' && said ? said.trim() : messageOf(error)}`);
    }
  }
  return failure('Rendering this takes kustomize or kubectl, and neither is on the PATH.');
}

export function isKustomization(document: Document): boolean {
  const apiVersion = String(valueAt(document.value, ['apiVersion']));
  return apiVersion.startsWith('kustomize.config.k8s.io/') || isKustomizationFile(document.locate().file);
}

/**
 * The kustomizations among `read` that may change which packages are declared: those that reach one of `packages`, name
 * a package kind themselves, or refer to files that were not read. The others belong to unrelated applications.
 */
export function findRelevantKustomizations(read: Documents, packages: readonly Document[]): Document[] {
  const fileOf = (document: Document) => resolve(document.locate().file);
  const withParents = (files: readonly string[]) => closure(files, (path) => [dirname(path)]);
  const readPaths = withParents([
    ...read.documents.map(fileOf),
    ...(read.skippedFiles ?? []).map(({ file }) => resolve(file)),
  ]);
  const packagePaths = withParents(packages.map(fileOf));
  const kustomizations = read.documents.filter(isKustomization);
  const byFolder = groupBy(kustomizations, (document) => dirname(fileOf(document)));
  const inputs = (document: Document) =>
    ['resources', 'bases', 'components']
      .flatMap((field) => [valueAt(document.value, [field]) ?? []].flat())
      .map(String);
  const isRemote = (input: string) => /:|^[^/.]+\.[^/]+\//.test(input);
  const localInputs = (document: Document) =>
    inputs(document).flatMap((input) => (isRemote(input) ? [] : resolve(dirname(fileOf(document)), input)));
  const mayDeclarePackages = (document: Document) =>
    packagePaths.has(dirname(fileOf(document))) ||
    localInputs(document).some((path) => packagePaths.has(path) || !readPaths.has(path)) ||
    (packages.length === 0 && inputs(document).some(isRemote)) ||
    /pkg\.crossplane\.io|xfam\.dev/.test(JSON.stringify(document.value));
  return kustomizations.filter((start) =>
    [...closure([start], (one) => localInputs(one).flatMap((path) => byFolder.get(path) ?? []))].some(
      mayDeclarePackages,
    ),
  );
}

/** Whether a kustomization only lists files in its own folder, so that reading the folder misses nothing. */
export function onlyListsFiles({ value }: Document): boolean {
  const resources = valueAt(value, ['resources']) ?? [];
  const isHere = (path: unknown) => typeof path === 'string' && !/\.\.|:|^\/|^[^/]+\.[^/]+\//.test(path);
  return (
    isMapping(value) &&
    Object.keys(value).every((key) => ['apiVersion', 'kind', 'metadata', 'namespace', 'resources'].includes(key)) &&
    Array.isArray(resources) &&
    resources.every(isHere)
  );
}
