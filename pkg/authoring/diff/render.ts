// A package diff as text: the summary first, and a change that many CRDs share only once.
import { CRDS } from '../../../apis/builtin.ts';
import { XRDS } from '../../../apis/installed.ts';
import type { Impact } from '../../format/crd/changes.ts';
import { groupBy } from '../../util/collections.ts';
import { wrap } from '../../util/layout.ts';
import { count, listOf } from '../../util/text.ts';
import type { MetaDifference, ObjectDifference, PackageDiff } from './compare.ts';

export interface DiffStyle {
  readonly width: number;
  /** List every object and every change, additions too. */
  readonly detail: boolean;
}

const HEADINGS = {
  refused: 'The API server would refuse',
  breaking: 'Breaking for the objects that they touch',
  notable: 'Worth knowing',
} satisfies Partial<Record<Impact, string>>;

const NOUNS: ReadonlyMap<string, string> = new Map([
  [CRDS.kind, 'CRD'],
  [XRDS.kind, 'XRD'],
]);
const SIGNS = { added: '+', changed: '~', removed: '-' };
const MOST_LINES = 12;

export function renderDiff(diff: PackageDiff, style: DiffStyle): string {
  const heading = `from ${diff.from.reference}\nto   ${diff.to.reference}`;
  if (diff.same) {
    const sameness =
      diff.from.digest && diff.from.digest === diff.to.digest ? 'are one image' : 'install and need the same things';
    return `${heading}\n\nThe two ${sameness}.`;
  }
  const sections = style.detail ? [everyObject(diff.objects, style)] : changesByImpact(diff.objects, style);
  return [heading, summary(diff, style), ...sections].filter((section) => section !== '').join('\n\n');
}

function summary({ from, to, objects, meta, reversible }: PackageDiff, { width }: DiffStyle): string {
  const tally = (group: readonly ObjectDifference[]) =>
    Object.keys(SIGNS)
      .map((word) => `${group.filter(({ change }) => change === word).length} ${word}`)
      .join(', ');
  const ofKind = (wanted: string) => objects.filter(({ kind }) => kind === wanted);
  const others = objects.filter(({ kind }) => !NOUNS.has(kind));
  const lines = [
    ...(from.crds + to.crds > 0 ? [`CRDs: ${from.crds} to ${to.crds} (${tally(ofKind(CRDS.kind))})`] : []),
    ...(ofKind(XRDS.kind).length > 0 ? [`XRDs: ${tally(ofKind(XRDS.kind))}`] : []),
    ...(others.length > 0 ? [`Other objects: ${tally(others)}`] : []),
    ...meta.map(metaLine),
    ...(reversible ? [] : ['Rollback: only after a storage migration']),
  ];
  return lines.map((line) => wrap(line, width, '', '  ')).join('\n');
}

function metaLine({ what, from, to }: MetaDifference): string {
  return `${what.charAt(0).toUpperCase()}${what.slice(1)}: ${from ?? 'none'} to ${to ?? 'none'}`;
}

/** Lists removed objects and then API changes by impact. A change that several CRDs share is listed once. */
function changesByImpact(objects: readonly ObjectDifference[], { width }: DiffStyle): string[] {
  const changes = objects.flatMap(({ kind, name, changes: all = [] }) =>
    all.map((change) => ({ ...change, kind, name })),
  );
  const removed = objects.filter(({ change }) => change === 'removed').map(objectLabel);
  const sections = Object.entries(HEADINGS).map(([impact, heading]) => {
    const alike = groupBy(
      changes.filter((change) => change.impact === impact),
      ({ description }) => description,
    );
    const lines = [...alike]
      .sort(([, a], [, b]) => b.length - a.length)
      .map(
        ([description, where]) =>
          (where.length > 1
            ? `${count(where.length, NOUNS.get(where[0]?.kind ?? '') ?? 'object')}: `
            : `${where[0]?.name}: `) + description,
      );
    return section(heading, lines, width);
  });
  const hint = objects.length > 0 ? 'Add --detail for every change. xfam plan tries them on your stored objects.' : '';
  return [section('Removed', removed, width), ...sections, hint];
}

function objectLabel({ kind, name }: Pick<ObjectDifference, 'kind' | 'name'>): string {
  return kind === CRDS.kind ? name : `${kind} ${name}`;
}

function section(heading: string, lines: readonly string[], width: number): string {
  if (lines.length === 0) return '';
  const shown =
    lines.length > MOST_LINES ? [...lines.slice(0, MOST_LINES), `and ${lines.length - MOST_LINES} more`] : lines;
  return [`${heading}:`, ...shown.map((line) => wrap(line, width, '  ', '      '))].join('\n');
}

/** Lists every object that differs, with each of its changes. */
function everyObject(objects: readonly ObjectDifference[], { width }: DiffStyle): string {
  const lines = objects.flatMap(({ kind, name, change, changes }) => [
    `${SIGNS[change]} ${objectLabel({ kind, name })}`,
    ...(changes?.length === 0 ? ['    no change that affects stored objects'] : []),
    ...(changes ?? []).map(({ impact, description, field, versions }) =>
      wrap(field ? `${description} (${listOf(versions)})` : description, width, `    ${impact.padEnd(10)}`),
    ),
  ]);
  return lines.join('\n');
}
