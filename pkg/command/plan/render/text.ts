// A plan for a terminal.
import { table, wrap } from '../../../util/layout.ts';
import type { Plan } from '../model.ts';
import { detailSections, type Section } from './details.ts';
import { summarizePlan, type PackageRow } from './summary.ts';

export interface TextOptions {
  readonly width: number;
  /** Show the details too: those of these topics and packages, or with none named, all. */
  readonly detail?: readonly string[];
}

const LABEL_WIDTH = 13;
/** With less room than this beside the other columns, a reason goes on a line of its own. */
const REASON_WIDTH = 14;

export function renderText(plan: Plan, { width, detail }: TextOptions): string {
  const summary = summarizePlan(plan, detail?.length === 0);
  const labelled = ([label, text]: readonly [string, string]) => wrap(text, width, label.padEnd(LABEL_WIDTH));
  const hint = plan.changed && !detail ? ' Add --detail to see everything.' : '';
  const blocks = [
    wrap(summary.heading, width),
    packageTable(summary.packages, width),
    summary.facts.map(labelled).join('\n'),
    summary.notices.map(labelled).join('\n'),
    ...(detail ? detailSections(plan, detail).map((section) => sectionText(section, width)) : []),
    wrap(summary.verdict + hint, width),
  ];
  return blocks.filter((block) => block !== '').join('\n\n');
}

function packageTable(packages: readonly PackageRow[], width: number): string {
  if (packages.length === 0) return '';
  const rows = [{ sign: ' ', name: 'PACKAGE', version: 'VERSION', crds: 'CRDS', reason: 'REASON' }, ...packages];
  const starts = table(rows.map(({ sign, name, version, crds }) => [`${sign} ${name}`, version, crds])).split('\n');
  const indent = Math.max(...starts.map((start) => start.length)) + 2;
  const line = ({ reason }: PackageRow, index: number) => {
    const start = starts[index] ?? '';
    if (width - indent >= REASON_WIDTH) return wrap(reason, width, start.padEnd(indent));
    return index === 0 ? start : `${start}\n${wrap(reason, width, '    ')}`;
  };
  return rows.map(line).join('\n');
}

function sectionText({ title, entries }: Section, width: number): string {
  const lines = entries.flatMap((entry) => [
    wrap(entry.heading, width, '  ', '    '),
    ...entry.lines.map(([sign, text]) => wrap(text, width, `    ${sign} `)),
  ]);
  return [`${title}:`, ...lines].join('\n');
}
