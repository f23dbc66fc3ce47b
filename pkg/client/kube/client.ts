// The typed Kubernetes client: get, list, create, update, patch, apply and delete over a transport.
import { text } from 'node:stream/consumers';
import { z } from 'zod';
import { PODS } from '../../../apis/builtin.ts';
import { FIELD_MANAGER, isAbridged, isDeleting, type KubeObject, type Resource } from '../../../apis/kubernetes.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import { stringifyJson } from '../../util/json.ts';
import type { Body, Kube, ListOptions, Objects, WriteOptions } from './api.ts';
import { discover, discoverAll } from './discovery.ts';
import { hasStatus } from './errors.ts';
import type { ApiRequest, Transport } from './transport.ts';
import { openWatch } from './watch.ts';
import { listPage, acceptOf, isGone, pagesOf, pathOf, typed, type ResourceView } from './wire.ts';
import pLimit from 'p-limit';

/** Each request in flight holds a connection. */
const MAX_IN_FLIGHT = 64;
/** A watch of `watchMetadata` asks to be ended after once to twice this. */
const WATCH_SECONDS = 900;

/** A client that sends at most MAX_IN_FLIGHT requests at once over `pool`. */
export function kubeOver(pool: Transport): Kube {
  const limit = pLimit(MAX_IN_FLIGHT);
  const transport: Transport = { ...pool, json: (request) => limit(() => pool.json(request)) };
  return {
    server: transport.server,
    objects: (resource) => objectsClient(transport, { resource, metadataOnly: false }, (raw) => parsed(resource, raw)),
    metadata: (resource) => objectsClient(transport, { resource, metadataOnly: true }, (raw) => raw),
    discover: (apiVersion, options) => discover(transport, apiVersion, options?.signal),
    discoverAll: (options) => discoverAll(transport, options?.signal),
    async listOne(resource, options) {
      const { metadata, items } = await listPage(
        transport,
        { resource, metadataOnly: true },
        { ...options, pageSize: 1 },
      );
      return { resourceVersion: metadata.resourceVersion, object: items?.[0] };
    },
    watchMetadata(resource, resourceVersion, options) {
      const timeoutSeconds = Math.round(WATCH_SECONDS * (1 + Math.random()));
      const view = { resource, metadataOnly: true };
      return openWatch(transport, view, resourceVersion, { ...options, timeoutSeconds, multiplexed: true });
    },
    async podLog({ metadata }, options) {
      const path = pathOf(PODS, metadata.namespace, metadata.name, 'log');
      const query = { ...options, tailLines: 100, limitBytes: 262_144 };
      return text(await transport.stream({ method: 'GET', path, query, accept: '*/*', silenceMs: 5000 }));
    },
    close: () => transport.close(),
  };
}

/** Parses an object with its kind's schema. Throws a UserError that names the object and the invalid fields. */
export function parsed<T extends KubeObject>(resource: Resource<T>, raw: KubeObject): T {
  try {
    return resource.parse ? resource.parse(raw) : (raw as T);
  } catch (error) {
    throw new UserError(
      `${resource.kind} ${raw.metadata.name} cannot be read (${describeIssues(error)}). Correct or delete it.`,
    );
  }
}

/** A zod error as `field: problem; field: problem`. Any other error gives its message. */
export function describeIssues(error: unknown): string {
  const issues = error instanceof z.ZodError ? error.issues : [];
  return issues.map(({ path, message }) => `${path.join('.')}: ${message}`).join('; ') || messageOf(error);
}

/** The calls for one kind. Each answer is passed through `parse`. */
function objectsClient<T extends KubeObject, Out extends KubeObject>(
  transport: Transport,
  view: ResourceView,
  parse: (raw: KubeObject) => Out,
): Objects<T, Out> {
  const { resource } = view;
  const read = (raw: KubeObject) => parse(typed(view, raw));
  const send = async (request: ApiRequest) =>
    (await transport.json({ accept: acceptOf(view), exact: !view.metadataOnly, ...request })) as KubeObject;

  async function write(
    request: Omit<ApiRequest, 'path'>,
    name: string | undefined,
    options: WriteOptions,
  ): Promise<Out> {
    const path = pathOf(resource, options.namespace, name, options.subresource);
    const query = { fieldManager: FIELD_MANAGER, dryRun: options.dryRun ? 'All' : undefined, ...request.query };
    return read(await send({ ...request, path, query, signal: options.signal }));
  }

  async function* pages(options: ListOptions = {}): AsyncGenerator<Out[]> {
    for await (const page of pagesOf(transport, view, options)) yield page.items?.map(read) ?? [];
  }

  return {
    async get(name, { namespace, signal } = {}) {
      if (name === '') return undefined;
      const raw = await send({ method: 'GET', path: pathOf(resource, namespace, name), signal }).catch(ifNotFound);
      return raw && read(raw);
    },
    pages,
    async list(options) {
      const all: Out[][] = [];
      for await (const page of pages(options)) all.push(page);
      return all.flat();
    },
    create(body, options) {
      const name = options?.subresource ? body.metadata.name : undefined;
      return write({ method: 'POST', body: serializeBody(body) }, name, withBodyNamespace(body, options));
    },
    update: (body, options) =>
      write({ method: 'PUT', body: serializeBody(body) }, body.metadata.name, withBodyNamespace(body, options)),
    patch(name, patch, options = {}) {
      const contentType = 'application/merge-patch+json';
      return write({ method: 'PATCH', contentType, body: stringifyJson(patch) }, name, options);
    },
    apply(body, options) {
      const query = { force: true, fieldManager: options?.fieldManager ?? FIELD_MANAGER };
      const request = { contentType: 'application/apply-patch+yaml', body: stringifyJson(body), query };
      return write({ method: 'PATCH', ...request }, body.metadata.name, withBodyNamespace(body, options));
    },
    async delete(name, { namespace, signal, preconditions, dryRun, propagation = 'Background' } = {}) {
      const body = JSON.stringify({
        propagationPolicy: propagation,
        preconditions,
        dryRun: dryRun ? ['All'] : undefined,
      });
      const path = pathOf(resource, namespace, name);
      const raw = await send({ method: 'DELETE', path, body, signal }).catch(ifNotFound);
      return raw && isDeleting(raw) && !isGone(typed(view, raw)) ? read(raw) : undefined;
    },
  };
}

/**
 * Refuses an object from a metadata cache that lacks some labels or annotations, because writing it would remove them.
 */
function serializeBody(body: Body<KubeObject>): string | Buffer {
  if (isAbridged(body)) throw new Error(`Writing ${body.metadata.name} from a cache would drop labels or annotations`);
  return 'json' in body && !('kind' in body) ? body.json : stringifyJson(body);
}

/** Takes the namespace from the object's metadata unless the options give one. */
function withBodyNamespace(body: Body<KubeObject>, options: WriteOptions = {}): WriteOptions {
  return { ...options, namespace: options.namespace ?? body.metadata.namespace };
}

function ifNotFound(error: unknown): undefined {
  if (hasStatus(error, 404)) return undefined;
  throw error;
}
