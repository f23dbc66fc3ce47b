// The findings of the upgrade check, and their wording.
import type { CustomResourceDefinition } from '../../../apis/crd.ts';
import { count, listOf } from '../../util/text.ts';
import { describeStorageRemedy, type ChangeCode } from './changes.ts';
import type { ObjectCounts } from './counts.ts';
import type { JudgedChange, Touched } from './judgement.ts';
import { bridgeVersion } from './spec.ts';

export type FindingCode =
  | ChangeCode
  | 'DryRunRefused'
  | 'ObjectsUnreadable'
  | 'SchemaChanged'
  | 'CrdDropped'
  | 'NamesTaken'
  | 'CompositionBroken';

export interface Finding {
  /**
   * `refused`: the API server would refuse the change. `hold`: xfam holds the upgrade, and a user can override that.
   */
  readonly severity: 'refused' | 'hold' | 'warning';
  /** The subject: the name of the CRD. */
  readonly crd: string;
  readonly code: FindingCode;
  readonly field?: string;
  /** What happens, beginning with the CRD's name. It holds no advice, as that depends on who manages the package. */
  readonly message: string;
  readonly remedy?: Remedy;
  readonly touched?: Touched;
}

/** How to get past a finding. */
export type Remedy =
  /** Rewrite the stored objects in `version`, which is undefined if the two releases have no version in common. */
  | { readonly action: 'MigrateStorage'; readonly version?: string }
  /** Take the dropped version out of the `status.storedVersions` of a CRD that has no objects. */
  | { readonly action: 'DropStoredVersion' };

type PackageManager = 'xfam' | 'crossplane';

const WAIVED_FOR_ROLLBACK: readonly FindingCode[] = [
  'ObjectsUnreadable',
  'StoredVersionDropped',
  'CrdDropped',
  'CompositionBroken',
  'DefaultChanged',
];
const MAX_SENTENCES = 6;
const SEVERITIES = ['refused', 'hold', 'warning'];

/** The start of the one sentence that replaces warnings of the same code on several CRDs. */
const IN_BULK: Partial<Record<FindingCode, string>> = {
  SchemaChanged: 'Schemas change without harm to a stored object in',
  Irreversible: 'This cannot be rolled back without a storage migration, as storage moves to a new version in',
  ServedVersionRemoved: 'An API version is no longer served by',
  ValidationAdded: 'New validation rules, which xfam cannot try on stored objects, come with',
  DefaultChanged: 'Objects that leave a field out get another default in',
  ObjectsUnreadable: 'Stored objects could not be checked for',
  CrdDropped: 'No longer in the package, but kept for their objects:',
};

/**
 * Turns the changes of one CRD into findings: one for each change that holds the upgrade or needs its own warning, and
 * summaries of the rest.
 */
export function buildFindings(
  before: CustomResourceDefinition,
  after: CustomResourceDefinition,
  changes: readonly JudgedChange[],
): Finding[] {
  const crd = after.metadata.name;
  const findings: Finding[] = [];
  const [untouched, untried, defaulted]: [string[], string[], string[]] = [[], [], []];
  for (const change of changes.filter(({ impact }) => impact !== 'harmless')) {
    const { code, field, touched, description } = change;
    const verdict = rateChange(change, before, after);
    if (verdict) {
      const message = `${crd}: ${description}${verdict.sequel}`;
      findings.push({
        severity: verdict.severity,
        crd,
        code: verdict.code ?? code,
        field,
        message,
        remedy: verdict.remedy,
        touched,
      });
    } else if (code === 'DefaultChanged' && !field?.match(/^status\b/)) {
      defaulted.push(description);
    } else if (touched || field?.match(/^status\b/)) {
      untouched.push(description);
    } else if (change.impact === 'notable') {
      untried.push(description);
    }
  }
  const summary = (code: FindingCode, clauses: readonly string[], sequel: string): Finding[] =>
    clauses.length > 0 ? [{ severity: 'warning', crd, code, message: `${crd}: ${listOf(clauses, 3)}. ${sequel}` }] : [];
  return [
    ...findings,
    ...summary('DefaultChanged', defaulted, 'That alters the objects which leave the field out.'),
    ...summary('ValidationAdded', untried, 'xfam cannot try this on stored objects.'),
    ...summary('SchemaChanged', untouched, 'No stored object is harmed.'),
  ];
}

/** The severity of a change and the end of its sentence. Undefined for a change that goes into a summary. */
function rateChange(
  { code, impact, touched }: JudgedChange,
  before: CustomResourceDefinition,
  after: CustomResourceDefinition,
): { severity: Finding['severity']; sequel: string; code?: FindingCode; remedy?: Remedy } | undefined {
  const objects = touched?.count ? describeTouched(before.spec.names.kind, touched) : undefined;
  const warning = (sequel: string) => ({ severity: 'warning', sequel }) as const;
  const migration: Remedy = { action: 'MigrateStorage', version: bridgeVersion(before, after) };
  if (code === 'StoredVersionDropped') {
    return {
      severity: 'refused',
      sequel: '.',
      remedy: touched?.count === 0 ? { action: 'DropStoredVersion' } : migration,
    };
  }
  if (impact === 'refused') return { severity: 'refused', sequel: ', which the API server does not allow.' };
  if (impact === 'breaking' && code === 'ServedVersionRemoved') {
    if (!objects) return warning('.');
    // The objects' managedFields still name the version, and a storage migration rewrites those.
    const sequel = `, which would break server-side apply for ${objects}, written in it.`;
    return { severity: 'hold', code: 'StoredVersionDropped', sequel, remedy: migration };
  }
  if (impact === 'breaking') {
    const harm = code === 'FieldRemoved' ? 'prune it from' : 'break';
    return objects ? { severity: 'hold', sequel: `, which would ${harm} ${objects}.` } : undefined;
  }
  switch (code) {
    case 'DefaultChanged':
      return objects
        ? { severity: 'hold', sequel: `, which would change the external resource of ${objects}.` }
        : undefined;
    case 'Irreversible':
      return warning(', so this cannot be rolled back without a storage migration.');
    case 'EnumWidened':
      return warning(', which older members of the family will not know. Upgrade them before you use that.');
    case 'ServedVersionRemoved':
      return warning(objects ? `. Update whatever wrote ${objects} in that version.` : '.');
    default:
      return undefined;
  }
}

