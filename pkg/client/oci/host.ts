// The connection to one registry: its scheme, its authentication challenge, and the limits on concurrent requests.
import { LRUCache } from 'lru-cache';
import { collect } from '../../util/limits.ts';
import { Budget } from '../../util/memory.ts';
import { SingleFlight } from '../../util/single-flight.ts';
import { preferredChallenge, type Challenge } from './challenge.ts';
import type { RegistryCredential } from './credentials.ts';
import { describeErrorBody, isDenied, RegistryError } from './errors.ts';
import { REGISTRY_LIMITS } from './limits.ts';
import { retryAfterMs, withRetries } from './retry.ts';
import { refusal, Tokens } from './tokens.ts';
import {
  NO_TLS,
  PROXY_LOGIN,
  UNTRUSTED,
  type HttpRequest,
  type HttpResponse,
  type RegistryTransport,
} from './transport.ts';
import pLimit from 'p-limit';

export interface RequestEvent {
  readonly registry: string;
  readonly method: string;
  /** Undefined when there was no answer. */
  readonly status: number | undefined;
  /** The time until the response's headers arrived. */
  readonly seconds: number;
}

export interface HostRequest extends HttpRequest {
  /** A path from the registry's root, or a URL that it gave. On another host, it is sent with no credentials. */
  readonly target: string | URL;
  readonly scopes: readonly string[];
  credential(renew: boolean): Promise<RegistryCredential | undefined>;
}

interface Endpoint {
  readonly base: URL;
  challenge: Challenge | undefined;
}

const LONGEST_PAUSE_MS = 600_000;
/**
 * After these errors xfam does not fall back to HTTP, which could send a password in clear text to a proxy or to a
 * registry that has TLS.
 */
const RULES_OUT_HTTP = [UNTRUSTED, PROXY_LOGIN];

export class Host {
  /** Requests and downloads have separate limits, so that a tag lookup never waits for downloads. */
  readonly requests = pLimit(16);
  readonly downloads = new Budget(12);

  readonly #name: string;
  readonly #transport: RegistryTransport;
  readonly #tokens: Tokens;
  readonly #onRequest: ((event: RequestEvent) => void) | undefined;
  readonly #probes = new SingleFlight<Endpoint>();
  /** When requests may be sent again after a 429, by token scope, since a registry may throttle a single repository. */
  readonly #pausedUntil = new LRUCache<string, number>({ max: 1000 });
  #endpoint: Endpoint | undefined;

  constructor(name: string, transport: RegistryTransport, onRequest?: (event: RequestEvent) => void) {
    this.#name = name;
    this.#transport = transport;
    this.#tokens = new Tokens(transport);
    this.#onRequest = onRequest;
  }

