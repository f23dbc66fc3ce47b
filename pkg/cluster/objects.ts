// Counts the custom resources of CRDs. A count that fails is reported as unknown, and never as zero.
import { CRDS } from '../../apis/builtin.ts';
import {
  crdNameOf,
  preferredResource,
  summarizeCrd,
  type CrdSummary,
  type CustomResourceDefinition,
} from '../../apis/crd.ts';
import type { Resource } from '../../apis/kubernetes.ts';
import type { Kube } from '../client/kube/api.ts';
import { hasStatus } from '../client/kube/errors.ts';
import type { ObjectCount } from '../format/crd/counts.ts';
import { decideWith } from '../model/lifecycle/facts.ts';
import {
  decideRemoval,
  type DeletionPolicy,
  type RemovalFacts,
  type RemovalVerdict,
} from '../model/lifecycle/removal.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import { groupBy } from '../util/collections.ts';
import { messageOf, UserError } from '../util/errors.ts';
import { mapParallel } from '../util/parallel.ts';

export interface CountOptions {
  readonly signal?: AbortSignal;
  /** Stop counting a kind at this number. 1 asks only whether it has any object. */
  readonly atMost?: number;
  /** The CRDs as their package has them. Their objects are listed without reading the CRD or discovery first. */
  readonly packaged?: readonly CrdSummary[];
}

const PAGE_SIZE = 500;
const CONCURRENCY = 6;
/** Up to this many CRDs, reading each CRD is cheaper than reading all of discovery. */
const MAX_CRDS_WITHOUT_DISCOVERY = 20;

/** How `readEachKind` reads the objects of one kind. */
export interface KindReader<T> extends Pick<CountOptions, 'packaged'> {
  readonly read: (resource: Resource) => Promise<T>;
  /** The result for a CRD that does not exist or has never been served. */
  readonly empty: T;
  /** Once this is true, the remaining kinds are not read, and give `empty`. */
  readonly isDone?: () => boolean;
  readonly signal?: AbortSignal;
}

/** Counts in all namespaces, from consistent lists of metadata. A CRD that does not exist holds 0. */
export function countObjects(
  kube: Kube,
  crdNames: Iterable<string>,
  options: CountOptions = {},
): Promise<Map<string, ObjectCount>> {
  return readEachKind(kube, crdNames, counter(kube, options));
}

/** Finds where each CRD's objects are served, and reads them. A kind that cannot be read gives the reason instead. */
export async function readEachKind<T>(
  kube: Kube,
  crdNames: Iterable<string>,
  reader: KindReader<T>,
): Promise<Map<string, T | { readonly unknown: string }>> {
  const names = [...new Set(crdNames)];
  const versions = groupBy(reader.packaged?.flatMap((crd) => preferredResource(crd) ?? []) ?? [], crdNameOf);
  if (names.filter((name) => !versions.has(name)).length > MAX_CRDS_WITHOUT_DISCOVERY) {
    const served = await kube.discoverAll({ signal: reader.signal }).catch(() => []);
    for (const [name, resources] of groupBy(served, crdNameOf)) if (!versions.has(name)) versions.set(name, resources);
  }
  const entry = async (name: string) => [name, await readKind(kube, name, versions.get(name), reader)] as const;
  return new Map(await mapParallel(names, CONCURRENCY, entry));
}

/** Counts the objects of package `key`, and decides whether its deletion would proceed, wait or destroy them. */
export function judgeRemoval(
  kube: Kube,
  key: string,
  policy: DeletionPolicy,
  state: ClusterState,
  options?: CountOptions,
): Promise<RemovalVerdict> {
  const counts = (crds: readonly string[]) => countObjects(kube, crds, options);
  return decideWith<RemovalFacts, RemovalVerdict>({ counts }, (facts) => decideRemoval(key, policy, state, facts));
}

/**
 * The resource in which to list a CRD's objects: `version` if it is served, or else the version that needs the least
 * conversion.
 */
export function servedResource(crd: CustomResourceDefinition, version?: string): Resource {
  const resource = preferredResource(summarizeCrd(crd));
  if (!resource) throw new UserError(`${crd.metadata.name} serves no version to list its objects in`);
  const wanted = crd.spec.versions.find(({ name, served }) => served && name === version);
  return wanted ? { ...resource, version: wanted.name } : resource;
}

/**
 * Counts one CRD's objects. If exactly one version is given, lists that. Otherwise reads the CRD to choose the
 * version.
 */
async function readKind<T>(
  kube: Kube,
  name: string,
  [only, ...others]: readonly Resource[] = [],
  reader: KindReader<T>,
): Promise<T | { readonly unknown: string }> {
  if (reader.isDone?.()) return reader.empty;
  const byDefinition = async () => {
    const crd = await kube.objects(CRDS).get(name, { signal: reader.signal });
    return crd ? readByDefinition(crd, reader) : reader.empty;
  };
  try {
    return await (only && others.length === 0 ? reader.read(only).catch(byDefinition) : byDefinition());
  } catch (error) {
    reader.signal?.throwIfAborted();
    return { unknown: messageOf(error) };
  }
}

async function readByDefinition<T>(crd: CustomResourceDefinition, { read, empty }: KindReader<T>): Promise<T> {
  try {
    return await read(servedResource(crd));
  } catch (error) {
    // A CRD whose names were never accepted has never been served, so nothing can have been stored.
    if (hasStatus(error, 404) && !isEstablished(crd)) return empty;
    throw error;
  }
}

function counter(kube: Kube, { signal, atMost = Infinity, packaged }: CountOptions): KindReader<number> {
  const read = async (resource: Resource) => {
    let total = 0;
    for await (const page of kube.metadata(resource).pages({ signal, pageSize: Math.min(atMost, PAGE_SIZE) })) {
      total += page.length;
      if (total >= atMost) return atMost;
    }
    return total;
  };
  return { read, empty: 0, signal, packaged };
}

function isEstablished({ status }: CustomResourceDefinition): boolean {
  return (
    status?.conditions?.some((condition) => condition.type === 'Established' && condition.status === 'True') ?? false
  );
}
