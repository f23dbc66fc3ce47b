// Reads what advice must take into account beyond the packages: migrations, and the Compositions.
import { CONFIG_MAPS } from '../../apis/builtin.ts';
import type { Migration } from '../../apis/migration.ts';
import { isManual } from '../../apis/package.ts';
import { type ClusterClient } from './read.ts';
import { ifForbidden } from '../client/kube/errors.ts';
import { Journal, recordName } from './migration-journal.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';

/** Those whose record the user may read. While one lasts, its monolith or its members are Manual. */
export async function readMigrations(client: ClusterClient, state: ClusterState): Promise<Migration[]> {
  if (!state.packages.some(isManual)) return [];
  const { kube, namespace } = client;
  const prefix = recordName('');
  const stored = await kube.metadata(CONFIG_MAPS).list({ namespace }).catch(ifForbidden([]));
  const records = stored.filter(({ metadata }) => metadata.name.startsWith(prefix));
  // `xfam migrate` explains a damaged record.
  const journals = await Promise.all(
    records.map(({ metadata }) => Journal.open(client, metadata.name.slice(prefix.length)).catch(() => undefined)),
  );
  return journals.flatMap((journal) => journal?.migration ?? []);
}
