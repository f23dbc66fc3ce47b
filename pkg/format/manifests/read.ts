// Reads what `-f` names: files, folders and standard input.
import { existsSync } from 'node:fs';
import { readdir, readFile, realpath, stat } from 'node:fs/promises';
import { basename, dirname, join, normalize, relative, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { codeOf, messageOf } from '../../util/errors.ts';
import { decode } from '../../util/yaml/encoding.ts';
import { globMatcher } from '../crd/selection.ts';
import { isMapping, parseDocuments, type Document, type Documents, type SkippedFile } from './document.ts';
import { isKustomizationFile } from './kustomize.ts';
import type { FileProblem } from './problems.ts';

const MANIFEST_FILE = /\.(ya?ml|json)$/i;

const DECLARES_PACKAGE = /apiVersion\W+(pkg\.crossplane\.io|xfam\.dev)\//i;
const USES_CROSSPLANE = /apiVersion\W+[\w.-]*(crossplane\.io|upbound\.io|xfam\.dev)\/|\bforProvider\b/i;

const REASONS: Readonly<Record<string, string>> = {
  ENOENT: 'There is no such file or folder.',
  EACCES: 'You have no permission to read this.',
};

/**
 * The documents of `paths`, where `-` is `stdin`. A folder gives its YAML and JSON files at any depth, by name, hidden
 * and `excluded` ones aside. A file that is reached twice is read once. Never rejects: pass the problems to
 * `throwProblems`.
 */
export async function readDocuments(
  paths: readonly string[],
  stdin?: NodeJS.ReadableStream,
  excluded: readonly string[] = [],
): Promise<Documents> {
  const documents: Document[] = [];
  const problems: FileProblem[] = [];
  const visited = new Set<string>();
  const skippedFiles: SkippedFile[] = [];
  let files = 0;

  const add = (file: string, bytes: Uint8Array, isNamed: boolean) => {
    const parsed = isNamed ? parseDocuments(file, bytes) : parseFileInFolder(file, bytes);
    skippedFiles.push(...(parsed.skippedFiles ?? []));
    parsed.documents.forEach((document) => documents.push(document));
    parsed.problems.forEach((problem) => problems.push(problem));
    files++;
  };

  const isExcluded = globMatcher(excluded.map((glob) => normalize(glob).replace(/^(\*\*\/)+|\/$/g, '')));
  const visit = async (path: string, root: string): Promise<void> => {
    const named = path === root;
    const tails = relative(root, path)
      .split('/')
      .map((_name, at, names) => names.slice(at).join('/'));
    if ([normalize(path), ...(named ? [basename(path)] : tails)].some(isExcluded)) return;
    try {
      const isFolder = (await stat(path)).isDirectory();
      if (!isFolder && !named && !MANIFEST_FILE.test(path) && !isKustomizationFile(path)) return;
      // A pipe from process substitution has no real path.
      const real = await realpath(path).catch(() => path);
      if (visited.has(real)) return;
      visited.add(real);
      if (!isFolder) return add(path, await readFile(path), named);
      const names = (await readdir(path)).filter((name) => !name.startsWith('.') && name !== 'node_modules');
      for (const name of names.sort()) await visit(join(path, name), root);
      if (named && files === 0) problems.push({ file: path, message: 'This folder has no .yaml, .yml or .json file.' });
    } catch (error) {
      if (named || MANIFEST_FILE.test(path) || codeOf(error) !== 'ENOENT')
        problems.push(readFailureProblem(path, error));
    }
  };

  for (const path of new Set(paths)) {
    if (path === '-' && stdin) add('<stdin>', await buffer(stdin), true);
    else await visit(path, path);
  }
  return { documents, problems, skippedFiles };
}

/**
 * Parses a file that the user did not name. Repositories hold templates and other tools' files beside the manifests, so
 * a file that does not parse is skipped, unless it is meant as a plain manifest of Crossplane's or declares a package.
 */
function parseFileInFolder(file: string, bytes: Uint8Array): Documents {
  const { text } = decode(bytes);
  const [usesCrossplane, isTemplate] = [USES_CROSSPLANE.test(text), /\{\{|\{%/.test(text)];
  const skip = (reason: string, documents: readonly Document[] = []): Documents => ({
    documents,
    problems: [],
    skippedFiles: [{ file, reason, text, usesCrossplane }],
  });
  if (isTemplate && isInChartTemplates(resolve(file))) return skip('It is a Helm template.');
  const parsed = parseDocuments(file, bytes);
  if (DECLARES_PACKAGE.test(text) || (usesCrossplane && !isTemplate)) return parsed;
  const objects = parsed.documents.filter(({ value }) => [value].flat().every(isMapping));
  const [problem] = parsed.problems;
  if (!problem) return { documents: objects, problems: [] };
  return skip(isTemplate ? 'It is a template.' : problem.message, objects);
}

function isInChartTemplates(path: string): boolean {
  const parent = dirname(path);
  if (parent === path) return false;
  return (basename(path) === 'templates' && existsSync(join(parent, 'Chart.yaml'))) || isInChartTemplates(parent);
}

export function mergeDocuments(parts: readonly Documents[]): Documents {
  return {
    documents: parts.flatMap((part) => part.documents),
    problems: parts.flatMap((part) => part.problems),
    skippedFiles: parts.flatMap((part) => part.skippedFiles ?? []),
  };
}

function readFailureProblem(file: string, error: unknown): FileProblem {
  if (/^https?:\/\//.test(file)) return { file, message: 'URLs are not read. Download it, or pipe it to -f -.' };
  return { file, message: REASONS[codeOf(error)] ?? `This cannot be read: ${messageOf(error)}.` };
}
