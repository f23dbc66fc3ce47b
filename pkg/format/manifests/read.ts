// Reads what `-f` names: files, folders and standard input.
import { readdir, readFile, realpath, stat } from 'node:fs/promises';
import { basename, join, normalize, relative } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { matcherOf } from '../crd/selection.ts';
import { codeOf, messageOf } from '../../util/errors.ts';
import { parseDocuments, type Document, type Documents } from './document.ts';
import { isKustomizationFile } from './kustomize.ts';
import type { FileProblem } from './problems.ts';

const MANIFEST_FILE = /\.(ya?ml|json)$/i;

const REASONS: Readonly<Record<string, string>> = {
  ENOENT: 'There is no such file or folder.',
  EACCES: 'You have no permission to read this.',
};

/**
 * The documents of `paths`, where `-` is `stdin`. A folder gives its YAML and JSON files at any depth, by name, hidden
 * and `excluded` ones aside. A file that is reached twice is read once. Never rejects: pass the problems to `throwProblems`.
 */
export async function readDocuments(
  paths: readonly string[],
  stdin?: NodeJS.ReadableStream,
  excluded: readonly string[] = [],
): Promise<Documents> {
  const documents: Document[] = [];
  const problems: FileProblem[] = [];
  const visited = new Set<string>();
  let files = 0;

  const add = (file: string, bytes: Uint8Array) => {
    const parsed = parseDocuments(file, bytes);
    parsed.documents.forEach((document) => documents.push(document));
    parsed.problems.forEach((problem) => problems.push(problem));
    files++;
  };

  const isExcluded = matcherOf(excluded.map((glob) => normalize(glob).replace(/^(\*\*\/)+|\/$/g, '')));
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
      if (!isFolder) return add(path, await readFile(path));
      const names = (await readdir(path)).filter((name) => !name.startsWith('.') && name !== 'node_modules');
      for (const name of names.sort()) await visit(join(path, name), root);
      if (named && files === 0) problems.push({ file: path, message: 'This folder has no .yaml, .yml or .json file.' });
    } catch (error) {
      if (named || MANIFEST_FILE.test(path) || codeOf(error) !== 'ENOENT') problems.push(unreadable(path, error));
    }
  };

  for (const path of new Set(paths)) {
    if (path === '-' && stdin) add('<stdin>', await buffer(stdin));
    else await visit(path, path);
  }
  return { documents, problems };
}

export function mergeDocuments(parts: readonly Documents[]): Documents {
  return { documents: parts.flatMap((part) => part.documents), problems: parts.flatMap((part) => part.problems) };
}

function unreadable(file: string, error: unknown): FileProblem {
  if (/^https?:\/\//.test(file)) return { file, message: 'URLs are not read. Download it, or pipe it to -f -.' };
  return { file, message: REASONS[codeOf(error)] ?? `This cannot be read: ${messageOf(error)}.` };
}
