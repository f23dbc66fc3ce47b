// The inventory: the UID and Synced state of every object before a migration. It is stored in ConfigMaps, and compared
// with the live objects afterwards.
import { gunzipSync, gzipSync } from 'node:zlib';
import { z } from 'zod';
import { CONFIG_MAPS, CRDS, type ConfigMap } from '../../../apis/builtin.ts';
import type { CustomResourceDefinition } from '../../../apis/crd.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import type { Inventory } from '../../../apis/migration.ts';
import type { Kube } from '../../client/kube/api.ts';
import { servedResource } from '../../cluster/objects.ts';
import type { ClusterClient } from '../../cluster/read.ts';
import { namespacedName } from '../../format/crd/judgement.ts';
import { isMapping, valueAt } from '../../format/manifests/document.ts';
import { UserError } from '../../util/errors.ts';

const InventoryEntry = z.object({ crd: z.string(), name: z.string(), uid: z.string(), synced: z.boolean() });
export type InventoryEntry = z.infer<typeof InventoryEntry>;

/** Entries in each ConfigMap. That is about 70 kB, which also fits kubectl's last-applied annotation. */
export const CHUNK_SIZE = 2000;
const KEY = 'objects.json.gz';
const PAGE_SIZE = 250;
const NAMES_KEPT = 5;

export function inventoryEntry(crd: string, object: KubeObject): InventoryEntry {
  const conditions = valueAt(object, ['status', 'conditions']);
  const isSynced = (one: unknown) => isMapping(one) && one['type'] === 'Synced' && one['status'] === 'True';
  const synced = Array.isArray(conditions) && conditions.some(isSynced);
  return { crd, name: namespacedName(object), uid: object.metadata.uid ?? '', synced };
}

/** Builds the ConfigMap that stores chunk number `index` of the inventory, as gzipped JSON. */
export function inventoryConfigMap(
  monolith: string,
  namespace: string,
  index: number,
  entries: readonly InventoryEntry[],
): ConfigMap {
  const binaryData = { [KEY]: gzipSync(JSON.stringify(entries)).toString('base64') };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: chunkName(monolith, index), namespace }, binaryData };
}

/** How much of each object to list. Metadata is enough for UIDs; conditions need the whole object. */
export type Depth = 'metadata' | 'whole';

export function listObjectPages(
  kube: Kube,
  crd: CustomResourceDefinition,
  depth: Depth,
): AsyncIterable<readonly KubeObject[]> {
  const resource = servedResource(crd);
  return (depth === 'whole' ? kube.objects(resource) : kube.metadata(resource)).pages({ pageSize: PAGE_SIZE });
}

/** A number of objects, and the first few of them as `<crd> <name>`. */
export interface Sample {
  count: number;
  readonly names: string[];
}

export interface Difference {
  /** Objects of the inventory whose UID no longer exists. */
  readonly missing: Sample;
  /** Objects that were Synced and are not now. */
  readonly unsynced: Sample;
  /** By CRD name: how many objects were Synced, and how many of those are not now. */
  readonly byCrd: Map<string, { synced: number; regressed: number }>;
}

/** Compares the stored inventory with the live objects. `unsynced` is meaningful only at depth `whole`. */
export function compareWithInventory(
  client: ClusterClient,
  monolith: string,
  inventory: Inventory,
  depth: Depth,
): Promise<Difference> {
  return compareEntries(
    readStoredEntries(client, monolith, inventory),
    readLiveEntries(client.kube, inventory.occupied, depth),
  );
}

/**
 * Matches two streams of entries by UID. Both are read in step and a matched pair is dropped, so memory grows only with
 * the difference between them when both are in the API server's order. Any order gives the same result.
 */
export async function compareEntries(
  before: AsyncIterable<InventoryEntry>,
  after: AsyncIterable<InventoryEntry>,
): Promise<Difference> {
  const [earlier, later] = [before[Symbol.asyncIterator](), after[Symbol.asyncIterator]()];
  const [unmatched, unclaimed] = [new Map<string, InventoryEntry>(), new Map<string, InventoryEntry>()];
  const difference: Difference = {
    missing: { count: 0, names: [] },
    unsynced: { count: 0, names: [] },
    byCrd: new Map(),
  };
  const match = (uid: string) => {
    const [was, is] = [unmatched.get(uid), unclaimed.get(uid)];
    if (!was || !is) return;
    if (was.synced && !is.synced) addToSample(difference.unsynced, is);
    if (was.synced) {
      const { synced, regressed } = difference.byCrd.get(was.crd) ?? { synced: 0, regressed: 0 };
      difference.byCrd.set(was.crd, { synced: synced + 1, regressed: regressed + (is.synced ? 0 : 1) });
    }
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
  for (const entry of unmatched.values()) addToSample(difference.missing, entry);
  return difference;
}

/** Returns `a, b, …` for the objects of a sample. */
export function describeSample({ count, names }: Sample): string {
  return [...names, ...(count > names.length ? ['…'] : [])].join(', ');
}

function addToSample(sample: Sample, { crd, name }: InventoryEntry): void {
  if (++sample.count <= NAMES_KEPT) sample.names.push(`${crd} ${name}`);
}

async function* readStoredEntries(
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

/** Decodes the entries of one inventory ConfigMap. Returns undefined if the data is damaged. */
function parseChunk(text: string): InventoryEntry[] | undefined {
  try {
    return z.array(InventoryEntry).parse(JSON.parse(gunzipSync(Buffer.from(text, 'base64')).toString()));
  } catch {
    return undefined;
  }
}

async function* readLiveEntries(kube: Kube, crdNames: readonly string[], depth: Depth): AsyncGenerator<InventoryEntry> {
  for (const name of crdNames) {
    const crd = await kube.objects(CRDS).get(name);
    for await (const page of crd ? listObjectPages(kube, crd, depth) : [])
      yield* page.map((object) => inventoryEntry(name, object));
  }
}

function chunkName(monolith: string, index: number): string {
  return `xfam-objects-${index}.${monolith}`;
}
