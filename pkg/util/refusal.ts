import { UserError } from './errors.ts';

/** Throws all of `problems` as one error, if there are any. */
export function refuse(heading: string, problems: readonly string[]): void {
  if (problems.length > 0) throw new UserError([`${heading}:`, ...problems].join('\n  '));
}
