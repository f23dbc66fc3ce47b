// What is wrong with a file, and where.
import { distance } from 'fastest-levenshtein';
import { UserError } from '../../util/errors.ts';
import { count } from '../../util/text.ts';

export interface Position {
  readonly file: string;
  /** From 1. Absent when the whole file is meant. */
  readonly line?: number;
}

export interface FileProblem extends Position {
  readonly message: string;
}

/** The keys and indexes that lead to a value. */
export type Path = readonly (string | number)[];

/** Formats a position as `providers.yaml:12`, which editors and terminals can follow. */
export function describePosition({ file, line }: Position): string {
  return line === undefined ? file : `${file}:${line}`;
}

/** Formats a path as in `spec.packagePullSecrets[0].name`. */
export function describePath(path: Path): string {
  const step = (key: string | number) =>
    typeof key === 'string' && /^[\w-]+$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`;
  return path.map(step).join('').replace(/^\./, '');
}

/** Throws one UserError that lists all of `problems`, sorted by file and line. Does nothing when there are none. */
export function throwProblems(problems: readonly FileProblem[]): void {
  if (problems.length === 0) return;
  const sorted = problems.toSorted((a, b) => a.file.localeCompare(b.file) || (a.line ?? 0) - (b.line ?? 0));
  const lines = [...new Set(sorted.map((problem) => `${describePosition(problem)}: ${problem.message}`))];
  throw new UserError(
    lines.length === 1 ? lines.join('') : [`${count(lines.length, 'problem')}:`, ...lines].join('\n  '),
  );
}

/** The candidate that `word` is most likely a misspelling of. Case, width, dashes and underscores do not count. */
export function closest(word: string, candidates: readonly string[]): string | undefined {
  const plain = (text: string) =>
    text
      .normalize('NFKC')
      .toLowerCase()
      .replace(/[-_\s]/g, '');
  const written = plain(word);
  const [best] = candidates
    .map((candidate) => ({ candidate, edits: distance(written, plain(candidate)) }))
    .toSorted((a, b) => a.edits - b.edits);
  const tolerance = written.length < 4 ? 1 : Math.max(2, Math.floor(written.length / 4));
  return best && best.edits <= tolerance ? best.candidate : undefined;
}
