// Stores the record of a migration in a ConfigMap.
import { z } from 'zod';
import { CONFIG_MAPS, type ConfigMap } from '../../apis/builtin.ts';
import { Migration, MIGRATION_VERSION, type MigrationMember } from '../../apis/migration.ts';
import { isManual } from '../../apis/package.ts';
import type { Kube } from '../client/kube/api.ts';
import { ifForbidden, hasStatus } from '../client/kube/errors.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import { UserError } from '../util/errors.ts';
import type { ClusterClient } from './read.ts';

const KEY = 'migration.json';
const TAKEN_OVER =
  'Another xfam migrate has changed the record of this migration, so this one stopped. Let the other end, then see xfam status.';

export function monolithName({ monolith }: Migration): string {
  return monolith.provider.metadata.name;
}

export function memberName({ provider }: MigrationMember): string {
  return provider.metadata.name;
}

export function memberNames({ members }: Migration): string[] {
  return members.map(memberName);
}

/** Groups the members by dependency layer, dependencies first. */
export function membersByLayer({ members }: Migration): MigrationMember[][] {
  const layers = [...new Set(members.map(({ layer }) => layer))].sort((a, b) => a - b);
  return layers.map((layer) => members.filter((member) => member.layer === layer));
}

export function recordConfigMap(migration: Migration, namespace: string): ConfigMap {
  const metadata = { name: recordName(monolithName(migration)), namespace };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { [KEY]: JSON.stringify(migration) } };
}

/**
 * The stored record of one migration. Every write carries the resourceVersion last seen, so when two commands run the
 * same migration, the one that wrote earlier fails at its next write.
 */
export class Journal {
  readonly #kube: Kube;
  #stored: ConfigMap;
  #migration: Migration;

  private constructor(kube: Kube, stored: ConfigMap) {
    this.#kube = kube;
    this.#stored = stored;
    this.#migration = parseRecord(stored);
  }

  /** Reads the record of the migration of `monolith`, if there is one. */
  static async open({ kube, namespace }: ClusterClient, monolith: string): Promise<Journal | undefined> {
    const stored = await kube.objects(CONFIG_MAPS).get(recordName(monolith), { namespace });
    return stored && new Journal(kube, stored);
  }

  /** Creates the record. Throws if another command has just created it. */
  static async begin({ kube, namespace }: ClusterClient, migration: Migration): Promise<Journal> {
    const created = kube.objects(CONFIG_MAPS).create(recordConfigMap(migration, namespace));
    return new Journal(kube, await created.catch(explainConflict));
  }

  get migration(): Migration {
    return this.#migration;
  }

  /** The record's ConfigMap, for use as the owner of the inventory ConfigMaps. */
  get object(): ConfigMap {
    return this.#stored;
  }

  /** Merges `changes` into the record and stores it. */
  async note(changes: Partial<Migration>): Promise<void> {
    const migration = { ...this.#migration, ...changes };
    const body = { ...this.#stored, data: { [KEY]: JSON.stringify(migration) } };
    this.#stored = await this.#kube
      .objects(CONFIG_MAPS)
      .update(body)
      .catch(async (error: unknown) => {
        if (hasStatus(error, 404)) await this.assertUnchanged();
        return explainConflict(error);
      });
    this.#migration = migration;
  }

  /** Throws if another command has changed or deleted the record. */
  async assertUnchanged(): Promise<void> {
    const { name, namespace, resourceVersion } = this.#stored.metadata;
    const live = await this.#kube.metadata(CONFIG_MAPS).get(name, { namespace });
    if (live?.metadata.resourceVersion !== resourceVersion) throw new UserError(TAKEN_OVER);
  }

  /** Deletes the record, unless another command has changed it. */
  async discard(): Promise<void> {
    const { name, namespace, uid, resourceVersion } = this.#stored.metadata;
    await this.#kube
      .objects(CONFIG_MAPS)
      .delete(name, { namespace, preconditions: { uid, resourceVersion } })
      .catch(explainConflict);
  }
}

export function recordName(monolith: string): string {
  return `xfam-migration.${monolith}`;
}

function parseRecord({ metadata, data }: ConfigMap): Migration {
  const where = `ConfigMap ${metadata.namespace}/${metadata.name}`;
  let raw: unknown;
  try {
    raw = JSON.parse(data?.[KEY] ?? '');
    return Migration.parse(raw);
  } catch {
    throw new UserError(
      z.object({ version: z.number().gt(MIGRATION_VERSION) }).safeParse(raw).success
        ? `${where} was written by a newer xfam. Go on with that version.`
        : `${where} is not the record of a migration. Restore it, or delete it to plan afresh.`,
    );
  }
}

/** Rethrows `error`, turning a 409 into the message that another command has taken over. */
function explainConflict(error: unknown): never {
  throw hasStatus(error, 409) ? new UserError(TAKEN_OVER) : error;
}

/**
 * Reads the migration records that the user may read. Skips the read if no package is Manual, since a migration always
 * has a Manual monolith or member.
 */
export async function readMigrations(client: ClusterClient, state: ClusterState): Promise<Migration[]> {
  if (!state.packages.some(isManual)) return [];
  const { kube, namespace } = client;
  const prefix = recordName('');
  const stored = await kube.metadata(CONFIG_MAPS).list({ namespace }).catch(ifForbidden([]));
  const records = stored.filter(({ metadata }) => metadata.name.startsWith(prefix));
  // Skip a damaged record here. `xfam migrate` reports it.
  const journals = await Promise.all(
    records.map(({ metadata }) => Journal.open(client, metadata.name.slice(prefix.length)).catch(() => undefined)),
  );
  return journals.flatMap((journal) => journal?.migration ?? []);
}