  /** Sends a request, and logs in if the registry asks. Rejects on 401, 403 and 429, and returns any other response. */
  async open(request: HostRequest): Promise<HttpResponse> {
    const scope = request.scopes.join(' ');
    if ((this.#pausedUntil.get(scope) ?? 0) > Date.now()) throw this.#throttled();
    const endpoint = this.#endpoint ?? (await this.#probes.run('', request.signal, (signal) => this.#probe(signal)));
    const response = await this.#authenticated(endpoint, request);
    if (response.status !== 429) return response;

    await response.discard();
    this.#pausedUntil.set(scope, Date.now() + Math.min(retryAfterMs(response, Date.now()) ?? 0, LONGEST_PAUSE_MS));
    throw this.#throttled();
  }

  /**
   * Whether the registry accepts the credential at all, as `docker login` checks. True if the registry asks for no
   * login.
   */
  async acceptsLogin(credential: HostRequest['credential']): Promise<boolean> {
    if (!this.#endpoint?.challenge) return true;
    const { base, challenge } = this.#endpoint;
    const request = { target: '/v2/', scopes: [], credential };
    try {
      if (!(await this.#logIn(base, challenge, request, undefined)).credential) return false;
      if (challenge.scheme === 'basic') await (await this.open(request)).discard();
      return true;
    } catch (error) {
      if (isDenied(error)) return false;
      throw error;
    }
  }

  #throttled(): RegistryError {
    const advice = 'log in for a higher limit, or use a mirror';
    return new RegistryError(`${this.#name} limits the rate: 429 too many requests; ${advice}`, { status: 429 });
  }

  /** Asks `/v2/` once to learn the registry's scheme and authentication challenge, which later requests reuse. */
  async #probe(signal: AbortSignal): Promise<Endpoint> {
    const plain = new URL(`http://${this.#name}`);
    try {
      return (this.#endpoint = await this.#ask(new URL(`https://${this.#name}`), signal));
    } catch (error) {
      const mayLackTls = error instanceof RegistryError && !RULES_OUT_HTTP.includes(error.code ?? '');
      if (!mayLackTls || !this.#transport.allowsPlainHttp(plain)) throw error;
      const endpoint = await this.#ask(plain, signal).catch((second: unknown) =>
        Promise.reject(error.code === NO_TLS ? second : error),
      );
      // A port that wants TLS answers 400. Only a registry's own answer settles the scheme for later requests.
      if (endpoint.status === 400 && error.code !== NO_TLS) throw error;
      if (endpoint.status === 200 || endpoint.status === 401) this.#endpoint = endpoint;
      return endpoint;
    }
  }

  async #ask(base: URL, signal: AbortSignal): Promise<Endpoint & { status: number }> {
    const response = await this.#send(new URL('/v2/', base), { signal });
    await response.discard();
    const challenge = ownChallenge(response, base);
    return { base, challenge: challenge && withoutScope(challenge), status: response.status };
  }

  async #authenticated(endpoint: Endpoint, request: HostRequest): Promise<HttpResponse> {
    const { base } = endpoint;
    const url = new URL(request.target, base);
    if (url.origin !== base.origin) return withRetries(() => this.#send(url, request), request.signal);

    let [challenge, refused] = [endpoint.challenge, undefined as string | undefined];
    for (let mayRetry = true; ; mayRetry = false) {
      const { credential, authorization } = await this.#logIn(base, challenge, request, refused);
      const headers = { ...request.headers, ...(authorization && { authorization }) };
      const response = await withRetries(() => this.#send(url, { ...request, headers }), request.signal);
      if (![401, 403].includes(response.status) || response.url.origin !== base.origin) return response;

      const detail = describeErrorBody(await collect(response.body, REGISTRY_LIMITS.manifest));
      // Some registries answer 403 to a spent token or password.
      challenge = ownChallenge(response, base) ?? challenge;
      if (!mayRetry || !challenge) throw refusal(this.#name, response.status, credential, detail);
      endpoint.challenge = withoutScope(challenge);
      refused = authorization;
    }
  }

  async #logIn(base: URL, challenge: Challenge | undefined, request: HostRequest, refused: string | undefined) {
    if (!challenge) return { credential: undefined, authorization: undefined };
    const attempt = async (credential: RegistryCredential | undefined) => {
      const { scopes, signal } = request;
      const authorization = await this.#tokens.authorization({ base, challenge, credential, scopes, refused, signal });
      return { credential, authorization };
    };
    const credential = await request.credential(refused !== undefined);
    return attempt(credential).catch(async (error: unknown) => {
      const denied = error instanceof RegistryError && [400, 401, 403].includes(error.status ?? 0);
      const renewed = denied ? await request.credential(true) : credential;
      if (JSON.stringify(renewed) === JSON.stringify(credential)) throw error;
      return attempt(renewed);
    });
  }

  async #send(url: URL, request: HttpRequest): Promise<HttpResponse> {
    const began = performance.now();
    let response: HttpResponse | undefined;
    try {
      return (response = await this.#transport.send(url, request));
    } catch (error) {
      // The registry may restart with another scheme, so the next request probes again.
      if (error instanceof RegistryError && error.code === 'ECONNREFUSED') this.#endpoint = undefined;
      throw error;
    } finally {
      const seconds = (performance.now() - began) / 1000;
      this.#onRequest?.({ registry: this.#name, method: request.method ?? 'GET', status: response?.status, seconds });
    }
  }
}

/**
 * The authentication challenge of a 401 from the registry itself. A host that the registry redirects to may not choose
 * where credentials are sent.
 */
function ownChallenge(response: HttpResponse, base: URL): Challenge | undefined {
  const isOwn = response.status === 401 && response.url.origin === base.origin;
  return isOwn ? preferredChallenge(response.header('www-authenticate')) : undefined;
}

function withoutScope({ scheme, parameters }: Challenge): Challenge {
  return { scheme, parameters: new Map([...parameters].filter(([name]) => name !== 'scope')) };
}
