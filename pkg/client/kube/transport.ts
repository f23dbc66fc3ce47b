// HTTP to the API server: one pool, credentials, and the retries that are always safe.
import { setMaxListeners } from 'node:events';
import type { Dispatcher } from 'undici';
import { z } from 'zod';
import { VERSION } from '../../../apis/version.ts';
import { codeOf, messageOf } from '../../util/errors.ts';
import { parseJson } from '../../util/json.ts';
import { createDispatcher } from '../net/dispatcher.ts';
import { NO_TELEMETRY, type Telemetry } from './api.ts';
import type { Connection } from './connection.ts';
import type { Credential } from './credentials.ts';
import { ApiError, UnreachableError } from './errors.ts';
import { Multiplexer } from './multiplexer.ts';
import { linkedAbortController, sleep } from './timing.ts';

export interface ApiRequest {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly path: string;
  readonly query?: Readonly<Record<string, string | number | boolean | undefined>>;
  readonly accept?: string;
  readonly contentType?: string;
  readonly body?: string | Buffer;
  readonly signal?: AbortSignal;
  /** How long the API server may send no bytes before the request fails. */
  readonly silenceMs?: number;
  /** Keep the digits of 64-bit integers, for an answer that may be sent back. It is slower. */
  readonly exact?: boolean;
  /** For a watch of which there can be hundreds: share a connection over HTTP/2 if possible. */
  readonly multiplexed?: boolean;
}

/** Calls reject with an ApiError, an UnreachableError, or the reason of the signal that stopped them. */
export interface Transport {
  readonly server: string;
  json(request: ApiRequest): Promise<unknown>;
  /** Resolves once the server has accepted the request. */
  stream(request: ApiRequest): Promise<AsyncIterable<Buffer>>;
  close(): Promise<void>;
}

/** Longer than the 60 s after which the API server itself answers a request with a timeout. */
const SILENCE_MS = 70_000;
const CONNECT_TIMEOUT_MS = 10_000;
const MAX_ATTEMPTS = 10;
const LONGEST_RETRY_AFTER_S = 60;
const RESETS = ['UND_ERR_SOCKET', 'ECONNRESET'];

const Status = z.object({
  reason: z.string().default(''),
  message: z.string(),
  metadata: z.object({ continue: z.string().optional() }).optional(),
});

/**
 * Opens a connection pool to the API server. Requests are retried after a 429, after one 401, and for reads after a
 * reset or a 503 with Retry-After.
 */
export function openTransport(connection: Connection, telemetry: Telemetry = NO_TELEMETRY): Transport {
  const { credentials } = connection;
  const { origin, pathname } = connection.server;
  const prefix = pathname.replace(/\/+$/, '');
  const server = origin + prefix;
  const pool = connectionPool(connection);
  const multiplexer = new Multiplexer(connection);
  const pathWithQuery = (request: ApiRequest) => prefix + request.path + queryString(request.query);
  const headersFor = (
    { accept = 'application/json', body, contentType }: ApiRequest,
    { authorization }: Credential,
  ) => ({
    ...connection.headers,
    accept,
    'user-agent': `xfam/${VERSION}`,
    ...(body !== undefined && { 'content-type': contentType ?? 'application/json' }),
    ...(authorization && { authorization }),
  });

  async function sendMultiplexed(request: ApiRequest): Promise<AsyncIterable<Buffer>> {
    const { signal, silenceMs = SILENCE_MS } = request;
    const credential = await credentials.current();
    const headers = { ...headersFor(request, credential), ':path': pathWithQuery(request) };
    const body = await multiplexer.open(headers, credential, { signal, silenceMs });
    if (body) telemetry.request(request.method, 200);
    return body ?? send(request);
  }

  async function attempt(request: ApiRequest, credential: Credential): Promise<Dispatcher.ResponseData> {
    const { method, body, signal, silenceMs = SILENCE_MS } = request;
    const [path, headers] = [pathWithQuery(request), headersFor(request, credential)];
    const options = { origin, path, method, headers, body, signal, headersTimeout: silenceMs, bodyTimeout: silenceMs };
    let status = 0;
    try {
      // Unless told not to, undici closes the connection after a DELETE that has a body.
      const response = await pool.as(credential).request({ ...options, reset: false });
      status = response.statusCode;
      return response;
    } finally {
      if (!signal?.aborted) telemetry.request(method, status);
    }
  }

  async function send(request: ApiRequest): Promise<Dispatcher.ResponseData['body']> {
    // Many requests may listen to one signal, which Node would warn of as a leak.
    if (request.signal) setMaxListeners(0, request.signal);
    for (let attempts = 1; ; attempts++) {
      const credential = await credentials.current();
      request.signal?.throwIfAborted();
      const response = await attempt(request, credential).catch((error: unknown) => {
        // A kept connection may have been closed just now. Only a read is safe to send again.
        if (attempts === 1 && request.method === 'GET' && RESETS.includes(codeOf(error))) return undefined;
        throw unreachable(error, request);
      });
      if (!response) continue;
      if (response.statusCode < 300) return response.body;

      const error = apiError(server, response.statusCode, await response.body.text().catch(() => ''));
      if (response.statusCode === 401) credentials.refused(credential);
      const waitMs = response.statusCode === 401 && attempts === 1 ? 0 : retryAfterMs(response, request);
      if (waitMs === undefined || attempts === MAX_ATTEMPTS) throw error;
      await sleep(waitMs, request.signal);
    }
  }

  function unreachable(error: unknown, { signal }: ApiRequest): unknown {
    if (signal?.aborted) return signal.reason;
    const cause = messageOf(error instanceof AggregateError ? error.errors[0] : error);
    const route = connection.proxy ? `${server} through the proxy ${connection.proxy.host}` : server;
    const advice = /certificate/i.test(cause)
      ? "Check the kubeconfig's certificate-authority and tls-server-name."
      : 'Check that it is running, and that the kubeconfig and context are the right ones.';
    return new UnreachableError(`Cannot reach the cluster at ${route}: ${cause}. ${advice}`, { cause: error });
  }

  return {
    server,
    stream: (request) => (request.multiplexed ? sendMultiplexed(request) : send(request)),
    async json(request) {
      const body = await send(request);
      return (request.exact ? body.text().then(parseJson) : body.json()).catch((error: unknown) => {
        throw unreachable(error instanceof SyntaxError ? 'its answer is not JSON' : error, request);
      });
    },
    close() {
      multiplexer.close();
      return pool.close();
    },
  };
}

