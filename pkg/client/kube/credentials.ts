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
  /** The server refused this one, so the next call fetches another. */
  refused(credential: Credential): void;
}

/** Tokens and certificates in files are replaced long before they expire, so reading them once a minute is enough. */
export const REREAD_MS = 60_000;

/** Keeps what `fetch` gave until it expires or is refused. Callers that come together share one fetch. */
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

export async function readToken(path: string): Promise<Credential> {
  const token = await readFile(path, 'utf8').catch((error: unknown) => {
    throw new UserError(`Cannot read the token for the cluster: ${messageOf(error)}`);
  });
  return { authorization: `Bearer ${token.trim()}`, expires: Date.now() + REREAD_MS };
}
