// The pull side of the OCI distribution API, for one repository.
import { z } from 'zod';
import { jsonAs } from '../../util/json.ts';
import { collect, enforce, type Limit } from '../../util/limits.ts';
import { referrersTag } from './attachments.ts';
import { nextLink } from './challenge.ts';
import type { Keychain } from './credentials.ts';
import { describeErrorBody, RegistryError } from './errors.ts';
import type { Host } from './host.ts';
import { REGISTRY_LIMITS } from './limits.ts';
import {
  digestOf,
  MANIFEST_TYPES,
  OCI_INDEX,
  parseManifest,
  verified,
  type BlobSource,
  type Descriptor,
  type RawManifest,
} from './manifest.ts';
import { isDigest, isTag, type Reference } from './reference.ts';
import { wasDropped } from './retry.ts';
import type { HttpRequest, HttpResponse, RegistryTransport } from './transport.ts';

export interface RegistryRequest extends HttpRequest {
  /** What the token must allow; `pull` unless given. */
  readonly access?: 'pull' | 'push';
  /** Other repositories of this registry that the request reads, as a mount does. */
  readonly alsoPull?: readonly string[];
  /** The limit on the response body. The default is the limit on manifests. */
  readonly limit?: Limit;
}

export interface Reply extends Pick<HttpResponse, 'status' | 'url' | 'header'> {
  readonly body: Buffer;
}

const ACCEPT_MANIFESTS = { accept: MANIFEST_TYPES.join(', ') };
const MOST_RESUMES = 5;
const TagPage = z.object({ tags: z.custom<unknown[]>(Array.isArray).nullish() });
const CatalogPage = z.object({ repositories: z.array(z.string()).nullish() });

export class Repository implements BlobSource {
  readonly registry: string;
  readonly repository: string;
  readonly #host: Host;
  readonly #transport: RegistryTransport;
  readonly #keychain: Keychain;

  constructor({ registry, repository }: Reference, host: Host, transport: RegistryTransport, keychain: Keychain) {
    this.registry = registry;
    this.repository = repository;
    this.#host = host;
    this.#transport = transport;
    this.#keychain = keychain;
  }

