// Findings about migrations that are under way.
import type { Migration } from '../../../apis/migration.ts';
import { migrationAdvice, findMigration } from '../../model/report/advice.ts';
import type { Diagnosis } from './diagnosis.ts';

/**
 * For findings about a package in a migration, drops the repair and advises continuing the migration. A migration
 * passes through states that look like faults, and the usual remedies would undo it.
 */
export function deferToMigrations(findings: readonly Diagnosis[], migrations: readonly Migration[]): Diagnosis[] {
  return findings.map((finding) => {
    const [migration] = finding.packages?.flatMap((key) => findMigration(key, migrations) ?? []) ?? [];
    return migration ? { ...finding, remedy: migrationAdvice(migration), repair: undefined } : finding;
  });
}

/** Returns a note for each migration that is under way. */
export function migrationFindings(migrations: readonly Migration[]): Diagnosis[] {
  return migrations.map((migration) => ({
    code: 'Migration',
    subject: migration.monolith.provider.metadata.name,
    severity: 'note',
    summary: `${migration.monolith.provider.metadata.name} is being migrated to ${migration.template}.`,
    cause: 'Until that is finalized or rolled back, the monolith and its successors are both installed.',
    remedy: migrationAdvice(migration),
  }));
}
