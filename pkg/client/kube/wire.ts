// The API server's conventions for paths, lists and objects.
import { apiVersionOf, isDeleting, type KubeObject, type Resource } from '../../../apis/kubernetes.ts';
import { UserError } from '../../util/errors.ts';
import { parseInItems } from '../../util/json-scan.ts';
import type { ListOptions } from './api.ts';
import { hasStatus } from './errors.ts';
import type { ApiRequest, Transport } from './transport.ts';

/** A kind, and whether its objects are wanted whole or as metadata alone. */
export interface ResourceView {
  readonly resource: Resource<KubeObject>;
  readonly metadataOnly: boolean;
}

export interface ListPage {
  readonly metadata: { readonly resourceVersion: string; readonly continue?: string };
  readonly items: readonly KubeObject[] | null;
}

/**
 * Encodes one segment of a URL path. Refuses an empty name, `.`, `..` and slashes, which would address another
 * resource: without a name, a DELETE would delete the whole collection.
 */
function segment(text: string): string {
  if (/^\.{0,2}$|\//.test(text)) throw new UserError(`"${text}" cannot be a name in Kubernetes.`);
  return encodeURIComponent(text);
}

export function groupPath({ group, version }: Pick<Resource, 'group' | 'version'>): string {
  return group === '' ? `/api/${segment(version)}` : `/apis/${segment(group)}/${segment(version)}`;
}

export function pathOf(resource: Resource<KubeObject>, namespace?: string, ...rest: (string | undefined)[]): string {
  const scope = resource.namespaced && namespace ? ['namespaces', namespace] : [];
  const segments = [...scope, resource.plural, ...rest].filter((part) => part !== undefined);
  return `${groupPath(resource)}/${segments.map(segment).join('/')}`;
}

export function acceptOf({ metadataOnly }: ResourceView, suffix: '' | 'List' = ''): string {
  const partial = `application/json;as=PartialObjectMetadata${suffix};g=meta.k8s.io;v=v1`;
  return metadataOnly ? `${partial},application/json` : 'application/json';
}

/**
 * Adds `apiVersion` and `kind`, which the API server omits from the items of built-in lists and from metadata-only
 * answers.
 */
export function typed({ resource, metadataOnly }: ResourceView, raw: KubeObject): KubeObject {
  const type = { apiVersion: apiVersionOf(resource), kind: resource.kind };
  if (metadataOnly) return { ...type, metadata: raw.metadata };
  return raw.kind ? raw : { ...raw, ...type };
}

function listRequest(view: ResourceView, options: ListOptions, next: string | undefined): ApiRequest {
  const { namespace, labelSelector, fieldSelector, pageSize = 500, signal } = options;
  const query = { labelSelector, fieldSelector, limit: pageSize, continue: next };
  return { method: 'GET', path: pathOf(view.resource, namespace), accept: acceptOf(view, 'List'), query, signal };
}

function asPage(answer: unknown, { server }: Transport): ListPage {
  const page = answer as ListPage | undefined;
  if (!page?.metadata) throw new UserError(`${server} does not answer as a Kubernetes API server does.`);
  return page;
}

export async function listPage(
  transport: Transport,
  view: ResourceView,
  options: ListOptions,
  next?: string,
): Promise<ListPage> {
  return asPage(await transport.json(listRequest(view, options, next)), transport);
}

/**
 * Calls `visit` for each object of a list as it arrives, so that only one object is in memory at a time. Resolves to
 * the list's resourceVersion.
 */
export async function listEach(
  transport: Transport,
  view: ResourceView,
  options: ListOptions,
  visit: (object: KubeObject) => void,
): Promise<string> {
  for (let next: string | undefined; ;) {
    const body = await transport.stream(listRequest(view, options, next));
    const outline = await parseInItems(body, (item) => visit(item as KubeObject)).catch((error: unknown) =>
      error instanceof SyntaxError ? undefined : Promise.reject(error),
    );
    const { metadata } = asPage(outline, transport);
    if (!metadata.continue) return metadata.resourceVersion;
    next = metadata.continue;
  }
}

/**
 * Every page of a list. A continue token expires after about five minutes. A slow reader then goes on with the token that
 * the API server offers instead, so no object comes twice, and none that existed throughout is missed.
 */
export async function* pagesOf(
  transport: Transport,
  view: ResourceView,
  options: ListOptions,
): AsyncGenerator<ListPage> {
  let next: string | undefined;
  do {
    const page: ListPage = await listPage(transport, view, options, next).catch((error: unknown) => {
      if (hasStatus(error, 410) && error.continueToken) return listPage(transport, view, options, error.continueToken);
      throw error;
    });
    next = page.metadata.continue;
    yield page;
  } while (next);
}

/**
 * Whether the answer to a write shows that the object no longer exists: it has a deletionTimestamp, and no finalizer or
 * grace period keeps it.
 */
export function isGone(object: KubeObject): boolean {
  const { metadata, kind } = object;
  const graceful = 'deletionGracePeriodSeconds' in metadata && Boolean(metadata.deletionGracePeriodSeconds);
  return isDeleting(object) && !metadata.finalizers?.length && !graceful && kind !== 'Namespace';
}

/** `providers.pkg.crossplane.io`, or `secrets`. For a custom kind, that is the name of its CRD. */
export function qualifiedName({ plural, group }: Pick<Resource, 'plural' | 'group'>): string {
  return group === '' ? plural : `${plural}.${group}`;
}
