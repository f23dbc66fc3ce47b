/** A failure that a user can act on. Its message names the cause and the next step, and is shown without a stack. */
export class UserError extends Error {
  override name = 'UserError';
}

/** The command line was wrong. The command exits with status 2. */
export class UsageError extends UserError {
  override name = 'UsageError';
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** An error's code from Node or undici, such as `ENOENT`. Empty if the error has no code. */
export function codeOf(error: unknown): string {
  return error instanceof Error && 'code' in error ? String(error.code) : '';
}

/** Throws one UserError that lists `problems` under `heading`. Does nothing if there are no problems. */
export function refuse(heading: string, problems: readonly string[]): void {
  if (problems.length > 0) throw new UserError([`${heading}:`, ...problems].join('\n  '));
}