function describeTouched(kind: string, { count: total, names }: Touched): string {
  const rest = total > names.length ? [`${(total - names.length).toLocaleString('en-US')} more`] : [];
  return `${kind} ${listOf([...names, ...rest])}`;
}

/**
 * Lowers to warnings the holds that must not keep a release that ran before from running again. Objects may be
 * unreadable because the conversion webhook is down, and objects and Compositions may already use the newer release's
 * kinds and versions. A rollback that would prune or invalidate a stored object is still held.
 */
export function forRollback(finding: Finding): Finding {
  const waived = finding.severity === 'hold' && WAIVED_FOR_ROLLBACK.includes(finding.code);
  return waived ? { ...finding, severity: 'warning' } : finding;
}

export function unreadableFinding(crd: string, cause: string): Finding {
  const message = `${crd}: its schema changes, and its objects cannot be read to check them: ${cause}`;
  return { severity: 'hold', crd, code: 'ObjectsUnreadable', message };
}

/** A hold for a Composition, named by `by`, that writes what the CRD's next release would not accept or reconcile. */
export function compositionFinding(crd: string, by: string, clauses: readonly string[]): Finding {
  const message = `${crd}: ${by} would break, as ${listOf(clauses, 3)}. Change it first, or in the same commit.`;
  return { severity: 'hold', crd, code: 'CompositionBroken', message };
}

export function refusalFinding(crd: string, answer: string): Finding {
  return { severity: 'refused', crd, code: 'DryRunRefused', message: `${crd}: the API server refuses it: ${answer}` };
}

/** A finding for each CRD that an upgrade drops and that has objects. The CRD itself is never deleted. */
export function droppedFindings(counts: ObjectCounts, severity: 'hold' | 'warning' = 'warning'): Finding[] {
  return [...counts].flatMap(([crd, objects]): Finding[] => {
    if (objects === 0) return [];
    const held = typeof objects === 'number' ? `its ${count(objects, 'object')}` : 'any objects that it has';
    const message = `${crd}: it is no longer in the package. It stays for ${held}, which nothing will reconcile.`;
    return [{ severity, crd, code: 'CrdDropped', message }];
  });
}

/** A finding and its remedy in words. Crossplane knows none of xfam's annotations, so its remedies name none. */
export function describeFinding({ message, remedy }: Finding, manager: PackageManager = 'xfam'): string {
  if (!remedy) return message;
  if (remedy.action === 'MigrateStorage') return `${message} ${describeStorageRemedy(remedy.version, manager)}`;
  const step = manager === 'xfam' ? 'xfam takes' : 'first take';
  return `${message} The CRD has no objects, so ${step} the version out of its status.storedVersions.`;
}

/**
 * A paragraph of limited length for a condition, with the most severe findings first and similar warnings in one
 * sentence.
 */
export function describeFindings(findings: readonly Finding[], manager: PackageManager = 'xfam'): string {
  const groups = new Map<string, Finding[]>();
  const rank = (finding: Finding) =>
    SEVERITIES.indexOf(finding.severity) * 2 + Number(finding.code === 'SchemaChanged');
  for (const finding of findings.toSorted((a, b) => rank(a) - rank(b))) {
    const key = (finding.severity === 'warning' && IN_BULK[finding.code]) || finding.message;
    groups.set(key, [...(groups.get(key) ?? []), finding]);
  }
  const sentences = [...groups].map(([opening, group]) => {
    const crds = [...new Set(group.map(({ crd }) => crd))];
    const text =
      crds.length > 1
        ? `${opening} ${listOf(crds, 3)}.`
        : group.map((finding) => describeFinding(finding, manager)).join(' ');
    return text.endsWith('.') ? text : `${text}.`;
  });
  const omitted = sentences.length - MAX_SENTENCES;
  const rest = omitted > 0 ? [`\`xfam plan --detail schemas\` shows ${omitted} more.`] : [];
  return [...sentences.slice(0, MAX_SENTENCES), ...rest].join(' ');
}

const CRD_NAME = String.raw`[a-z][a-z0-9-]*(?:\.[a-z0-9-]+){2,}`;

/** Takes out of a text of `describeFindings` what it says about CRDs that no longer exist. */
export function withoutDeletedCrds(text: string, exists: (crd: string) => boolean): string {
  const openings = Object.values(IN_BULK);
  const parts = text.split(new RegExp(String.raw`(?<=\.) (?=${[CRD_NAME, ...openings].join('|')})`));
  const remaining = parts.flatMap((part) => {
    const opening = openings.find((one) => part.startsWith(one));
    const named = part.match(opening ? new RegExp(CRD_NAME, 'g') : new RegExp(`^${CRD_NAME}`)) ?? [];
    const existing = named.filter((crd) => exists(crd));
    if (existing.length === named.length) return [part];
    const more = / more\./.test(part) ? ', among others' : '';
    return existing.length > 0 ? [`${opening} ${listOf(existing)}${more}.`] : [];
  });
  return remaining.join(' ');
}
