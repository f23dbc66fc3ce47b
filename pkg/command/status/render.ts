// Renders the status report as text.
import { type Kinds, describeUnsynced, type PackageEntry } from '../../model/report/packages.ts';
import type { StatusReport } from '../../model/report/report.ts';
import { describeSleep } from '../../model/report/sleep.ts';
import { connectedComponents } from '../../model/solver/graph.ts';
import { groupBy } from '../../util/collections.ts';
import { table, wrap } from '../../util/layout.ts';
import { count, listOf } from '../../util/text.ts';

const COLUMNS = ['PACKAGE', 'VERSION', 'STATE', 'MANAGER', 'CRDS', 'USED', 'NOT SYNCED', 'WHY'];
const DORMANT_STATES = {
  idle: ['Idle', 'None of its kinds is active, so it has no pod.'],
  asleep: ['Asleep', 'It has no resources, so it has no pod until one is created.'],
} as const;
const MANAGERS = { xfam: 'xfam', crossplane: 'Crossplane' };
const GUARD_STATES = {
  working: 'is working',
  failing: 'is not working',
  absent: "is not installed: it comes with xfam's chart",
  untested: 'was not tested, as that takes the permission to read its webhook configuration and to patch its Service',
};
const NO_PACKAGES = 'No packages are installed. Apply a Provider, or try one in a sandbox with xfam dev.';

/** The whole report: the table of packages, the totals, the packages that have a problem, and the warnings. */
export function renderStatus(report: StatusReport, width: number): string {
  const { packages } = report;
  const overview =
    packages.length > 0 ? [renderTree(report), wrap(describeTotals(report), width)] : [wrap(NO_PACKAGES, width)];
  const alike = groupBy(
    packages.filter(({ message }) => message),
    ({ state, message, next }) => `${state} ${message} ${next}`,
  );
  const problems = [...alike.values()].map((group) => renderProblem(group, width));
  const notices = (inProgress: true | undefined) =>
    report.notices.filter((notice) => notice.inProgress === inProgress).map(({ message }) => message);
  const lists = Object.entries({
    'In progress:': notices(true),
    'Warnings:': [...packageWarnings(packages), ...notices(undefined)],
  }).flatMap(([heading, notes]) =>
    notes.length > 0 ? [heading, ...notes.map((note) => wrap(note, width, '- '))].join('\n') : [],
  );
  const guard = report.guard ? [wrap(`The deletion guard ${GUARD_STATES[report.guard]}.`, width)] : [];
  return [...overview, ...renderSleep(report, width), ...guard, ...problems, ...lists].join('\n\n');
}

/** A paragraph on the providers that sleep, could sleep or are kept awake, if there are any. */
export function renderSleep({ sleep = [] }: StatusReport, width: number): string[] {
  const lines = describeSleep(sleep).map((sentence) => wrap(sentence, width));
  return lines.length > 0 ? [lines.join('\n')] : [];
}

/** One line for each package, under a heading for each family. */
export function renderTree({ manager, packages, families }: StatusReport): string {
  const hasBothManagers = manager === 'crossplane' && packages.some((entry) => entry.manager === 'xfam');
  const hasResources = packages.some(({ resources }) => resources && resources.synced + resources.notSynced > 0);
  const hidden = new Set([!hasBothManagers && 'MANAGER', !hasResources && 'NOT SYNCED']);
  const visible = (row: readonly string[]) => row.filter((_, at) => !hidden.has(COLUMNS[at] ?? ''));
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
    arrangeAsTree(members).map(({ prefix, entry }, at) => ({
      heading: at === 0 ? [heading] : [],
      row: visible(packageRow(prefix, entry)),
    })),
  );
  // Headings stay out of the table, so that a long one does not widen the first column.
  const [top = '', ...rows] = table([visible(COLUMNS), ...lines.map(({ row }) => row)]).split('\n');
  return [top, ...lines.flatMap(({ heading }, at) => [...heading, rows[at] ?? ''])].join('\n');
}

/** The details of one package, as `xfam status NAME` prints them. */
export function renderPackage(entry: PackageEntry, width: number): string {
  const { dependencies, neededBy, crds } = entry;
  const needs = dependencies.map((need) => `${need.key ?? `${need.package} (not installed)`} ${need.constraint}`);
  const facts = {
    Package: entry.package,
    Running: entry.version ? `${entry.version}, as revision ${entry.revision}` : 'nothing',
    'Last good': entry.lastGood && describeLastGood(entry.lastGood),
    Family: entry.family,
    Manager: MANAGERS[entry.manager],
    State: (entry.dormant ? DORMANT_STATES[entry.dormant] : [entry.state, entry.message]).filter(Boolean).join(': '),
    Next: entry.next,
    Why: describeOrigin(entry),
    'Needed by': neededBy.map(({ key, constraint }) => `${key} (${constraint})`).join('\n'),
    Needs: needs.join('\n'),
    CRDs: `${crds.installed} installed${crds.inUse ? `, ${crds.inUse.length} in use` : ''}`,
    'In use': crds.inUse?.join('\n'),
    Resources: describeUnsynced(entry) ?? (entry.resources?.synced ? `${entry.resources.synced} Synced` : undefined),
    Unlisted: crds.unknown?.join('\n'),
    Warnings: [entry.excluded ?? [], entry.warnings].flat().join('\n'),
  };
  const lines = Object.entries(facts).flatMap(([label, text]) =>
    text ? wrap(text, width, `  ${`${label}:`.padEnd(11)}`) : [],
  );
  return [entry.key, ...lines].join('\n');
}

