// Keeps the record of a migration in the cluster.
import { z } from 'zod';
import { CONFIG_MAPS, type ConfigMap } from '../../apis/builtin.ts';
import { Migration, MIGRATION_VERSION, type MigrationMember } from '../../apis/migration.ts';
import type { ClusterClient } from './read.ts';
import type { Kube } from '../client/kube/api.ts';
import { hasStatus } from '../client/kube/errors.ts';
import { UserError } from '../util/errors.ts';

const KEY = 'migration.json';
const TAKEN_OVER =
  'Another xfam migrate has changed the record of this migration, so this one stopped. Let the other end, then see xfam status.';

export function monolithName({ monolith }: Migration): string {
  return monolith.provider.metadata.name;
}

export function memberName({ provider }: MigrationMember): string {
  return provider.metadata.name;
}

/** Dependencies first. */
export function layersOf({ members }: Migration): MigrationMember[][] {
  const layers = [...new Set(members.map(({ layer }) => layer))].sort((a, b) => a - b);
  return layers.map((layer) => members.filter((member) => member.layer === layer));
}

export function recordObject(migration: Migration, namespace: string): ConfigMap {
  const metadata = { name: recordName(monolithName(migration)), namespace };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { [KEY]: JSON.stringify(migration) } };
}

/** Every write is conditional, so that of two commands that run one migration, the second stops. */
export class Journal {
  readonly #kube: Kube;
  #stored: ConfigMap;
  #migration: Migration;

  private constructor(kube: Kube, stored: ConfigMap) {
    this.#kube = kube;
    this.#stored = stored;
    this.#migration = parseRecord(stored);
  }

  static async open({ kube, namespace }: ClusterClient, monolith: string): Promise<Journal | undefined> {
    const stored = await kube.objects(CONFIG_MAPS).get(recordName(monolith), { namespace });
    return stored && new Journal(kube, stored);
  }

  static async begin({ kube, namespace }: ClusterClient, migration: Migration): Promise<Journal> {
    const created = kube.objects(CONFIG_MAPS).create(recordObject(migration, namespace));
    return new Journal(kube, await created.catch(explainConflict));
  }

  get migration(): Migration {
    return this.#migration;
  }

  /** The ConfigMap, to own what goes with it. */
  get object(): ConfigMap {
    return this.#stored;
  }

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

  async assertUnchanged(): Promise<void> {
    const { name, namespace, resourceVersion } = this.#stored.metadata;
    const live = await this.#kube.metadata(CONFIG_MAPS).get(name, { namespace });
    if (live?.metadata.resourceVersion !== resourceVersion) throw new UserError(TAKEN_OVER);
  }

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

function explainConflict(error: unknown): never {
  throw hasStatus(error, 409) ? new UserError(TAKEN_OVER) : error;
}
