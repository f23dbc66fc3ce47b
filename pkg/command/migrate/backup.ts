// Saves the objects that a migration hands over, and takes their inventory in the same pass.
import { execFile } from 'node:child_process';
import { createWriteStream } from 'node:fs';
import { mkdir, rename, rm } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import { CRDS, type ConfigMap } from '../../../apis/builtin.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import type { Inventory, Migration } from '../../../apis/migration.ts';
import { monolithName } from '../../cluster/migration-journal.ts';
import type { ClusterClient } from '../../cluster/read.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import { stringifyJson } from '../../util/json.ts';
import { CHUNK_SIZE, inventoryConfigMap, inventoryEntry, listObjectPages, type InventoryEntry } from './inventory.ts';
import type { Session } from './session.ts';

/**
 * Writes one JSON object a line, which kubectl reads. Objects may hold secrets, so only the owner can read the file,
 * and it gets its name once it is whole. `storeChunk` is given each ConfigMap of the inventory.
 */
export async function saveBackup(
  { backupDir: folder, ...client }: Session,
  migration: Migration,
  storeChunk: (chunk: ConfigMap) => Promise<unknown>,
): Promise<{ backup: string; inventory: Inventory }> {
  const inventory: Inventory = { chunks: 0, objects: 0, synced: 0, crds: {}, occupied: [] };
  const stem = resolve(folder, `xfam-backup-${monolithName(migration)}`);
  const backup = `${stem}-${new Date().toISOString().replace(/[-:.]/g, '')}.json`;
  const partial = `${stem}.partial`;
  try {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    await assertNotCommittable(backup);
    await rm(partial, { force: true });
    const file = createWriteStream(partial, { flags: 'wx', mode: 0o600, flush: true });
    await pipeline(backupLines(client, migration, inventory, storeChunk), file);
    await rename(partial, backup);
  } catch (error) {
    await rm(partial, { force: true }).catch(() => {});
    const remedy = error instanceof UserError ? '' : ' Choose another folder with --backup-dir.';
    throw new UserError(`The backup could not be saved: ${messageOf(error)}.${remedy}`, { cause: error });
  }
  return { backup, inventory };
}

/** Throws if `file` would be in a Git checkout that does not ignore it, because a backup may contain secrets. */
async function assertNotCommittable(file: string): Promise<void> {
  // git exits with 1 for a file that it would track, and with 128 outside a checkout.
  const isTracked = await promisify(execFile)('git', ['check-ignore', '--quiet', file], { cwd: dirname(file) }).then(
    () => false,
    (error: { code?: unknown }) => error.code === 1,
  );
  if (isTracked) {
    throw new UserError(
      `it may contain secrets, and ${dirname(file)} is in a Git checkout. Choose another folder with --backup-dir, or add this one to .gitignore`,
    );
  }
}

async function* backupLines(
  { kube, namespace }: ClusterClient,
  migration: Migration,
  inventory: Inventory,
  storeChunk: (chunk: ConfigMap) => Promise<unknown>,
): AsyncGenerator<string> {
  const entries: InventoryEntry[] = [];
  const flush = () =>
    storeChunk(
      inventoryConfigMap(monolithName(migration), namespace, inventory.chunks++, entries.splice(0, CHUNK_SIZE)),
    );

  yield toJsonLine(migration.monolith.provider);
  for (const name of migration.members.flatMap(({ inherits }) => inherits)) {
    const crd = await kube.objects(CRDS).get(name);
    if (!crd) continue;
    inventory.crds[name] = crd.metadata.uid ?? '';
    for await (const page of listObjectPages(kube, crd, 'whole')) {
      if (page.length > 0 && inventory.occupied.at(-1) !== name) {
        inventory.occupied.push(name);
        yield toJsonLine({ ...crd, metadata: { name }, status: undefined });
      }
      yield page.filter(isRestorable).map(toJsonLine).join('');
      const found = page.map((object) => inventoryEntry(name, object));
      inventory.objects += found.length;
      inventory.synced += found.filter(({ synced }) => synced).length;
      if (entries.push(...found) >= CHUNK_SIZE) await flush();
    }
  }
  while (entries.length > 0) await flush();
}

function toJsonLine<T extends KubeObject>(object: T): string {
  return `${stringifyJson(withoutClusterIdentity(object))}\n`;
}

/**
 * Removes the metadata that refers to the old cluster. A restored owner reference would name a UID that does not exist,
 * so the garbage collector would delete the object, and the provider would then delete its external resource.
 */
export function withoutClusterIdentity<T extends KubeObject>(object: T): T {
  const { name, namespace, labels, annotations } = object.metadata;
  return { ...object, metadata: { name, namespace, labels, annotations } };
}

/** False for a ProviderConfigUsage. Providers create those again, and one without its owner would never be deleted. */
export function isRestorable({ kind }: KubeObject): boolean {
  return !kind.endsWith('ProviderConfigUsage');
}