/** A transport on the same pool whose requests are aborted, and from then on refused, when `signal` fires. */
export function withAbortSignal(transport: Transport, signal: AbortSignal): Transport {
  return {
    ...transport,
    async json(request) {
      if (!request.signal) return transport.json({ ...request, signal });
      const both = linkedAbortController(signal, request.signal);
      try {
        return await transport.json({ ...request, signal: both.signal });
      } finally {
        both.abort('done');
      }
    },
    close: () => Promise.resolve(),
  };
}

/**
 * Keeps one pool of connections, and replaces the pool when the client certificate changes, because TLS connections
 * keep the certificate that they were opened with.
 */
function connectionPool({ ca, insecure, serverName, proxy, proxyCa }: Connection) {
  let current: { readonly cert?: string; readonly dispatcher: Dispatcher } | undefined;
  return {
    as({ cert, key }: Credential): Dispatcher {
      if (current && current.cert === cert) return current.dispatcher;
      const dispatcher = createDispatcher({
        tls: { ca, cert, key, insecure, serverName },
        proxy,
        proxyCa,
        connectTimeoutMs: CONNECT_TIMEOUT_MS,
        pool: { keepAliveTimeout: 30_000 },
      });
      current?.dispatcher.close().catch(() => {});
      current = { cert, dispatcher };
      return dispatcher;
    },
    close: async () => current?.dispatcher.destroy(),
  };
}

function queryString(query: ApiRequest['query'] = {}): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
  const pairs = given.map(([key, value]) => `${key}=${encodeURIComponent(String(value))}`);
  return pairs.length > 0 ? `?${pairs.join('&')}` : '';
}

/**
 * How long to wait before sending the request again, or undefined if it must not be retried. The API server has not
 * acted on a request that got a 429. A 503 with Retry-After comes from a server that is starting.
 */
function retryAfterMs({ statusCode, headers }: Dispatcher.ResponseData, { method }: ApiRequest): number | undefined {
  const seconds = Number(headers['retry-after']);
  const named = seconds >= 0 ? Math.min(seconds, LONGEST_RETRY_AFTER_S) * 1000 : undefined;
  if (statusCode === 429) return named ?? 1000;
  return statusCode === 503 && method === 'GET' ? named : undefined;
}

function apiError(server: string, status: number, text: string): ApiError {
  if (status === 401) {
    return new ApiError(401, 'Unauthorized', `The cluster at ${server} refused the credentials. Log in to it again.`);
  }
  try {
    const { reason, message, metadata } = Status.parse(JSON.parse(text));
    return new ApiError(status, reason, message, metadata?.continue);
  } catch {
    return new ApiError(status, '', `The cluster at ${server} answered ${status}: ${text.trim().slice(0, 200)}`);
  }
}
