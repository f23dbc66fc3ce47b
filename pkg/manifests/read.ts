// Reads what `-f` names: files, folders and standard input.
import { readdir, readFile, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { messageOf } from '../util/errors.ts';
import { parseDocuments, type Document, type Documents } from './document.ts';
import type { Problem } from './problems.ts';

const MANIFEST_FILE = /\.(ya?ml|json)$/i;

const REASONS: Readonly<Record<string, string>> = {
  ENOENT: 'There is no such file or folder.',
  EACCES: 'You have no permission to read this.',
};

/**
 * The documents of `paths`, where `-` is `stdin`. A folder gives its YAML and JSON files at any depth, by name, hidden
 * ones aside. A file that is reached twice is read once. Never rejects: pass the problems to `throwProblems`.
 */
export async function readDocuments(paths: readonly string[], stdin?: NodeJS.ReadableStream): Promise<Documents> {
  const documents: Document[] = [];
  const problems: Problem[] = [];
  const visited = new Set<string>();
  let files = 0;

  const add = (file: string, bytes: Uint8Array) => {
    const parsed = parseDocuments(file, bytes);
    parsed.documents.forEach((document) => documents.push(document));
    parsed.problems.forEach((problem) => problems.push(problem));
    files++;
  };

  const visit = async (path: string, named: boolean): Promise<void> => {
    try {
      const isFolder = (await stat(path)).isDirectory();
      if (!isFolder && !named && !MANIFEST_FILE.test(path)) return;
      // A pipe from process substitution has no real path.
      const real = await realpath(path).catch(() => path);
      if (visited.has(real)) return;
      visited.add(real);
      if (!isFolder) return add(path, await readFile(path));
      const names = (await readdir(path)).filter((name) => !name.startsWith('.') && name !== 'node_modules');
      for (const name of names.sort()) await visit(join(path, name), false);
      if (named && files === 0) problems.push({ file: path, message: 'This folder has no .yaml, .yml or .json file.' });
    } catch (error) {
      if (named || MANIFEST_FILE.test(path) || codeOf(error) !== 'ENOENT') problems.push(unreadable(path, error));
    }
  };

  for (const path of new Set(paths)) {
    if (path === '-' && stdin) add('<stdin>', await buffer(stdin));
    else await visit(path, true);
  }
  return { documents, problems };
}

function unreadable(file: string, error: unknown): Problem {
  if (/^https?:\/\//.test(file)) return { file, message: 'URLs are not read. Download it, or pipe it to -f -.' };
  return { file, message: REASONS[codeOf(error)] ?? `This cannot be read: ${messageOf(error)}.` };
}

function codeOf(error: unknown): string {
  return error instanceof Error && 'code' in error ? String(error.code) : '';
}
