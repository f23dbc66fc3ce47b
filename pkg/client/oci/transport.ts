// HTTP to registries and the hosts that they point to: pooled, through proxies, with a deadline on every stall.
import { Readable } from 'node:stream';
import { rootCertificates } from 'node:tls';
import type { Dispatcher } from 'undici';
import { abortable, onAbort } from '../../util/abort.ts';
import { codeOf, messageOf, UserError } from '../../util/errors.ts';
import { enforce, MIB } from '../../util/limits.ts';
import { createDispatcher, type TlsSettings } from '../net/dispatcher.ts';
import { isLoopback, isLocal, isMetadataService } from '../net/hosts.ts';
import { proxyFor, type ProxySettings } from '../net/proxy.ts';
import { excerpt, RegistryError } from './errors.ts';
import { REGISTRY_LIMITS } from './limits.ts';

export interface TransportOptions {
  readonly userAgent?: string;
  /** PEM certificates to trust for every host; Node's own unless given. */
  readonly caBundle?: string;
  /** More CAs, and a client certificate, for one `host[:port]` each. */
  readonly hostTls?: ReadonlyMap<string, TlsSettings>;
  /** Each `host[:port]` that may be spoken to without TLS, beside local and private addresses. */
  readonly plainHttp?: readonly string[];
  readonly proxy?: ProxySettings;
  /** How long a connection may be silent; 30 s unless given. The other deadlines are multiples of it. */
  readonly stallMs?: number;
}

export interface HttpRequest {
  readonly method?: string;
  /** Names in lower case. */
  readonly headers?: Readonly<Record<string, string>>;
  /** A stream is given as a function, since a request may have to be sent again. */
  readonly body?: Uint8Array | string | (() => AsyncIterable<Uint8Array>);
  /** True for the upload or download of a blob, which gets a longer deadline. */
  readonly bulk?: boolean;
  readonly signal?: AbortSignal;
}

export interface HttpResponse {
  readonly status: number;
  /** After redirects. */
  readonly url: URL;
  header(name: string): string | undefined;
  /** The caller must either read the body or call `discard`. */
  readonly body: AsyncIterable<Buffer>;
  discard(): Promise<void>;
}

/** The most connections to one origin, slightly above the number of concurrent requests that `Host` allows. */
const CONNECTIONS = 32;
const REDIRECTS = [301, 302, 303, 307, 308];
const STALLS = ['UND_ERR_CONNECT_TIMEOUT', 'UND_ERR_HEADERS_TIMEOUT', 'UND_ERR_BODY_TIMEOUT'];

// Codes of a RegistryError.
export const NO_TLS = 'NO_TLS';
export const PROXY_LOGIN = 'PROXY_LOGIN';
export const UNTRUSTED = 'UNTRUSTED';

export class RegistryTransport {
  readonly #options: TransportOptions;
  readonly #stallMs: number;
  readonly #dispatchers = new Map<string, Dispatcher>();

  constructor(options: TransportOptions) {
    this.#options = options;
    this.#stallMs = options.stallMs ?? 30_000;
  }

