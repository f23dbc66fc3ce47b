// Renders the rows of `xfam outdated` as text.
import { bullets, paragraphs, table, wrap } from '../../util/layout.ts';
import type { OutdatedRow } from './outdated.ts';

export function renderOutdated(rows: readonly OutdatedRow[], width: number): string {
  if (rows.length === 0) return 'No packages were found.';
  const columnCount = rows.some(({ check }) => check) ? 7 : 6;
  const cells = rows.map(({ name, kind, current, wanted, latest, range, check }) => [
    name,
    kind,
    current.replace(/^(sha256:.{8}).*/, '$1'),
    wanted ?? '?',
    latest ?? '?',
    range.join(' and ') || 'any',
    check?.verdict ?? '',
  ]);
  const header = ['NAME', 'KIND', 'CURRENT', 'WANTED', 'LATEST', 'RANGE', 'CHECK'];
  const notes = (heading: string, texts: (row: OutdatedRow) => readonly string[]) =>
    bullets(heading, rows.flatMap(texts), width);
  return paragraphs([
    table([header, ...cells].map((row) => row.slice(0, columnCount))),
    notes('The upgrade check of the latest version:', ({ check }) => check?.findings ?? []),
    notes('Warnings:', ({ name, warnings }) => warnings.map((text) => `${name}: ${text}`)),
    notes('Errors:', ({ name, error }) => (error ? [`${name}: ${error}`] : [])),
    wrap(summarize(rows), width),
  ]);
}

/** Counts the outdated rows, and says how to upgrade a ProviderFamily if one is among them. */
function summarize(rows: readonly OutdatedRow[]): string {
  const outdated = rows.filter((row) => row.outdated);
  const family = outdated.find(({ kind }) => kind === 'ProviderFamily');
  const advice = family
    ? ` A ProviderFamily keeps its version while that meets spec.version: to upgrade ${family.name}, set it to ${family.latest}, or to a range that starts there.`
    : '';
  return `${outdated.length} of ${rows.length} can be upgraded.${advice}`;
}
