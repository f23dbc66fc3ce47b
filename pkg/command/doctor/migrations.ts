// A migration passes through states that look like faults, and whose usual remedies would undo it.
import type { Migration } from '../../../apis/migration.ts';
import { migrationAdvice, migrationOf } from '../../model/report/advice.ts';
import type { Diagnosis } from './diagnosis.ts';

export function leftToMigrations(findings: readonly Diagnosis[], migrations: readonly Migration[]): Diagnosis[] {
  return findings.map((finding) => {
    const [migration] = finding.packages?.flatMap((key) => migrationOf(key, migrations) ?? []) ?? [];
    return migration ? { ...finding, remedy: migrationAdvice(migration), repair: undefined } : finding;
  });
}

export function migrationFindings(migrations: readonly Migration[]): Diagnosis[] {
  return migrations.map((migration) => ({
    code: 'Migration',
    severity: 'note',
    summary: `${migration.monolith.provider.metadata.name} is being migrated to ${migration.template}.`,
    cause: 'Until that is finalized or rolled back, the monolith and its successors are both installed.',
    remedy: migrationAdvice(migration),
  }));
}
