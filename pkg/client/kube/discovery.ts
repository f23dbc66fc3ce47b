// Which kinds the API server serves.
import type { Resource } from '../../../apis/kubernetes.ts';
import { UserError } from '../../util/errors.ts';
import { hasStatus } from './errors.ts';
import type { Transport } from './transport.ts';
import { groupPath } from './wire.ts';

interface ResourceList {
  readonly resources?: readonly { name: string; kind: string; namespaced: boolean }[] | null;
}

interface GroupList {
  readonly items?: readonly {
    readonly metadata?: { readonly name?: string };
    readonly versions?: readonly {
      readonly version: string;
      readonly resources?: readonly { resource: string; scope: string; responseKind?: { kind: string } }[];
    }[];
  }[];
}

const AGGREGATED = ['v2', 'v2beta1']
  .map((version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`)
  .join(',');

/** The kinds served in one group and version, without subresources. Empty if that version is not served. */
export async function discover(transport: Transport, apiVersion: string, signal?: AbortSignal): Promise<Resource[]> {
  const slash = apiVersion.indexOf('/');
  const api = { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1) };
  try {
    const list = (await transport.json({ method: 'GET', path: groupPath(api), signal })) as ResourceList;
    const kinds = list.resources?.filter(({ name }) => !name.includes('/')) ?? [];
    return kinds.map(({ name, kind, namespaced }) => ({ ...api, kind, plural: name, namespaced }));
  } catch (error) {
    if (hasStatus(error, 404)) return [];
    throw error;
  }
}

/** Every served kind in every served version, from aggregated discovery. */
export async function discoverAll(transport: Transport, signal?: AbortSignal): Promise<Resource[]> {
  const groupsAt = async (path: string) => {
    const { items } = (await transport.json({ method: 'GET', path, accept: AGGREGATED, signal })) as GroupList;
    if (!items) throw new UserError(`${transport.server} lacks aggregated discovery. Use Kubernetes 1.27 or later.`);
    return items;
  };
  const groups = await Promise.all([groupsAt('/api'), groupsAt('/apis')]);
  return groups.flat().flatMap(({ metadata, versions = [] }) =>
    versions.flatMap(({ version, resources = [] }) =>
      resources.flatMap(({ resource: plural, scope, responseKind }) => {
        const kind = responseKind?.kind;
        return kind ? [{ group: metadata?.name ?? '', version, kind, plural, namespaced: scope === 'Namespaced' }] : [];
      }),
    ),
  );
}
