// One watch request, as a stream of events.
import type { ListOptions, WatchEvent } from './api.ts';
import { ApiError } from './errors.ts';
import type { Transport } from './transport.ts';
import { acceptOf, pathOf, type ResourceView } from './wire.ts';

interface Failure {
  readonly type: 'ERROR';
  readonly object: { readonly code: number; readonly reason?: string; readonly message: string };
}

/** The API server sends a bookmark about once a minute, so a watch that misses two has lost its connection. */
const SILENCE_MS = 150_000;
const NEWLINE = 0x0a;

/**
 * Starts a watch from `resourceVersion`, and resolves once the API server has accepted it. The events end when the
 * connection does, for any reason.
 */
export async function openWatch(
  transport: Transport,
  view: ResourceView,
  resourceVersion: string,
  options: ListOptions & {
    readonly timeoutSeconds: number;
    readonly silenceMs?: number;
    readonly multiplexed?: boolean;
  },
): Promise<AsyncIterable<WatchEvent>> {
  const {
    namespace,
    labelSelector,
    fieldSelector,
    signal,
    timeoutSeconds,
    multiplexed,
    silenceMs = SILENCE_MS,
  } = options;
  const query = { watch: 1, allowWatchBookmarks: true, resourceVersion, labelSelector, fieldSelector, timeoutSeconds };
  const path = pathOf(view.resource, namespace);
  return parseEvents(
    await transport.stream({ method: 'GET', path, query, accept: acceptOf(view), signal, silenceMs, multiplexed }),
  );
}

async function* parseEvents(body: AsyncIterable<Buffer>): AsyncGenerator<WatchEvent> {
  for await (const line of splitLines(body)) {
    const event = JSON.parse(line) as WatchEvent | Failure;
    if (event.type === 'ERROR') throw new ApiError(event.object.code, event.object.reason ?? '', event.object.message);
    yield event;
  }
}

async function* splitLines(body: AsyncIterable<Buffer>): AsyncGenerator<string> {
  let partial: Buffer[] = [];
  try {
    for await (const chunk of body) {
      let start = 0;
      for (let end; (end = chunk.indexOf(NEWLINE, start)) >= 0; start = end + 1) {
        yield Buffer.concat([...partial, chunk.subarray(start, end)]).toString();
        partial = [];
      }
      if (start < chunk.length) partial.push(chunk.subarray(start));
    }
  } catch {
    // A broken or silent connection loses nothing: the next watch resumes after the last whole line.
  }
}
