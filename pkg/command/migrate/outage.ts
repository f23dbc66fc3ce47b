// Measures how long no controller runs: from just before one side is stopped until the other is seen healthy.
import type { Migration } from '../../../apis/migration.ts';
import type { Journal } from '../../cluster/migration-journal.ts';
import { seconds } from './session.ts';

export async function outageBegins(journal: Journal): Promise<void> {
  if (!journal.migration.downSince) await journal.note({ downSince: new Date().toISOString() });
}

export async function outageEnds(journal: Journal, changes: Partial<Migration> = {}): Promise<void> {
  const { downSince, downtimeMs = 0 } = journal.migration;
  const lasted = downSince ? Math.max(0, Date.now() - Date.parse(downSince)) : 0;
  await journal.note({ ...changes, downSince: undefined, downtimeMs: downtimeMs + lasted });
}

export function describeOutage({ downtimeMs }: Migration): string {
  return downtimeMs
    ? `No controller was running for at most ${seconds(downtimeMs)} in all.`
    : 'A controller was running throughout.';
}
