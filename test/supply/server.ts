// A registry for what no real one does on demand: stall, throttle, lie and redirect.
import { once } from 'node:events';
import { createServer, type IncomingMessage, type OutgoingHttpHeaders, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { Images } from './images.ts';

export interface Seen {
  readonly method: string;
  readonly url: URL;
  readonly headers: IncomingMessage['headers'];
  readonly body: string;
}

export type Answer = readonly [status: number, headers?: OutgoingHttpHeaders, body?: string | Buffer];

/** Undefined leaves the request to the registry. `taken` says that the hook has the response now. */
export type Hook = (request: Seen, response: ServerResponse) => Answer | 'taken' | undefined;

export class TestRegistry extends Images {
  /** By `repository:tag`. Every repository has every blob. */
  readonly tags = new Map<string, string>();
  readonly seen: Seen[] = [];
  hook: Hook = () => undefined;
  /** Added to every answer. */
  delayMs = 0;
  connections = 0;
  host = '';

  readonly #server = createServer((request, response) => void this.#serve(request, response));

  async start(): Promise<this> {
    this.#server.on('connection', () => this.connections++).listen(0, '127.0.0.1');
    await once(this.#server, 'listening');
    this.host = `127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
    return this;
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }

  /** Gives the whole reference. */
  async publish(name: string, ...documents: readonly (string | object)[]): Promise<string> {
    this.tags.set(name, (await this.package(...documents)).digest);
    return `${this.host}/${name}`;
  }

  requestsFor(part: string): Seen[] {
    return this.seen.filter(({ url }) => url.pathname.includes(part));
  }

  /** Demands the bearer token that `/token` gives at the time. `accepts` judges who may have one. */
  withTokens(accepts: (request: Seen) => boolean, state = { token: 'first', expires_in: 300 }): Hook {
    return (request) => {
      if (request.url.pathname === '/token') return accepts(request) ? [200, {}, JSON.stringify(state)] : [401];
      if (request.headers.authorization === `Bearer ${state.token}`) return undefined;
      return [401, { 'www-authenticate': `Bearer realm="http://${this.host}/token",service="test"` }];
    };
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const url = new URL(request.url ?? '', `http://${this.host}`);
    const seen = { method: request.method ?? '', url, headers: request.headers, body: await text(request) };
    this.seen.push(seen);
    const answer = this.hook(seen, response) ?? this.#answer(url);
    if (answer === 'taken') return;
    const [status, headers, body = ''] = answer;
    const send = () => response.writeHead(status, { 'content-length': Buffer.byteLength(body), ...headers }).end(body);
    if (this.delayMs > 0) setTimeout(send, this.delayMs);
    else send();
  }

  #answer({ pathname }: URL): Answer {
    if (pathname === '/v2/') return [200];
    const [, repository, kind, version = ''] = /^\/v2\/(.+)\/(manifests|blobs|tags)\/([^/]+)$/.exec(pathname) ?? [];
    if (kind === 'tags') {
      const tags = [...this.tags.keys()]
        .filter((key) => key.startsWith(`${repository}:`))
        .map((key) => key.split(':')[1]);
      return tags.length > 0 ? [200, {}, JSON.stringify({ tags })] : [404];
    }
    const digest = this.tags.get(`${repository}:${version}`) ?? version;
    const bytes = this.blobs.get(digest);
    return bytes ? [200, { 'docker-content-digest': digest }, bytes] : [404];
  }
}

export function basic(login: string): string {
  return `Basic ${Buffer.from(login).toString('base64')}`;
}