function packageRow(prefix: string, entry: PackageEntry): string[] {
  const versions = [entry.version, entry.wantedVersion].flatMap((one) => one?.replace(/^(sha256:.{8}).*/, '$1') ?? []);
  const state =
    entry.state !== 'Available' ? entry.state : entry.dormant ? DORMANT_STATES[entry.dormant][0] : 'Healthy';
  return [
    prefix + entry.name,
    versions.join(entry.stage === 'stalled' ? ', not ' : ' → '),
    state,
    MANAGERS[entry.manager],
    String(entry.crds.installed),
    usedCell(entry.crds),
    notSyncedCell(entry),
    originCell(entry),
  ];
}

function usedCell({ inUse, unknown }: Kinds): string {
  return inUse ? `${inUse.length}${unknown ? '+?' : ''}` : '-';
}

/** Such as `3/120`. `?` for a Provider whose resources were not read in time. */
function notSyncedCell({ kind, crds, resources }: PackageEntry): string {
  if (!resources) return kind === 'Provider' && crds.installed > 0 ? '?' : '-';
  const total = resources.synced + resources.notSynced;
  return total > 0 ? `${resources.notSynced}/${total}` : '-';
}

function originCell({ origin, unneeded, keptBy }: PackageEntry): string {
  if (unneeded) return 'unneeded';
  return origin === 'family' ? `family ${keptBy}` : origin;
}

function describeOrigin({ origin, unneeded, keptBy }: PackageEntry): string {
  if (origin === 'family') return `It is a member of ProviderFamily ${keptBy}.`;
  if (origin === 'declared') return 'A user declared it, so xfam does not change its version.';
  return unneeded ? 'It came as a dependency, and nothing needs it any more.' : 'It came as a dependency.';
}

function describeTotals({ packages, crds }: StatusReport): string {
  const available = groupBy(
    packages.filter(({ state }) => state === 'Available'),
    ({ dormant }) => dormant ?? 'healthy',
  );
  const states = (['healthy', 'idle', 'asleep'] as const)
    .filter((state) => state === 'healthy' || available.has(state))
    .map((state) => `${available.get(state)?.length ?? 0} ${state}`);
  const inUse = crds.inUse === undefined ? '' : `, ${crds.inUse} in use`;
  const cluster = `the cluster has ${crds.cluster} of a budget of ${crds.budget}`;
  return `${count(packages.length, 'package')}, ${states.join(', ')}. ${count(crds.packages, 'CRD')}${inUse}; ${cluster}.`;
}

/** One paragraph for packages that have the same state, message and next step. */
function renderProblem(group: readonly PackageEntry[], width: number): string {
  const { state, message = '', next } = group[0] ?? {};
  const heading = wrap(`${listNames(group)}: ${state}`, width);
  const lastGood = group.flatMap((entry) =>
    entry.lastGood && entry.stage !== 'ready' && (entry.wantedVersion ?? entry.revision !== entry.lastGood.revision)
      ? describeLastGood(entry.lastGood)
      : [],
  );
  const lines = { '  ': message, '  Next: ': next, '  Last good: ': lastGood.length > 0 && listOf(lastGood, 3) };
  return [heading, ...Object.entries(lines).flatMap(([label, text]) => (text ? wrap(text, width, label) : []))].join(
    '\n',
  );
}

function describeLastGood({ version, revision }: NonNullable<PackageEntry['lastGood']>): string {
  return `${version} (revision ${revision})`;
}

/** The packages' warnings. Packages that have the same warning share a line. */
function packageWarnings(packages: readonly PackageEntry[]): string[] {
  const all = packages.flatMap((entry) =>
    [describeUnsynced(entry) ?? [], entry.excluded ?? [], entry.warnings]
      .flat()
      .map((text) => ({ name: entry.name, text })),
  );
  return [...groupBy(all, ({ text }) => text)].map(([text, group]) => `${listNames(group)}: ${text}`);
}

function listNames(packages: readonly { readonly name: string }[]): string {
  const names = packages.map(({ name }) => name);
  return listOf(names, 3);
}

export interface TreeLine {
  /** The tree branches that are drawn before the name. */
  readonly prefix: string;
  readonly entry: PackageEntry;
}

/** Orders packages as a tree. Each appears once, under its deepest dependency among `entries`, so a cycle is cut. */
export function arrangeAsTree(entries: readonly PackageEntry[]): TreeLine[] {
  const byKey = new Map(entries.map((entry) => [entry.key, entry]));
  const needed = ({ dependencies }: PackageEntry) => dependencies.flatMap(({ key = '' }) => byKey.get(key) ?? []);
  const depths = new Map<PackageEntry, number>();
  const parents = new Map<PackageEntry, PackageEntry | undefined>();
  for (const entry of connectedComponents(entries, needed).flat()) {
    const depthOf = (other: PackageEntry | undefined) => (other && depths.get(other)) ?? 0;
    const [parent] = needed(entry)
      .filter((other) => depths.has(other))
      .sort((a, b) => depthOf(b) - depthOf(a));
    parents.set(entry, parent);
    depths.set(entry, depthOf(parent) + 1);
  }
  const children = groupBy(entries, (entry) => parents.get(entry));
  const below = (parent: PackageEntry | undefined, indent: string): TreeLine[] =>
    (children.get(parent) ?? []).flatMap((entry, at, siblings) => {
      const last = at === siblings.length - 1;
      return [{ prefix: indent + (last ? '└─ ' : '├─ '), entry }, ...below(entry, indent + (last ? '   ' : '│  '))];
    });
  return below(undefined, '');
}