  allowsPlainHttp(url: URL): boolean {
    return isLocal(url) || (this.#options.plainHttp?.includes(url.host) ?? false);
  }

  /** Throws unless a login may be sent to `url`: over TLS, to loopback, or to a host that `--plain-http` names. */
  assertMaySendLogin(url: URL): void {
    if (url.protocol === 'https:' || isLoopback(url) || this.#options.plainHttp?.includes(url.host)) return;
    throw new RegistryError(
      `${url.host} asks for a login without TLS, and none was sent; allow that with --plain-http ${url.host}`,
    );
  }

  /**
   * Sends a request and follows redirects. A redirect to another origin drops the Authorization header, and fails if
   * the request has a body.
   */
  async send(url: URL, request: HttpRequest): Promise<HttpResponse> {
    for (let hops = 1; ; hops++) {
      const response = await this.#exchange(url, request);
      const location = response.header('location');
      if (!REDIRECTS.includes(response.status) || location === undefined) return response;
      await response.discard();
      enforce(REGISTRY_LIMITS.redirects, hops);

      const next = this.follow(url, location);
      if (next.origin !== url.origin) {
        if (request.body) throw new RegistryError(`${url.host} redirects a request with a body to ${next.host}`);
        const { authorization: _, ...headers } = request.headers ?? {};
        request = { ...request, headers };
      }
      url = next;
    }
  }

  /**
   * Resolves a URL that the server at `from` gave. Throws if the URL is a cloud's metadata service, or uses HTTP where
   * that is not allowed.
   */
  follow(from: URL, target: string): URL {
    const url = URL.canParse(target, from.href) ? new URL(target, from) : undefined;
    if (url?.protocol !== 'https:' && url?.protocol !== 'http:') {
      throw new RegistryError(`${from.host} points to something that is no HTTP address`);
    }
    if (url.host !== from.host && isMetadataService(url)) {
      throw new RegistryError(`${from.host} points to ${url.host}, an address of a cloud's metadata service`);
    }
    const staysLocal = isLocal(from) && isLocal(url);
    if (url.protocol === 'http:' && !staysLocal && !this.#options.plainHttp?.includes(url.host)) {
      throw new RegistryError(
        `${from.host} points to ${url.host} without TLS; allow that with --plain-http ${url.host}`,
      );
    }
    return url;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#dispatchers.values()].map((dispatcher) => dispatcher.destroy()));
    this.#dispatchers.clear();
  }

  async #exchange(url: URL, { method = 'GET', headers, body, bulk, signal }: HttpRequest): Promise<HttpResponse> {
    const deadline = startDeadline(url, this.#stallMs * (bulk ? 60 : 2), signal);
    const explain = (error: unknown) => (signal?.aborted ? error : this.#explain(url, error));
    try {
      const sent = this.#dispatcherFor(url).request({
        origin: url.origin,
        path: url.pathname + url.search,
        method,
        headers: { 'user-agent': this.#options.userAgent ?? 'xfam', ...headers },
        body: typeof body === 'function' ? Readable.from(body(), { objectMode: false }) : body,
        headersTimeout: this.#stallMs,
        bodyTimeout: this.#stallMs,
        highWaterMark: MIB,
        // Left to itself, undici gives up the connection after every HEAD.
        reset: false,
        signal: deadline.signal,
      });
      const response = await abortable(sent, deadline.signal);
      response.body.on('error', () => {}).once('close', deadline.clear);
      return {
        status: response.statusCode,
        url,
        header: (name) =>
          response.headers[name] === undefined ? undefined : [response.headers[name]].flat().join(', '),
        body: explained(response.body, explain),
        discard: () => response.body.dump().catch(() => {}),
      };
    } catch (error) {
      deadline.clear();
      throw explain(error);
    }
  }

  #dispatcherFor(url: URL): Dispatcher {
    const proxy = proxyFor(url, this.#options.proxy);
    const hostTls = this.#options.hostTls?.get(url.host);
    const key = `${proxy?.href ?? ''} ${hostTls === undefined ? '' : url.host}`;
    const dispatcher = this.#dispatchers.get(key) ?? this.#newDispatcher(proxy, hostTls);
    this.#dispatchers.set(key, dispatcher);
    return dispatcher;
  }

  #newDispatcher(proxy: URL | undefined, hostTls: TlsSettings | undefined): Dispatcher {
    const { caBundle } = this.#options;
    const ca = hostTls?.ca ? `${caBundle ?? rootCertificates.join('\n')}\n${hostTls.ca}` : caBundle;
    return createDispatcher({
      tls: { ...hostTls, ca },
      proxy,
      proxyCa: caBundle,
      connectTimeoutMs: this.#stallMs / 3,
      pool: { connections: CONNECTIONS },
    });
  }

  /**
   * Turns a network error into a RegistryError with advice. Only the host is named, because the rest of the URL may
   * hold a signed token.
   */
  #explain(url: URL, error: unknown): Error {
    if (error instanceof UserError) return error;
    const code = codeOf(error);
    const proxy = proxyFor(url, this.#options.proxy);
    const host = proxy ? `${url.host} (through the proxy ${proxy.host})` : url.host;
    if (STALLS.includes(code)) return new RegistryError(`${host} timed out: it sent nothing`);
    if (proxy && /^Proxy response \(40[17]\)|authentication/i.test(messageOf(error))) {
      const problem = `the proxy ${proxy.host} wants a login; check the user and password in HTTPS_PROXY`;
      return new RegistryError(problem, { code: PROXY_LOGIN });
    }
    if (/CERT|SELF_SIGNED|UNABLE_TO_VERIFY/.test(code)) {
      const advice = `if its CA is private, give it with --ca-bundle-path or --registry-ca ${url.host}=FILE`;
      const problem = `the certificate of ${host} is not trusted (${excerpt(messageOf(error))})`;
      return new RegistryError(`${problem}; ${advice}`, { code: UNTRUSTED });
    }
    if (/WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/.test(code)) {
      return new RegistryError(`${host} does not speak TLS; allow that with --plain-http ${url.host}`, {
        code: NO_TLS,
      });
    }
    // A system error's text holds the address of the moment, and a message must stay the same while its cause does.
    const cause = /^(E[A-Z_]+|ERR_SSL_\w+)$/.test(code) ? code : excerpt(messageOf(error));
    return new RegistryError(`the connection to ${host} failed (${cause})`, { code });
  }
}

/** A signal that aborts the request after `ms`, even if the server keeps sending a byte now and then. */
function startDeadline(url: URL, ms: number, outer: AbortSignal | undefined) {
  const controller = new AbortController();
  const expire = () => controller.abort(new RegistryError(`${url.host} timed out: an answer took over ${ms / 1000} s`));
  const timer = setTimeout(expire, ms).unref();
  const stop = onAbort(outer, () => controller.abort(outer?.reason));
  const clear = () => {
    clearTimeout(timer);
    stop();
  };
  return { signal: controller.signal, clear };
}

async function* explained(body: AsyncIterable<Buffer>, explain: (error: unknown) => unknown): AsyncGenerator<Buffer> {
  try {
    yield* body;
  } catch (error) {
    throw explain(error);
  }
}
