// The flags that name manifests, and the one reader behind them for `plan`, `apply`, `adopt`, `trim` and `migrate`.
import { Option, type Command } from 'commander';
import { isValidGlob } from '../../pkg/format/crd/selection.ts';
import { parseFiles, type Files } from '../../pkg/format/manifests/files.ts';
import { renderKustomization } from '../../pkg/format/manifests/kustomize.ts';
import { throwProblems } from '../../pkg/format/manifests/problems.ts';
import { mergeDocuments, readDocuments } from '../../pkg/format/manifests/read.ts';
import { UsageError } from '../../pkg/util/errors.ts';
import { count, listOf } from '../../pkg/util/text.ts';
import { repeated } from './options.ts';
import { progress, withActivityLine } from './terminal.ts';

export interface FileFlags {
  readonly filename?: readonly string[];
  readonly kustomize?: readonly string[];
  readonly exclude?: readonly string[];
}

export function withFileFlags(command: Command): Command {
  return command
    .option('-f, --filename <path...>', 'files, folders, or - for standard input; may be repeated', repeated)
    .option('-k, --kustomize <folder>', 'a folder to render with kustomize or kubectl; may be repeated', repeated)
    .option('--exclude <glob>', 'leave out the files and folders that match; may be repeated', repeated)
    .addOption(new Option('-R, --recursive', 'as in kubectl; folders are always read at every depth').hideHelp());
}

/** Reads and parses the files. The caller decides which of their problems to throw. */
export async function readUncheckedFiles({ filename = [], kustomize = [], exclude = [] }: FileFlags): Promise<Files> {
  const broken = exclude.find((glob) => !isValidGlob(glob));
  if (broken !== undefined) throw new UsageError(`--exclude takes a glob such as 'charts/*', and not "${broken}".`);
  const parts = [readDocuments(filename, process.stdin, exclude), ...kustomize.map(renderKustomization)];
  // The user may be typing standard input.
  const describe = () => (filename.includes('-') && process.stdin.isTTY ? undefined : 'Working: reading the files');
  return parseFiles(mergeDocuments(await withActivityLine(describe, () => Promise.all(parts))));
}

/** Reads the files, throws their mistakes in one error, and names the skipped files on standard error. */
export async function readFiles(flags: FileFlags): Promise<Files> {
  const files = await readUncheckedFiles(flags);
  throwProblems(files.problems);
  const skipped = files.skippedFiles.map(({ file }) => file);
  if (skipped.length > 0)
    progress(`${count(skipped.length, 'file is', 'files are')} not plain YAML or JSON: ${listOf(skipped)}.`);
  return files;
}
