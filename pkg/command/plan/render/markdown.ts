// A plan for a comment on a pull request.
import type { Plan } from '../model.ts';
import { detailSections, type Section } from './details.ts';
import { summarizePlan } from './summary.ts';

/** GitHub takes 65,536 characters in a comment. This leaves room for what a pipeline puts around the plan. */
const COMMENT_LIMIT = 60_000;

export function renderMarkdown(plan: Plan, detail: readonly string[] = []): string {
  const { heading, packages, facts, notices, verdict } = summarizePlan(plan, false);
  const rows = packages.map(({ sign, name, version, crds, reason }) =>
    [sign, name, version, crds, reason].map(escapeMarkdown),
  );
  const header = [['', 'Package', 'Version', 'CRDs', 'Reason'], Array.from({ length: 5 }, () => '---')];
  const items = (lines: typeof facts) =>
    lines.map(([label, text]) => `- **${label}:** ${escapeMarkdown(text)}`).join('\n');
  const summary = [
    `### ${escapeMarkdown(heading)}`,
    escapeMarkdown(verdict),
    rows.length > 0 ? [...header, ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n') : '',
    items([...facts, ...notices]),
  ].filter((block) => block !== '');
  const sections = detailSections(plan, detail);
  const room = (COMMENT_LIMIT - summary.join('').length) / sections.length;
  return [...summary, ...sections.map((section) => collapsedSection(section, room))].join('\n\n');
}

/** Names and messages come from packages and clusters. They must stay text: no markup, links or mentions. */
function escapeMarkdown(text: string): string {
  return text
    .replace(/[\\`*_[\]<>|~&$]/g, '\\$&')
    .replace(/[@#](?=\w)|:(?=\/\/)|www(?=\.)/g, '$&&#8203;')
    .replaceAll('\n', '<br>');
}

/** Renders a section as a `<details>` block with a diff, cut to `room` characters. */
function collapsedSection({ title, entries }: Section, room: number): string {
  const lines = entries.flatMap(({ heading, lines: own }) => [
    heading,
    ...own.map(([sign, text]) => `${sign}   ${text}`),
  ]);
  let used = 0;
  const shown = lines.filter((line) => (used += line.length + 1) <= room);
  if (shown.length < lines.length) shown.push(`… ${lines.length - shown.length} more lines: run xfam plan --detail`);
  const body = shown.join('\n');
  const backticks = '`'.repeat(Math.max(2, ...(body.match(/`+/g) ?? []).map((run) => run.length)) + 1);
  return `<details><summary>${title}</summary>\n\n${backticks}diff\n${body}\n${backticks}\n\n</details>`;
}
