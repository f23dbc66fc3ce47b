// The errors of the registry client. Their messages are clauses, and the caller puts the image's reference in front.
import { z } from 'zod';
import { UserError } from '../../util/errors.ts';
import { jsonAs } from '../../util/json.ts';
import { printable } from '../../util/text.ts';

/** A registry could not be reached, or did not give what was asked. A later try may go better. */
export class RegistryError extends UserError {
  override name = 'RegistryError';
  /** The HTTP status, if there was an answer. */
  readonly status?: number;
  /** Node's or undici's error code, if no answer came. */
  readonly code?: string;

  constructor(message: string, detail: { readonly status?: number; readonly code?: string } = {}) {
    super(message);
    this.status = detail.status;
    this.code = detail.code;
  }
}

export function isDenied(error: unknown): error is RegistryError {
  return error instanceof RegistryError && (error.status === 401 || error.status === 403);
}

/** The content matches its digest but is not a valid image or package, so a retry cannot help. */
export class ContentError extends UserError {
  override name = 'ContentError';
}

/** Shortens text from a registry or package to one printable line, for use in a message. */
export function excerpt(text: string, length = 200): string {
  const line = printable(text.slice(0, length).replace(/\s+/g, ' '));
  return text.length > length ? `${line}…` : line;
}

/** Parses `value` with `schema`. Throws a ContentError that names `subject` and the first invalid field. */
export function shaped<T>(schema: z.ZodType<T>, value: unknown, subject: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const detail = [issue?.path.join('.'), issue?.message].filter(Boolean).join(': ');
  throw new ContentError(`${subject} is malformed: ${excerpt(detail)}`);
}

const ErrorBody = z.object({ errors: z.array(z.object({ code: z.string(), message: z.string().nullish() })) });

/** The first error in a registry's response body, as " (CODE: message)". Empty if the body has none. */
export function describeErrorBody(body: Buffer): string {
  const [first] = jsonAs(ErrorBody, body)?.errors ?? [];
  return first ? ` (${excerpt([first.code, first.message].filter(Boolean).join(': '))})` : '';
}
