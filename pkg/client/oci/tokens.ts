// Turns a registry's challenge and a credential into an Authorization header. A token is reused for nine tenths of its
// lifetime.
import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { jsonAs } from '../../util/json.ts';
import { collect } from '../../util/limits.ts';
import { SingleFlight } from '../../util/single-flight.ts';
import type { Challenge } from './challenge.ts';
import type { RegistryCredential } from './credentials.ts';
import { RegistryError } from './errors.ts';
import { REGISTRY_LIMITS } from './limits.ts';
import { withRetries } from './retry.ts';
import type { HttpRequest, RegistryTransport } from './transport.ts';

export interface LoginRequest {
  /** The registry. */
  readonly base: URL;
  readonly challenge: Challenge;
  readonly credential: RegistryCredential | undefined;
  readonly scopes: readonly string[];
  /** A header that the registry has just refused. */
  readonly refused?: string;
  readonly signal?: AbortSignal;
}

interface Token {
  readonly header: string;
  readonly renewAt: number;
}

const TokenAnswer = z.object({
  token: z.string().nullish(),
  access_token: z.string().nullish(),
  expires_in: z.coerce.number().optional().catch(undefined),
});

export class Tokens {
  readonly #transport: RegistryTransport;
  readonly #tokens = new LRUCache<string, Token>({
    maxSize: 4_000_000,
    sizeCalculation: ({ header }) => header.length + 200,
  });
  readonly #requests = new SingleFlight<Token>();

  constructor(transport: RegistryTransport) {
    this.#transport = transport;
  }

  async authorization(login: LoginRequest): Promise<string | undefined> {
    const { base, challenge, credential, scopes, refused } = login;
    if (credential) this.#transport.assertMaySendLogin(base);
    if (credential?.registryToken) return bearer(credential.registryToken, credential.origin);
    if (challenge.scheme === 'basic') return basic(credential);

    const key = createHash('sha256')
      .update(JSON.stringify([base.origin, scopes, credential]))
      .digest('hex');
    const known = this.#tokens.get(key);
    if (known && known.renewAt > Date.now() && known.header !== refused) return known.header;
    const token = await this.#requests.run(key, login.signal, (signal) => this.#obtain({ ...login, signal }));
    this.#tokens.set(key, token);
    return token.header;
  }

  async #obtain(login: LoginRequest): Promise<Token> {
    const { base, challenge, credential, signal } = login;
    const address = challenge.parameters.get('realm');
    if (!address) throw new RegistryError(`${base.host} asks for a token, and does not say where to get one`);
    const realm = this.#transport.follow(base, address);
    if (credential) this.#transport.assertMaySendLogin(realm);
    const send = (url: URL, request: HttpRequest) =>
      withRetries(() => this.#transport.send(url, { ...request, signal }), signal);

    let response = credential?.identityToken
      ? await send(realm, refreshTokenRequest(login, credential.identityToken))
      : undefined;
    if (!response || response.status === 404 || response.status === 405) {
      await response?.discard();
      const authorization = basic(credential);
      response = await send(tokenUrl(realm, login), { headers: authorization ? { authorization } : {} });
    }

    const { status } = response;
    const answer = jsonAs(TokenAnswer, await collect(response.body, REGISTRY_LIMITS.token));
    if ([400, 401, 403].includes(status)) throw refusal(base.host, status, credential);
    const token = status === 200 && (answer?.token || answer?.access_token);
    if (!token) throw new RegistryError(`the token service ${realm.host} gave no token (HTTP ${status})`, { status });
    const lifeMs = (answer?.expires_in || 60) * 1000;
    return { header: bearer(token, realm.host), renewAt: Date.now() + lifeMs * 0.9 };
  }
}

/** The error for a 401 or 403 from a registry. It names where the credential came from, or how to give one. */
export function refusal(
  host: string,
  status: number,
  credential: RegistryCredential | undefined,
  detail = '',
): RegistryError {
  const advice = credential
    ? `check the repository's name, and the credentials in ${credential.origin}`
    : "check the repository's name; if it is private, give credentials for it in a pull secret or the Docker config";
  const word = status === 403 ? 'forbidden' : 'unauthorized';
  return new RegistryError(`${host} denies access: ${status} ${word}${detail}; ${advice}`, { status });
}

function basic(credential: RegistryCredential | undefined): string | undefined {
  if (!credential?.username && !credential?.password) return undefined;
  return `Basic ${Buffer.from(`${credential.username ?? ''}:${credential.password ?? ''}`).toString('base64')}`;
}

function bearer(token: string, origin: string): string {
  if (!/^[ -~]+$/.test(token)) throw new RegistryError(`the token from ${origin} cannot go in a header`);
  return `Bearer ${token}`;
}

/** The request's scopes, plus any that the registry's challenge names. */
function requestedScopes({ scopes, challenge }: LoginRequest): string[] {
  return [...new Set([...scopes, ...(challenge.parameters.get('scope')?.split(' ') ?? [])])].filter(Boolean);
}

function tokenUrl(realm: URL, login: LoginRequest): URL {
  const url = new URL(realm);
  const service = login.challenge.parameters.get('service');
  if (service) url.searchParams.set('service', service);
  for (const scope of requestedScopes(login)) url.searchParams.append('scope', scope);
  return url;
}

/** The OAuth2 request that exchanges a refresh token for an access token. */
function refreshTokenRequest(login: LoginRequest, refreshToken: string): HttpRequest {
  const form = new URLSearchParams({
    grant_type: 'refresh_token',
    refresh_token: refreshToken,
    client_id: 'xfam',
    service: login.challenge.parameters.get('service') ?? login.base.host,
    scope: requestedScopes(login).join(' '),
  });
  return { method: 'POST', headers: { 'content-type': 'application/x-www-form-urlencoded' }, body: form.toString() };
}
