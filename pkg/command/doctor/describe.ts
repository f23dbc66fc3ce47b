// Findings as text.
import { wrap } from '../../util/layout.ts';
import { count } from '../../util/text.ts';
import type { Diagnosis } from './diagnosis.ts';

export function describeDiagnoses(findings: readonly Diagnosis[], width: number): string {
  const blocks = findings.map(({ severity, code, summary, cause, remedy, repair }) =>
    [
      `${severity}: ${code}`,
      wrap(summary, width, '  '),
      wrap(cause, width, '  Cause:  '),
      wrap(`${remedy}${repair ? ' (--fix does this.)' : ''}`, width, '  Remedy: '),
    ].join('\n'),
  );
  const total = (wanted: Diagnosis['severity']) =>
    count(findings.filter(({ severity }) => severity === wanted).length, wanted);
  const repairable = findings.filter(({ repair }) => repair).length;
  const tally = `${total('problem')}, ${total('warning')}.${repairable > 0 ? ` --fix can repair ${repairable}.` : ''}`;
  return [...blocks, tally].join('\n\n');
}
