// The references that are tables in the code.
import { CROSSPLANE_VERSIONS, NEWEST_TESTED_CROSSPLANE } from '../../apis/crossplane-versions.ts';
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
      '[Troubleshooting](../tasks/troubleshooting.md) shows how to read it, and what the stages mean.',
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
    'Set them with `XFAM_FEATURE_GATES=+A,-B` or `xfam run --feature-gates`.',
    markdownTable(['Gate', 'Stage', 'Default', 'When it is on'], rows),
  );
}

export function crossplaneVersionReference(): string {
  const yesOrNo = (value: boolean) => (value ? 'yes' : 'no');
  const rows = CROSSPLANE_VERSIONS.map((row) => [
    row.since,
    row.isSupported ? 'all' : 'those that only read',
    yesOrNo(row.allowsHandover),
    row.defaultRegistry ? `\`${row.defaultRegistry}\`` : 'invalid',
    yesOrNo(row.hasControllerConfigs),
    `\`${row.functionVersion}\``,
    `\`${row.lockKindField}\``,
    row.selectorName,
    row.hasRevisionPerGeneration ? 'digest and generation' : 'digest',
  ]);
  const support = ['From', 'Commands', 'Handover'];
  const traits = ['Short names', 'ControllerConfigs', 'Functions', 'Lock field', 'Name in selectors', 'Revision per'];
  return page(
    '# Crossplane versions',
    "Each row holds until the next. xfam reads the version from the image tag or the version label of Crossplane's " +
      'Deployment. UXP 1 counts as the Crossplane of the same number. ' +
      `The newest tested version is ${NEWEST_TESTED_CROSSPLANE}: a later one is treated like it, with a note. ` +
      'A handover is what lets xfam manage Providers [inside Crossplane](../tasks/handover.md).',
    markdownTable([...support, ...traits], rows),
  );
}
