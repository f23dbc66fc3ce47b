// Credentials that may change while the process runs.
import { readFile } from 'node:fs/promises';
import { messageOf, UserError } from '../../util/errors.ts';

export interface Credential {
  readonly authorization?: string;
  readonly cert?: string;
  readonly key?: string;
  /** When to ask for another, in milliseconds since the epoch. */
  readonly expires?: number;
}

export interface Credentials {
  current(): Promise<Credential>;
  /** Reports that the API server answered 401 to `credential`, so that the next call of `current` fetches a new one. */
  refused(credential: Credential): void;
}

/** Tokens and certificates in files are replaced long before they expire, so reading them once a minute is enough. */
export const REREAD_MS = 60_000;

/** Caches the credential from `fetch` until it expires or is refused. Concurrent callers share one fetch. */
export function renewing(fetch: () => Promise<Credential>): Credentials {
  let held: Credential | undefined;
  let pending: Promise<Credential> | undefined;
  return {
    async current() {
      if (held && (held.expires ?? Infinity) > Date.now()) return held;
      pending ??= fetch().finally(() => (pending = undefined));
      held = await pending;
      return held;
    },
    refused(credential) {
      if (held === credential) held = undefined;
    },
  };
}

/** Reads a bearer token from a file. The credential expires after REREAD_MS, so that a rotated token is picked up. */
export async function readToken(path: string): Promise<Credential> {
  const token = await readFile(path, 'utf8').catch((error: unknown) => {
    throw new UserError(`Cannot read the token for the cluster: ${messageOf(error)}`);
  });
  return { authorization: `Bearer ${token.trim()}`, expires: Date.now() + REREAD_MS };
}
