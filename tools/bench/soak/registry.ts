// A front for the sandbox's registry that can be made to fail.
import { once } from 'node:events';
import { createServer, request, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';

export const FAILURES = ['error', 'throttle', 'reset', 'truncate'] as const;
export type Failure = (typeof FAILURES)[number];

export class FlakyRegistry {
  failure: Failure | undefined;
  /** How many requests it has spoilt. */
  spoilt = 0;
  readonly #upstream: string;
  readonly #server = createServer((incoming, response) => this.#answer(incoming, response));

  constructor(upstream: string) {
    this.#upstream = upstream;
  }

  /** Gives its host and port. */
  async start(): Promise<string> {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    return `127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }

  #answer(incoming: IncomingMessage, response: ServerResponse): void {
    const { failure } = this;
    if (failure) this.spoilt++;
    if (failure === 'reset') response.destroy();
    else if (failure === 'error') response.writeHead(503).end();
    else if (failure === 'throttle') response.writeHead(429, { 'retry-after': '2' }).end();
    else this.#forward(incoming, response, failure === 'truncate');
  }

  #forward(incoming: IncomingMessage, response: ServerResponse, truncate: boolean): void {
    const { method, headers, url } = incoming;
    const outgoing = request(`http://${this.#upstream}${url}`, { method, headers }, (answer) => {
      response.writeHead(answer.statusCode ?? 502, answer.headers);
      if (!truncate) answer.pipe(response);
      else answer.once('data', (chunk: Buffer) => response.write(chunk.subarray(0, 20), () => response.destroy()));
      answer.once('end', () => truncate && response.destroy());
    });
    incoming.pipe(outgoing.on('error', () => response.destroy()));
  }
}
