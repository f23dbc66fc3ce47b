import { UserError } from './errors.ts';

/** Throws one UserError that lists `problems` under `heading`. Does nothing if there are no problems. */
export function refuse(heading: string, problems: readonly string[]): void {
  if (problems.length > 0) throw new UserError([`${heading}:`, ...problems].join('\n  '));
}
