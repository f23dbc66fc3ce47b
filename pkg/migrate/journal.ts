// Keeps the record of a migration in the cluster.
import { z } from 'zod';
import { CONFIG_MAPS, type ConfigMap } from '../../apis/builtin.ts';
import { Migration, MIGRATION_VERSION, type Member } from '../../apis/migration.ts';
import type { Place } from '../cluster/scene.ts';
import type { Kube } from '../kube/api.ts';
import { hasStatus } from '../kube/errors.ts';
import { UserError } from '../util/errors.ts';

const KEY = 'migration.json';

export function monolithName({ monolith }: Migration): string {
  return monolith.provider.metadata.name;
}

export function memberName({ provider }: Member): string {
  return provider.metadata.name;
}

/** Dependencies first. */
export function layersOf({ members }: Migration): Member[][] {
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

  static async open({ kube, namespace }: Place, monolith: string): Promise<Journal | undefined> {
    const stored = await kube.objects(CONFIG_MAPS).get(recordName(monolith), { namespace });
    return stored && new Journal(kube, stored);
  }

  static async begin({ kube, namespace }: Place, migration: Migration): Promise<Journal> {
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
    this.#stored = await this.#kube.objects(CONFIG_MAPS).update(body).catch(explainConflict);
    this.#migration = migration;
  }

  async discard(): Promise<void> {
    const { name, namespace, uid } = this.#stored.metadata;
    await this.#kube.objects(CONFIG_MAPS).delete(name, { namespace, preconditions: { uid } });
  }
}

function recordName(monolith: string): string {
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
  if (!hasStatus(error, 409)) throw error;
  throw new UserError(
    'Another xfam migrate has changed the record of this migration. Let it end, then run this again.',
  );
}
