// The summary of a plan, as rows and sentences that both the text and the Markdown output lay out.
import { packageKey } from '../../../../apis/package.ts';
import { sourceOf, splitReference } from '../../../client/oci/reference.ts';
import { describeSleep } from '../../../model/report/sleep.ts';
import { groupBy } from '../../../util/collections.ts';
import { count, listOf } from '../../../util/text.ts';
import {
  isHeldOrFailing,
  type Load,
  type Notice,
  noticesWithSeverity,
  type ObjectChange,
  type PackageChange,
  type PermissionRule,
  type Plan,
  type PlannedCrd,
} from '../model.ts';

export interface PlanSummary {
  readonly heading: string;
  readonly packages: readonly PackageRow[];
  readonly facts: readonly (readonly [label: string, text: string])[];
  readonly notices: readonly (readonly [label: string, text: string])[];
  readonly verdict: string;
}

export interface PackageRow {
  readonly sign: string;
  readonly name: string;
  readonly version: string;
  readonly crds: string;
  readonly reason: string;
}

export const SIGNS = { add: '+', create: '+', remove: '-', delete: '-', move: '~', change: '~', update: '~' } as const;

/** Past this, packages that change alike share a row, so that a family of any size fits a screen. */
const ROW_LIMIT = 12;
const NOTICES_OF_A_KIND = 2;

const MANAGERS = { xfam: 'managed by xfam', crossplane: 'managed by Crossplane', none: 'which has no package manager' };
const LABELS = { refusal: 'Refused', destruction: 'Destroys', hold: 'Held', warning: 'Warning', note: 'Note' };

/** With `whole`, nothing is grouped or left out. */
export function summarizePlan(plan: Plan, whole: boolean): PlanSummary {
  const { server, manager, besideCrossplane } = plan.cluster;
  const facts = [
    ['Objects', objectsFact(plan)],
    ['Managers', managersFact(plan)],
    ['CRDs', crdsFact(plan)],
    ['Schemas', schemasFact(plan)],
    ['Rollback', rollbackFact(plan)],
    ['Permissions', permissionsFact(plan)],
    ['Pods', podsFact(plan)],
    ['Sleep', describeSleep(plan.sleep ?? []).join(' ')],
  ] as const;
  return {
    heading: `Plan for ${server ?? 'an empty cluster'}, ${besideCrossplane ? 'with xfam beside Crossplane' : MANAGERS[manager]}`,
    packages: packageRows(plan, whole),
    facts: plan.changed ? facts.filter(([, text]) => text !== '') : [],
    notices: noticeLines(plan.notices, whole),
    verdict: closingLine(plan),
  };
}

/** Says which of the changed packages xfam manages and which Crossplane. Empty unless xfam runs beside Crossplane. */
function managersFact({ cluster, packages }: Plan): string {
  const names = (wanted: PackageChange['manager']) =>
    packages.filter(({ manager }) => manager === wanted).map(({ name }) => name);
  const [own, theirs] = [names('xfam'), names('crossplane')];
  if (cluster.manager !== 'crossplane' || own.length === 0) return '';
  return `xfam for ${listOf(own, 3)}${theirs.length > 0 ? `; Crossplane for ${listOf(theirs, 3)}` : ''}`;
}

/** One table row for each package or, past ROW_LIMIT, for each group of packages that change in the same way. */
function packageRows({ packages, crds }: Plan, whole: boolean): PackageRow[] {
  const crdsOf = groupBy(crds, (crd) => crd.package);
  const likeness = (change: PackageChange) =>
    [change.action, change.outcome, describeVersionChange(change), change.reason].join('\n');
  const groups =
    whole || packages.length <= ROW_LIMIT
      ? packages.map((change) => [change])
      : [...groupBy(packages, likeness).values()];
  return groups.flatMap((group) => {
    const [first] = group;
    if (!first) return [];
    return {
      sign: isHeldOrFailing(first) ? '!' : SIGNS[first.action],
      name: group.length > 1 ? `${first.name} and ${group.length - 1} more` : first.name,
      version: describeVersionChange(first),
      crds: crdCells(group.flatMap(({ kind, name }) => crdsOf.get(packageKey(kind, name)) ?? [])),
      reason: first.outcome === 'proceeds' ? first.reason : `${first.outcome}; ${first.reason}`,
    };
  });
}

/** Formats a change as `v1 → v2`, and adds a remark if the source, the digest or the pinning is what differs. */
function describeVersionChange({ from, to }: PackageChange): string {
  const [before = '', after = ''] = [from, to].map((version) => version && shortVersion(version.reference));
  if (!from || !to) return before + after;
  if (sourceOf(from.reference) !== sourceOf(to.reference)) return `${before} → ${after} (new source)`;
  if (before !== after) return `${before} → ${after}`;
  if (from.digest !== to.digest) return `${after} (new digest)`;
  return `${after} (${to.reference.includes('@') ? 'pinned' : 'unpinned'})`;
}

