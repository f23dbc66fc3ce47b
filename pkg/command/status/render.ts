// The status report as text.
import { groupBy } from '../../util/collections.ts';
import { table, wrap } from '../../util/layout.ts';
import { count, listOf } from '../../util/text.ts';
import type { Kinds } from '../../model/report/kinds.ts';
import type { PackageEntry } from '../../model/report/packages.ts';
import type { StatusReport } from '../../model/report/report.ts';
import { treeOf } from './tree.ts';

const MANAGERS = { xfam: 'xfam', crossplane: 'Crossplane' };
const NO_PACKAGES = 'No packages are installed. Apply a Provider, or try one in a sandbox with xfam dev.';

/** The tree, its totals, what needs attention and what is worth knowing. */
export function renderStatus(report: StatusReport, width: number): string {
  const { packages } = report;
  const overview = packages.length > 0 ? [renderTree(report), wrap(totals(report), width)] : [wrap(NO_PACKAGES, width)];
  const alike = groupBy(
    packages.filter(({ message }) => message),
    ({ state, message, next }) => `${state} ${message} ${next}`,
  );
  const problems = [...alike.values()].map((group) => problem(group, width));
  const notes = [...packageWarnings(packages), ...report.notices.map(({ message }) => message)];
  const warnings = notes.length > 0 ? [['Warnings:', ...notes.map((note) => wrap(note, width, '- '))].join('\n')] : [];
  return [...overview, ...problems, ...warnings].join('\n\n');
}

/** One line for each package, under a heading for each family. */
export function renderTree({ manager, packages, families }: StatusReport): string {
  const isShared = manager === 'crossplane' && packages.some((entry) => entry.manager === 'xfam');
  const withManager = (row: readonly string[], cell: string) => (isShared ? row.toSpliced(3, 0, cell) : row);
  const byKey = new Map(packages.map((entry) => [entry.key, entry]));
  const loose = (kind: string) => packages.filter((entry) => entry.kind === kind && entry.family === undefined);
  const groups = [
    ...families.map(({ name, publisher, members }) => ({
      heading: `${name} (${publisher})`,
      members: members.flatMap((key) => byKey.get(key) ?? []),
    })),
    { heading: families.length > 0 ? 'Other providers' : 'Providers', members: loose('Provider') },
    { heading: 'Configurations', members: loose('Configuration') },
    { heading: 'Functions', members: loose('Function') },
  ];
  const lines = groups.flatMap(({ heading, members }) =>
    treeOf(members).map(({ prefix, entry }, at) => ({
      heading: at === 0 ? [heading] : [],
      row: withManager(rowOf(prefix, entry), MANAGERS[entry.manager]),
    })),
  );
  // Headings stay out of the table, so that a long one does not widen the first column.
  const header = withManager(['PACKAGE', 'VERSION', 'STATE', 'CRDS', 'USED', 'WHY'], 'MANAGER');
  const [top = '', ...rows] = table([header, ...lines.map(({ row }) => row)]).split('\n');
  return [top, ...lines.flatMap(({ heading }, at) => [...heading, rows[at] ?? ''])].join('\n');
}

/** All that is known of one package. */
export function renderPackage(entry: PackageEntry, width: number): string {
  const { dependencies, neededBy, crds } = entry;
  const needs = dependencies.map((need) => `${need.key ?? `${need.package} (not installed)`} ${need.constraint}`);
  const facts = {
    Package: entry.package,
    Running: entry.version ? `${entry.version}, as revision ${entry.revision}` : 'nothing',
    Family: entry.family,
    Manager: MANAGERS[entry.manager],
    State: [entry.state, entry.message].filter(Boolean).join(': '),
    Next: entry.next,
    Why: whyInFull(entry),
    'Needed by': neededBy.map(({ key, constraint }) => `${key} (${constraint})`).join('\n'),
    Needs: needs.join('\n'),
    CRDs: `${crds.installed} installed${crds.inUse ? `, ${crds.inUse.length} in use` : ''}`,
    'In use': crds.inUse?.join('\n'),
    Unlisted: crds.unknown?.join('\n'),
    Warnings: [entry.excluded ?? [], entry.warnings].flat().join('\n'),
  };
  const lines = Object.entries(facts).flatMap(([label, text]) =>
    text ? wrap(text, width, `  ${`${label}:`.padEnd(11)}`) : [],
  );
  return [entry.key, ...lines].join('\n');
}

function rowOf(prefix: string, entry: PackageEntry): string[] {
  const versions = [entry.version, entry.wantedVersion].flatMap((one) => one?.replace(/^(sha256:.{8}).*/, '$1') ?? []);
  const state = entry.state === 'Available' ? 'Healthy' : entry.state;
  return [prefix + entry.name, versions.join(' → '), state, String(entry.crds.installed), used(entry.crds), why(entry)];
}

function used({ inUse, unknown }: Kinds): string {
  return inUse ? `${inUse.length}${unknown ? '+?' : ''}` : '-';
}

function why({ origin, unneeded, keptBy }: PackageEntry): string {
  if (unneeded) return 'unneeded';
  return origin === 'family' ? `family ${keptBy}` : origin;
}

function whyInFull({ origin, unneeded, keptBy }: PackageEntry): string {
  if (origin === 'family') return `The ProviderFamily ${keptBy} keeps it.`;
  if (origin === 'declared') return 'A user declared it, so its version is theirs to change.';
  return unneeded ? 'It came as a dependency, and nothing needs it any more.' : 'It came as a dependency.';
}

function totals({ packages, crds }: StatusReport): string {
  const healthy = packages.filter(({ state }) => state === 'Available').length;
  const inUse = crds.inUse === undefined ? '' : `, ${crds.inUse} in use`;
  const cluster = `the cluster has ${crds.cluster} of a budget of ${crds.budget}`;
  return `${count(packages.length, 'package')}, ${healthy} healthy. ${count(crds.packages, 'CRD')}${inUse}; ${cluster}.`;
}

function problem(group: readonly PackageEntry[], width: number): string {
  const { state, message = '', next } = group[0] ?? {};
  const heading = wrap(
    `${listOf(
      group.map(({ name }) => name),
      3,
    )}: ${state}`,
    width,
  );
  return [heading, wrap(message, width, '  '), ...(next ? [wrap(next, width, '  Next: ')] : [])].join('\n');
}

function packageWarnings(packages: readonly PackageEntry[]): string[] {
  const all = packages.flatMap(({ name, excluded, warnings }) =>
    [...(excluded ? [excluded] : []), ...warnings].map((text) => ({ name, text })),
  );
  return [...groupBy(all, ({ text }) => text)].map(
    ([text, group]) =>
      `${listOf(
        group.map(({ name }) => name),
        3,
      )}: ${text}`,
  );
}
