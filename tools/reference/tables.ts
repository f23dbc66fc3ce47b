// The references that are tables in the code.
import { REASONS } from '../../apis/reasons.ts';
import { GATES } from '../../pkg/controller/gates.ts';
import { markdownTable, page } from './markdown.ts';

export function reasonReference(): string {
  const rows = Object.entries(REASONS).map(([reason, { stage, meaning, next }]) => [
    `\`${reason}\``,
    stage,
    meaning,
    next,
  ]);
  return page(
    '# Condition reasons',
    "The reason of a package's `Ready` condition says why it is, or is not, usable. " +
      '[Troubleshooting](../troubleshooting.md) shows how to read it, and what the stages mean.',
    markdownTable(['Reason', 'Stage', 'Meaning', 'What to do'], rows),
  );
}

export function gateReference(): string {
  const rows = Object.entries(GATES).map(([name, { stage, purpose }]) => [
    `\`${name}\``,
    stage,
    stage === 'alpha' ? 'off' : 'on',
    purpose,
  ]);
  return page(
    '# Feature gates',
    'Set them with `XFAM_FEATURE_GATES=+A,-B` or `xfam run --feature-gates`. A GA gate cannot be turned off.',
    markdownTable(['Gate', 'Stage', 'Default', 'When it is on'], rows),
  );
}
