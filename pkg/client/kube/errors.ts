import { UserError } from '../../util/errors.ts';

/** The API server answered with a failure. */
export class ApiError extends UserError {
  override name = 'ApiError';
  readonly status: number;
  /** The `reason` of the Status, such as `AlreadyExists` or `Conflict`. */
  readonly reason: string;

  /** Set on the 410 for an expired continue token. It continues the list after the last page, at a newer resourceVersion. */
  readonly continueToken?: string;

  constructor(status: number, reason: string, message: string, continueToken?: string) {
    super(message);
    this.status = status;
    this.reason = reason;
    this.continueToken = continueToken;
  }
}

export function hasStatus(error: unknown, ...statuses: readonly number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** A `catch` handler that returns `fallback` for a 403, and rethrows any other error. */
export function ifForbidden<T>(fallback: T): (error: unknown) => T {
  return (error) => {
    if (hasStatus(error, 403)) return fallback;
    throw error;
  };
}

/**
 * Whether validation or admission refused the object. A 403 from RBAC does not count, because it is about the caller
 * and not about the object.
 */
export function isRefusal(error: unknown): error is ApiError {
  return hasStatus(error, 400, 413, 422) || (hasStatus(error, 403) && !/User ".*" cannot /.test(error.message));
}

/** No answer came. A write may or may not have happened. */
export class UnreachableError extends UserError {
  override name = 'UnreachableError';
}