function shortVersion(reference: string): string {
  const { tag, digest } = splitReference(reference);
  return tag ?? digest?.slice(0, 'sha256:'.length + 8) ?? 'latest';
}

/** Formats the numbers of added, changed and removed CRDs as in `+3 ~1 -2`. */
function crdCells(crds: readonly PlannedCrd[]): string {
  const cell = (action: 'add' | 'change' | 'remove') => {
    const amount = countAction(crds, action);
    return amount > 0 ? [`${SIGNS[action]}${amount}`] : [];
  };
  return [...cell('add'), ...cell('change'), ...cell('remove')].join(' ');
}

function countAction<A>(changes: readonly { readonly action: A }[], wanted: A): number {
  return changes.filter(({ action }) => action === wanted).length;
}

/** Words the counts as in `3 added, 1 removed`, leaving out those of 0. */
function describeActionCounts<A extends string>(
  changes: readonly { readonly action: A }[],
  words: Partial<Record<A, string>>,
): string {
  const actions = Object.keys(words) as A[];
  const present = actions.filter((action) => countAction(changes, action) > 0);
  return present.map((action) => `${countAction(changes, action).toLocaleString('en-US')} ${words[action]}`).join(', ');
}

/** The writes that the rows of packages do not already show. */
function objectsFact({ objects, packages }: Plan): string {
  const shown = new Set(packages.map(({ kind, name }) => packageKey(kind, name)));
  const fieldsOf = ({ fields = [] }: ObjectChange) =>
    fields.map(({ path }) => path).filter((path) => path !== 'spec.package');
  const lines = objects
    .filter((object) => !shown.has(`${object.kind}/${object.name}`) || fieldsOf(object).length > 0)
    .map((object) => {
      const fields = listOf(
        fieldsOf(object).map((path) => path.replace(/^(spec\.[^.]+\.).*\.(?=[^.]+$)/, '$1….')),
        2,
      );
      return `${SIGNS[object.action]} ${object.kind} ${qualifiedName(object)}${fields && `: ${fields}`}`;
    });
  return (lines.length > 4 ? [...lines.slice(0, 3), `and ${lines.length - 3} more`] : lines).join('\n');
}

export function qualifiedName({ namespace, name }: ObjectChange): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** The summary's CRDs line: what changes, and the cluster's total against the budget. */
function crdsFact({ crds, totals }: Plan): string {
  const { before, after, budget } = totals.crds;
  const words = { add: 'added', change: 'changed', remove: 'removed', keep: 'left in place', handover: 'handed over' };
  const amounts = before === after ? `${after}` : `${before} → ${after}`;
  return `${describeActionCounts(crds, words) || 'no change'}; ${amounts} in all, budget ${budget}`;
}

/** The summary's Schemas line: the breaking changes, and how many of them touch stored objects. */
function schemasFact({ schemaChanges, crds }: Plan): string {
  const breaking = schemaChanges.filter(({ impact }) => impact !== 'notable');
  if (breaking.length === 0) return countAction(crds, 'change') > 0 ? 'no breaking change' : '';
  const touching = breaking.filter(({ touched }) => touched?.count).length;
  const unchecked = breaking.some(({ touched }) => !touched);
  const otherwise = unchecked ? 'not all were tried on stored objects' : 'no stored object is touched';
  const effect = touching > 0 ? `${count(touching, 'touches', 'touch')} stored objects` : otherwise;
  return `${count(breaking.length, 'breaking change')} in ${count(new Set(breaking.map(({ crd }) => crd)).size, 'CRD')}; ${effect}`;
}

/** The summary's Rollback line: whether the upgraded packages could go back without a storage migration. */
function rollbackFact({ packages }: Plan): string {
  const moves = packages.filter((change) => change.reversible !== undefined && !isHeldOrFailing(change));
  const final = moves.filter(({ reversible }) => !reversible).map(({ name }) => name);
  if (final.length === 0) return moves.length > 0 ? 'possible' : '';
  return `one-way for ${listOf(final, final.length > 2 ? 1 : 2)}: going back needs a storage migration`;
}

/** The summary's Permissions line: the number of kinds gained and lost, and any new access to Secrets. */
function permissionsFact({ permissions }: Plan): string {
  const clause = (side: 'gained' | 'lost') => {
    const { size } = new Set(permissions.flatMap((change) => change[side]).flatMap(customKindNames));
    return size > 0 ? [`${side} on ${count(size, 'kind')}`] : [];
  };
  const secrets = permissions.filter(({ gained }) => gained.some(({ resources }) => resources.includes('secrets')));
  const clauses = [
    [...clause('gained'), ...clause('lost')].join(', '),
    secrets.length > 0 && `${count(secrets.length, 'provider gains', 'providers gain')} access to all Secrets`,
  ];
  const otherwise =
    permissions.length > 0
      ? `change for ${listOf(
          permissions.map(({ subject }) => displayName(subject)),
          2,
        )}`
      : 'no change';
  return clauses.filter(Boolean).join('; ') || otherwise;
}

