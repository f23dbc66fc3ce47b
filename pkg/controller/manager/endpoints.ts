// The HTTP server for the health probes and the metrics.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { messageOf, UserError } from '../../util/errors.ts';
import type { Logger } from '../../util/logger.ts';

export interface HttpPage {
  readonly ok: boolean;
  readonly text: string;
  readonly contentType?: string;
}

export type HttpPages = Readonly<Record<string, () => HttpPage | Promise<HttpPage>>>;

export interface ListenAddress {
  /** 0 turns the server off. */
  readonly port: number;
  /** Undefined listens on every address. */
  readonly host: string | undefined;
  /** Whether start-up fails when the port is in use. Otherwise that is only logged. */
  readonly required: boolean;
  /** The flag that chooses the port, for messages. */
  readonly flag: string;
}

/** Serves `pages` until `signal` fires. */
export async function serve(
  listener: ListenAddress,
  pages: HttpPages,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const { port, host, required, flag } = listener;
  if (port === 0) return;
  const server = createServer((request, response) => {
    void renderPage(pages, request.url?.split('?')[0] ?? '').then(({ status, text, contentType }) => {
      response.writeHead(status, { 'content-type': contentType ?? 'text/plain; charset=utf-8' }).end(text);
    });
  });
  try {
    await once(server.listen({ port, host, signal }), 'listening');
    signal.addEventListener('abort', () => server.closeAllConnections());
  } catch (error) {
    const problem = `Cannot serve ${Object.keys(pages).join(' and ')}: ${messageOf(error)}. Choose a port with ${flag}.`;
    if (required) throw new UserError(problem);
    log.warn(problem);
  }
}

async function renderPage(pages: HttpPages, path: string): Promise<Omit<HttpPage, 'ok'> & { readonly status: number }> {
  try {
    const page = Object.hasOwn(pages, path) ? await pages[path]?.() : undefined;
    return page ? { ...page, status: page.ok ? 200 : 503 } : { status: 404, text: 'not found\n' };
  } catch (error) {
    return { status: 500, text: `${messageOf(error)}\n` };
  }
}
