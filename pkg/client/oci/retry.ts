// Retries a request for a few seconds. The caller retries a failure that lasts longer.
import { setTimeout as sleep } from 'node:timers/promises';
import { RegistryError } from './errors.ts';
import type { HttpResponse } from './transport.ts';

const BACKOFF_MS = [100, 400, 1000];
const BUSY = [408, 429, 500, 502, 503, 504];
const DROPPED = ['ECONNRESET', 'EPIPE', 'UND_ERR_SOCKET', 'UND_ERR_RES_CONTENT_LENGTH_MISMATCH', 'EAI_AGAIN'];

/** The longest Retry-After that a request waits out. */
const MAX_RETRY_AFTER_MS = 30_000;

export function wasDropped(error: unknown): boolean {
  return error instanceof RegistryError && DROPPED.includes(error.code ?? '');
}

/** The response's Retry-After header in milliseconds. The header holds seconds or a date. */
export function retryAfterMs(response: Pick<HttpResponse, 'header'>, now: number): number | undefined {
  const text = response.header('retry-after') ?? '';
  const ms = /^\d+$/.test(text) ? Number(text) * 1000 : Date.parse(text) - now;
  return Number.isNaN(ms) ? undefined : Math.max(ms, 0);
}

/** Sends a request up to four times, while the connection drops or the registry answers that it is busy. */
export async function withRetries(
  attempt: () => Promise<HttpResponse>,
  signal: AbortSignal | undefined,
): Promise<HttpResponse> {
  for (const backoff of BACKOFF_MS) {
    const response = await attempt().catch((error: unknown) => {
      if (wasDropped(error)) return undefined;
      throw error;
    });
    const wait = Math.max((response && retryAfterMs(response, Date.now())) ?? 0, backoff);
    if (response && (!BUSY.includes(response.status) || wait > MAX_RETRY_AFTER_MS)) return response;
    await response?.discard();
    await sleep(wait, undefined, { signal });
  }
  return attempt();
}