  /**
   * Any request, logged in and retried. `target` is a path below `/v2/<repository>/`, or a URL from `follow`. Rejects
   * on 401, 403 and 429; for another status that you did not expect, throw `unexpected`.
   */
  request(target: string | URL, request: RegistryRequest = {}): Promise<Reply> {
    return this.#host.requests(async () => {
      const response = await this.#open(target, request);
      return { ...response, body: await collect(response.body, request.limit ?? REGISTRY_LIMITS.manifest) };
    });
  }

  acceptsLogin(): Promise<boolean> {
    const { registry, repository } = this;
    return this.#host.acceptsLogin((renew) => this.#keychain({ registry, repository }, renew));
  }

  /** The URL that a Location or Link header of `reply` names. */
  follow(reply: Reply, target: string): URL {
    return this.#transport.follow(reply.url, target);
  }

  /**
   * The digest that a tag or digest names, or undefined when there is no such image. It uses HEAD, which counts against
   * no pull quota.
   */
  async resolve(version: string, signal?: AbortSignal): Promise<string | undefined> {
    const reply = await this.request(`manifests/${version}`, { method: 'HEAD', headers: ACCEPT_MANIFESTS, signal });
    if (reply.status === 404) return undefined;
    const digest = isDigest(version) ? version : (reply.header('docker-content-digest') ?? '');
    if (reply.status === 200 && isDigest(digest)) return digest;
    if (reply.status >= 502) throw unexpected(reply, `manifest ${version}`);
    return (await this.manifest(version, signal))?.digest;
  }

  /** Fetches a manifest by tag or digest, and verifies the digest. Undefined when there is no such manifest. */
  async manifest(version: string, signal?: AbortSignal): Promise<RawManifest | undefined> {
    const reply = await this.request(`manifests/${version}`, { headers: ACCEPT_MANIFESTS, signal });
    if (reply.status === 404) return undefined;
    if (reply.status !== 200) throw unexpected(reply, `manifest ${version}`);
    const digest = digestOf(reply.body, version);
    if (!isTag(version) && digest !== version) {
      throw new RegistryError(`manifest ${version} is corrupt: its content does not match that digest`);
    }
    return { digest, mediaType: reply.header('content-type')?.split(';')[0] ?? '', bytes: reply.body };
  }

  /**
   * Streams a blob. The download starts at the first read, and the stream throws at its end unless the bytes match the
   * digest.
   */
  async *blob(descriptor: Descriptor, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
    const release = await this.#host.downloads.take(1);
    try {
      yield* verified(this.#resuming(descriptor, signal), descriptor);
    } finally {
      release();
    }
  }

  /** Empty when there is no such repository. What is no valid tag is left out. */
  async tags(signal?: AbortSignal): Promise<string[]> {
    /** Every valid tag of the repository. Empty when there is no such repository. */
    const tags = new Set<string>();
    for await (const reply of this.#pages('tags/list?n=1000', 'the tag list', { signal })) {
      const page = jsonAs(TagPage, reply.body);
      if (!page) throw new RegistryError(`${reply.url.host} answered with something that is no tag list`);
      for (const tag of page.tags ?? []) {
        if (typeof tag === 'string' && isTag(tag)) enforce(REGISTRY_LIMITS.tags, tags.add(tag).size);
      }
    }
    return [...tags];
  }

  /**
   * The repositories of the whole registry, requested with this repository's credentials. Undefined if the registry
   * does not list them, as many do not.
   */
  async catalog(): Promise<string[] | undefined> {
    const paths: string[] = [];
    const path = `${'../'.repeat(this.repository.split('/').length)}_catalog?n=1000`;
    try {
      for await (const reply of this.#pages(path, 'the catalog', {}, [])) {
        const page = jsonAs(CatalogPage, reply.body);
        if (!page) return undefined;
        for (const name of page.repositories ?? []) enforce(REGISTRY_LIMITS.tags, paths.push(name));
      }
    } catch (error) {
      if (error instanceof RegistryError && error.status) return undefined;
      throw error;
    }
    return paths;
  }

  /** The manifests whose subject is `digest`, from the referrers API or else from the fallback tag. */
  async referrers(digest: string, signal?: AbortSignal): Promise<Descriptor[]> {
    const request = { headers: { accept: OCI_INDEX }, signal };
    let found: Descriptor[] | undefined;
    for await (const reply of this.#pages(`referrers/${digest}`, 'the referrers', request, [400, 404, 405, 406])) {
      found = [...(found ?? []), ...(parseManifest(reply.body).manifests ?? [])];
      enforce(REGISTRY_LIMITS.entries, found.length);
    }
    if (found) return found;
    const index = await this.manifest(referrersTag(digest), signal);
    return (index && parseManifest(index.bytes).manifests) ?? [];
  }

  /**
   * Downloads a blob, and resumes from the last byte when the connection drops. A server may close the connection while
   * xfam is busy parsing.
   */
  async *#resuming({ digest, size }: Descriptor, signal: AbortSignal | undefined): AsyncGenerator<Uint8Array> {
    let given = 0;
    for (let resumes = 0; ; resumes++) {
      const headers = given > 0 ? { range: `bytes=${given}-` } : undefined;
      const response = await this.#open(`blobs/${digest}`, { bulk: true, headers, signal });
      if (response.status !== 200 && response.status !== 206) {
        const body = await collect(response.body, REGISTRY_LIMITS.manifest);
        throw unexpected({ ...response, body }, `blob ${digest}`);
      }
      // A registry that ignores Range sends the blob from its start, and the bytes already given are skipped.
      let position = response.status === 206 ? given : 0;
      try {
        for await (const chunk of response.body) {
          const fresh = chunk.subarray(Math.max(given - position, 0));
          position += chunk.length;
          given += fresh.length;
          yield fresh;
        }
        return;
      } catch (error) {
        if (!wasDropped(error) || resumes === MOST_RESUMES) throw error;
        if (given === size) return;
      }
    }
  }

  /** Each page of a paginated list. Yields nothing if the first response has one of the statuses in `absent`. */
  async *#pages(path: string, subject: string, request: RegistryRequest, absent = [404]): AsyncGenerator<Reply> {
    let target: string | URL | undefined = path;
    for (let page = 1; target !== undefined; page++) {
      enforce(REGISTRY_LIMITS.tagPages, page);
      const reply: Reply = await this.request(target, { ...request, limit: REGISTRY_LIMITS.tagPage });
      if (page === 1 && absent.includes(reply.status)) return;
      if (reply.status !== 200) throw unexpected(reply, subject);
      yield reply;
      const link = nextLink(reply.header('link'));
      target = link === undefined ? undefined : this.follow(reply, link);
    }
  }

  #open(target: string | URL, request: RegistryRequest): Promise<HttpResponse> {
    const { registry, repository } = this;
    return this.#host.open({
      ...request,
      target: typeof target === 'string' ? `/v2/${repository}/${target}` : target,
      scopes: [
        `repository:${repository}:${request.access === 'push' ? 'pull,push' : 'pull'}`,
        ...(request.alsoPull ?? []).map((other) => `repository:${other}:pull`),
      ],
      credential: (renew) => this.#keychain({ registry, repository }, renew),
    });
  }
}

/** The error for a response whose status the caller cannot handle. */
export function unexpected({ url, status, body }: Reply, subject: string): RegistryError {
  return new RegistryError(`${url.host} answered HTTP ${status} for ${subject}${describeErrorBody(body)}`, { status });
}