/** The CRD names in a rule, without subresources and the built-in kinds that every provider gets. */
function customKindNames({ apiGroup, resources }: PermissionRule): string[] {
  if (apiGroup === '' || apiGroup.endsWith('.k8s.io')) return [];
  return resources.filter((resource) => !resource.includes('/')).map((resource) => `${resource}.${apiGroup}`);
}

/** The summary's Pods line: the pods that are added, restarted and removed, and the total memory requests. */
function podsFact({ pods, totals }: Plan): string {
  const each = pods.flatMap(({ before, after, action }) => {
    const times = (amount: number, what: 'add' | 'remove' | 'restart') =>
      Array.from({ length: amount }, () => ({ action: what }));
    const restarted = action === 'restart' ? Math.min(before.pods, after.pods) : 0;
    return [
      ...times(after.pods - before.pods, 'add'),
      ...times(before.pods - after.pods, 'remove'),
      ...times(restarted, 'restart'),
    ];
  });
  const changes = describeActionCounts(each, { add: 'added', restart: 'restarted', remove: 'removed' });
  if (changes === '') return 'no change';
  const { before, after } = totals.runtimes;
  if (pods.every((pod) => pod.before.memoryBytes + pod.after.memoryBytes === 0))
    return `${changes}; no memory requests are set`;
  return `${changes}; memory requests ${memoryChange(before, after)} in all`;
}

export function memoryChange(before: Load, after: Load): string {
  const [from, to] = [formatMemory(before.memoryBytes), formatMemory(after.memoryBytes)];
  return from === to ? to : `${from} → ${to}`;
}

function formatMemory(bytes: number): string {
  const mebibytes = bytes / 2 ** 20;
  return mebibytes < 1024 ? `${Math.round(mebibytes)} MiB` : `${Number((mebibytes / 1024).toFixed(2))} GiB`;
}

/** A label and a text for each notice. Unless `whole` is set, many notices with one code are cut to two and a count. */
function noticeLines(notices: readonly Notice[], whole: boolean): [string, string][] {
  return [...groupBy(notices, (notice) => `${noticeLabel(notice)}/${notice.code}`).values()].flatMap((alike) => {
    const shown = whole || alike.length <= NOTICES_OF_A_KIND + 1 ? alike : alike.slice(0, NOTICES_OF_A_KIND);
    const rest = alike.slice(shown.length);
    const lines = shown.map((notice): [string, string] => [
      noticeLabel(notice),
      notice.subject ? `${displayName(notice.subject)}: ${notice.message}` : notice.message,
    ]);
    const subjects = [...new Set(rest.flatMap(({ subject }) => (subject ? displayName(subject) : [])))];
    const more = `${rest.length} more like this${subjects.length > 0 ? `, for ${listOf(subjects, 3)}` : ''}.`;
    return rest[0] ? [...lines, [noticeLabel(rest[0]), more]] : lines;
  });
}

function noticeLabel({ severity, harm }: Notice): string {
  return harm ? 'Breaks' : LABELS[severity];
}

/** Formats `Kind/name` for users: `name` for a Provider, and `Kind name` for anything else. */
export function displayName(subject: string): string {
  return subject.replace(/^Provider\//, '').replace('/', ' ');
}

/** The plan's last line: the counts of changed packages, or else of changed objects, or else that nothing changes. */
function closingLine(plan: Plan): string {
  const going = plan.packages.filter((change) => !isHeldOrFailing(change));
  const stopped = plan.packages.map(({ outcome }) => ({ action: outcome }));
  const packages = [
    describeActionCounts(going, { add: 'to add', move: 'to move', remove: 'to remove' }),
    describeActionCounts(stopped, { held: 'held', fails: 'to fail' }),
  ];
  if (plan.packages.length > 0) return `Packages: ${packages.filter(Boolean).join(', ')}.`;
  const objects = plan.objects.map(({ action }) => ({ action: action === 'delete' ? 'delete' : 'write' }));
  if (objects.length > 0)
    return `Objects: ${describeActionCounts(objects, { write: 'to write', delete: 'to delete' })}.`;
  if (plan.changed) return 'Some of what would be pruned could not be read.';
  return noticesWithSeverity(plan, 'refusal').length > 0 ? 'The plan is refused.' : 'No changes.';
}
