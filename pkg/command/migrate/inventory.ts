// The list of objects that a migration must not lose, and its comparison with those that are there now.
import { gunzipSync, gzipSync } from 'node:zlib';
import { z } from 'zod';
import { CONFIG_MAPS, CRDS, type ConfigMap } from '../../../apis/builtin.ts';
import type { CustomResourceDefinition } from '../../../apis/crd.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import type { Inventory } from '../../../apis/migration.ts';
import { servedResource } from '../../cluster/objects.ts';
import type { ClusterClient } from '../../cluster/read.ts';
import { nameOf } from '../../format/crd/judgement.ts';
import type { Kube } from '../../client/kube/api.ts';
import { isMapping, valueAt } from '../../format/manifests/document.ts';
import { UserError } from '../../util/errors.ts';

const InventoryEntry = z.object({ crd: z.string(), name: z.string(), uid: z.string(), synced: z.boolean() });
export type InventoryEntry = z.infer<typeof InventoryEntry>;

/** About 70 kB in a ConfigMap, which also fits the annotation that kubectl apply keeps. */
export const CHUNK_SIZE = 2000;
const KEY = 'objects.json.gz';
const PAGE_SIZE = 250;
const NAMES_KEPT = 5;

export function entryOf(crd: string, object: KubeObject): InventoryEntry {
  const conditions = valueAt(object, ['status', 'conditions']);
  const isSynced = (one: unknown) => isMapping(one) && one['type'] === 'Synced' && one['status'] === 'True';
  const synced = Array.isArray(conditions) && conditions.some(isSynced);
  return { crd, name: nameOf(object), uid: object.metadata.uid ?? '', synced };
}

export function chunkObject(
  monolith: string,
  namespace: string,
  index: number,
  entries: readonly InventoryEntry[],
): ConfigMap {
  const binaryData = { [KEY]: gzipSync(JSON.stringify(entries)).toString('base64') };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: chunkName(monolith, index), namespace }, binaryData };
}

/** UIDs are in the metadata. Conditions take the whole object. */
export type Depth = 'metadata' | 'whole';

export function pagesOf(kube: Kube, crd: CustomResourceDefinition, depth: Depth): AsyncIterable<readonly KubeObject[]> {
  const resource = servedResource(crd);
  return (depth === 'whole' ? kube.objects(resource) : kube.metadata(resource)).pages({ pageSize: PAGE_SIZE });
}

/** How many there are, and the first few as `<crd> <name>`. */
export interface Sample {
  count: number;
  readonly names: string[];
}

export interface Difference {
  /** No object has their UID any more. */
  readonly missing: Sample;
  /** They were Synced, and are not. */
  readonly unsynced: Sample;
}

export async function missingObjects(place: ClusterClient, monolith: string, inventory: Inventory): Promise<Sample> {
  const now = live(place.kube, inventory.occupied, 'metadata');
  return (await compareEntries(recorded(place, monolith, inventory), now)).missing;
}

export async function unsyncedObjects(place: ClusterClient, monolith: string, inventory: Inventory): Promise<Sample> {
  const now = live(place.kube, inventory.occupied, 'whole');
  return (await compareEntries(recorded(place, monolith, inventory), now)).unsynced;
}

/**
 * Reads both lists in step and forgets each pair as it is found. Any order gives the right answer; the order in which
 * the API server lists keeps no more in memory than the two differ by.
 */
export async function compareEntries(
  before: AsyncIterable<InventoryEntry>,
  after: AsyncIterable<InventoryEntry>,
): Promise<Difference> {
  const [earlier, later] = [before[Symbol.asyncIterator](), after[Symbol.asyncIterator]()];
  const [unmatched, unclaimed] = [new Map<string, InventoryEntry>(), new Map<string, InventoryEntry>()];
  const difference: Difference = { missing: { count: 0, names: [] }, unsynced: { count: 0, names: [] } };
  const match = (uid: string) => {
    const [was, is] = [unmatched.get(uid), unclaimed.get(uid)];
    if (!was || !is) return;
    if (was.synced && !is.synced) add(difference.unsynced, is);
    unmatched.delete(uid);
    unclaimed.delete(uid);
  };
  for (;;) {
    const [was, is] = [await earlier.next(), await later.next()];
    if (was.done && is.done) break;
    if (!was.done) unmatched.set(was.value.uid, was.value);
    if (!is.done) unclaimed.set(is.value.uid, is.value);
    for (const next of [was, is]) if (!next.done) match(next.value.uid);
  }
  for (const entry of unmatched.values()) add(difference.missing, entry);
  return difference;
}

function add(sample: Sample, { crd, name }: InventoryEntry): void {
  if (++sample.count <= NAMES_KEPT) sample.names.push(`${crd} ${name}`);
}

async function* recorded(
  { kube, namespace }: ClusterClient,
  monolith: string,
  { chunks }: Inventory,
): AsyncGenerator<InventoryEntry> {
  for (let index = 0; index < chunks; index++) {
    const name = chunkName(monolith, index);
    const stored = await kube.objects(CONFIG_MAPS).get(name, { namespace });
    const entries = parseChunk(stored?.binaryData?.[KEY] ?? '');
    if (!entries) throw new UserError(`ConfigMap ${namespace}/${name}, which lists the objects, is gone or damaged.`);
    yield* entries;
  }
}

function parseChunk(text: string): InventoryEntry[] | undefined {
  try {
    return z.array(InventoryEntry).parse(JSON.parse(gunzipSync(Buffer.from(text, 'base64')).toString()));
  } catch {
    return undefined;
  }
}

async function* live(kube: Kube, crdNames: readonly string[], depth: Depth): AsyncGenerator<InventoryEntry> {
  for (const name of crdNames) {
    const crd = await kube.objects(CRDS).get(name);
    for await (const page of crd ? pagesOf(kube, crd, depth) : []) yield* page.map((object) => entryOf(name, object));
  }
}

function chunkName(monolith: string, index: number): string {
  return `xfam-objects-${index}.${monolith}`;
}
