// Everything that a plan holds, line by line.
import { packageKey } from '../../../../apis/package.ts';
import { groupBy } from '../../../util/collections.ts';
import { count } from '../../../util/text.ts';
import type {
  PlannedCrd,
  ObjectChange,
  PackageChange,
  Plan,
  PodChange,
  PermissionRule,
  PlannedSchemaChange,
  PackageVersion,
} from '../model.ts';
import { memoryChange, displayName, qualifiedName, SIGNS } from './summary.ts';

export const TOPICS = ['objects', 'packages', 'crds', 'schemas', 'compositions', 'permissions', 'pods'] as const;
type Topic = (typeof TOPICS)[number];

export interface Section {
  readonly title: string;
  readonly entries: readonly DetailEntry[];
}

/** One object, package or CRD, and what happens to it. */
export interface DetailEntry {
  /** The object or package that it belongs to, as `Kind/name`. */
  readonly subject: string;
  readonly heading: string;
  readonly lines: readonly (readonly [sign: string, text: string])[];
}

/** `filters` may name topics and packages. If they name no topic, all topics are shown, and likewise for packages. */
export function detailSections(plan: Plan, filters: readonly string[] = []): Section[] {
  const sections: Record<Topic, Section> = {
    objects: { title: 'Objects written', entries: plan.objects.map(objectEntry) },
    packages: { title: 'Packages', entries: plan.packages.map(packageEntry) },
    crds: { title: 'CRDs', entries: [...groupBy(plan.crds, (crd) => crd.package)].map(crdEntry) },
    schemas: { title: 'Schema changes', entries: [...groupBy(plan.schemaChanges, ({ crd }) => crd)].map(schemaEntry) },
    compositions: {
      title: 'Compositions that break',
      entries: [...groupBy(plan.compositions, ({ subject }) => subject)].map(([subject, breaks]) => ({
        subject,
        heading: displayName(subject),
        lines: breaks.map((one) => ['!', `${one.description} (${displayName(one.package)})`] as const),
      })),
    },
    permissions: {
      title: 'Permissions',
      entries: plan.permissions.map(({ subject, gained, lost, joined = [], left = [] }) => ({
        subject,
        heading: displayName(subject),
        lines: [
          ...gained.map((rule) => ruleLine('+', rule)),
          ...lost.map((rule) => ruleLine('-', rule)),
          ...memberLine('+', 'shared from now on with', joined),
          ...memberLine('-', 'no longer shared with', left),
        ],
      })),
    },
    pods: { title: 'Pods', entries: plan.pods.map(podEntry) },
  };
  const topics = TOPICS.filter((topic) => filters.includes(topic));
  const names = filters.filter((filter) => !topics.some((topic) => topic === filter));
  const isWanted = ({ subject }: DetailEntry) =>
    names.length === 0 || names.some((name) => subject.endsWith(`/${name}`));
  return (topics.length > 0 ? topics : TOPICS)
    .map((topic) => ({ ...sections[topic], entries: sections[topic].entries.filter(isWanted) }))
    .filter(({ entries }) => entries.length > 0);
}

function objectEntry(change: ObjectChange): DetailEntry {
  const { action, kind, name, fields = [] } = change;
  const lines = fields.map(({ path, before, after }) => {
    const values = [before, after].filter((value) => value !== undefined).map((value) => JSON.stringify(value));
    return [before === undefined ? '+' : after === undefined ? '-' : '~', `${path}: ${values.join(' → ')}`] as const;
  });
  return { subject: `${kind}/${name}`, heading: `${SIGNS[action]} ${kind} ${qualifiedName(change)}`, lines };
}

function packageEntry({ action, kind, name, from, to, reason, outcome, reversible }: PackageChange): DetailEntry {
  const line = (sign: string, version: PackageVersion | undefined) =>
    version ? [[sign, `${version.reference.replace(/@.*/, '')} ${version.digest ?? ''}`.trimEnd()] as const] : [];
  const remarks = [
    reason,
    ...(outcome === 'proceeds' ? [] : [outcome]),
    ...(reversible === false ? ['no way back'] : []),
  ];
  return {
    subject: packageKey(kind, name),
    heading: `${SIGNS[action]} ${kind} ${name} (${remarks.join('; ')})`,
    lines: [...line('-', from), ...line('+', to)],
  };
}

function crdEntry([subject, crds]: [string, readonly PlannedCrd[]]): DetailEntry {
  const lines = crds.map(({ action, name, objects }) => {
    const held = objects === 'unknown' ? 'objects not counted' : count(objects ?? 0, 'object');
    if (action === 'handover') return ['=', `${name} (taken over)`] as const;
    if (action === 'keep') return ['=', `${name} (left in place, ${held})`] as const;
    return [SIGNS[action], objects ? `${name} (destroys ${held})` : name] as const;
  });
  return { subject, heading: displayName(subject), lines };
}

function schemaEntry([crd, changes]: [string, readonly PlannedSchemaChange[]]): DetailEntry {
  const lines = changes.map(({ impact, description, touched }) => {
    if (impact === 'refused') return ['!', `${description}; the API server refuses this`] as const;
    if (!touched?.count) return [impact === 'breaking' ? '-' : '~', description] as const;
    const names = [...touched.names, ...(touched.count > touched.names.length ? ['…'] : [])].join(', ');
    return ['!', `${description}; touches ${count(touched.count, 'object')}: ${names}`] as const;
  });
  return { subject: changes[0]?.package ?? '', heading: crd, lines };
}

function ruleLine(sign: string, { apiGroup, resources, verbs }: PermissionRule) {
  const kinds = resources.filter((resource) => !resource.endsWith('/status'));
  const status = kinds.length < resources.length ? ' (and their status)' : '';
  return [sign, `${verbs.join(', ')} in ${apiGroup || 'the core group'}: ${kinds.join(', ')}${status}`] as const;
}

function memberLine(sign: string, words: string, members: readonly string[]) {
  return members.length > 0 ? [[sign, `${words} ${members.map(displayName).join(', ')}`] as const] : [];
}

function podEntry({ action, package: subject, ...loads }: PodChange): DetailEntry {
  // A runtime that comes or goes has only one side to show.
  const before = action === 'add' ? loads.after : loads.before;
  const after = action === 'remove' ? loads.before : loads.after;
  const pods = before.pods === after.pods ? count(after.pods, 'pod') : `${before.pods} → ${count(after.pods, 'pod')}`;
  const memory = before.memoryBytes + after.memoryBytes > 0 ? `, requesting ${memoryChange(before, after)}` : '';
  const sign = action === 'add' || action === 'remove' ? SIGNS[action] : '~';
  const heading = `${sign} ${displayName(subject)}: ${pods}${action === 'restart' ? ' restarted' : ''}${memory}`;
  return { subject, heading, lines: [] };
}
