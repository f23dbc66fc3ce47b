// Sends watches as HTTP/2 streams. Over HTTP/1.1 each watch takes a TLS connection, which costs far more memory.
import { type ClientHttp2Session, connect, type OutgoingHttpHeaders } from 'node:http2';
import { tlsOptions } from '../net/dispatcher.ts';
import type { Connection } from './connection.ts';
import type { Credential } from './credentials.ts';

/** The API server allows 100 streams on one connection by default. */
const STREAMS_PER_SESSION = 90;
const ANSWER_TIMEOUT_MS = 10_000;

interface Session {
  readonly http2: ClientHttp2Session;
  readonly cert: string | undefined;
  streams: number;
}

export class Multiplexer {
  readonly #connection: Connection;
  readonly #sessions = new Set<Session>();

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /**
   * Sends a GET, and resolves to its body. Resolves to undefined unless the answer is 200, as when the server has no
   * HTTP/2 or is behind a proxy. The caller then sends an ordinary request, which reports any error.
   */
  open(
    headers: OutgoingHttpHeaders,
    credential: Credential,
    { signal, silenceMs }: { readonly signal?: AbortSignal; readonly silenceMs: number },
  ): Promise<AsyncIterable<Buffer> | undefined> {
    const { proxy, server } = this.#connection;
    if (proxy || server.protocol !== 'https:') return Promise.resolve(undefined);
    const session = this.#findOrOpenSession(credential);
    const stream = session.http2.request(headers, { signal });
    session.streams++;
    // A stream that stays silent shows that the whole connection is dead.
    stream.setTimeout(ANSWER_TIMEOUT_MS, () => session.http2.destroy());
    stream.on('error', () => {});
    return new Promise((resolve) => {
      stream.once('close', () => {
        if (--session.streams === 0) session.http2.close();
        resolve(undefined);
      });
      stream.once('response', (answer) => {
        stream.setTimeout(silenceMs);
        if (answer[':status'] === 200) resolve(stream);
        else stream.destroy();
      });
    });
  }

  close(): void {
    for (const { http2 } of this.#sessions) http2.destroy();
  }

  #findOrOpenSession({ cert, key }: Credential): Session {
    const hasRoom = ({ http2, streams, ...session }: Session) =>
      session.cert === cert && streams < STREAMS_PER_SESSION && !http2.closed && !http2.destroyed;
    const found = [...this.#sessions].find(hasRoom);
    if (found) return found;
    const { server, ca, insecure, serverName } = this.#connection;
    const session = {
      http2: connect(server.origin, tlsOptions({ ca, cert, key, insecure, serverName })),
      cert,
      streams: 0,
    };
    session.http2.on('error', () => {}).once('close', () => this.#sessions.delete(session));
    this.#sessions.add(session);
    return session;
  }
}
