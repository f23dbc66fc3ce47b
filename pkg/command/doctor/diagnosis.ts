// Doctor's findings and repairs, and their text form. `-o json` prints findings, so fields may be added but not
// changed.
import type { DeploymentRuntimeConfig } from '../../../apis/runtime-config.ts';
import type { Edit } from '../../model/lifecycle/edits.ts';
import type { PlatformFinding } from '../../model/report/platform.ts';
import { wrap } from '../../util/layout.ts';
import { count } from '../../util/text.ts';

export type Code =
  | 'StaleLockEntry'
  | 'DuplicateLockEntry'
  | 'DuplicatePackage'
  | 'DuplicateConfigProvider'
  | 'VanishedController'
  | 'NoController'
  | 'TerminatingCrd'
  | 'TruncatedObjectRefs'
  | 'MissingPermissions'
  | 'DeadConversionWebhook'
  | 'DeadAdmissionWebhook'
  | 'ControllerConfig'
  | 'MissingRegistry'
  | 'LegacyController'
  | 'BrokenFunction'
  | 'PackageNotReady'
  | 'MissingKind'
  | 'Migration'
  | 'Handover'
  | 'SharedProviders'
  | 'UnsyncedResources'
  | 'VersionSkew'
  | 'UnusedService'
  | 'CrdCount'
  | 'UntestedCrossplane'
  | PlatformFinding['code']
  | 'AsleepWithObjects'
  | 'NotChecked';

export interface Diagnosis {
  readonly code: Code;
  /** The name of the object that the finding is about. Together with `code`, it identifies the finding. */
  readonly subject: string;
  /** Only a `problem` makes the command fail. */
  readonly severity: 'problem' | 'warning' | 'note';
  /** What is wrong, in one sentence. */
  readonly summary: string;
  readonly cause: string;
  readonly remedy: string;
  /** The keys of the packages that `remedy` would activate, delete or change. */
  readonly packages?: readonly string[];
  /** Set where `--fix` does what `remedy` says. */
  readonly repair?: Repair;
  /** The repair as YAML to commit, where Argo CD or Flux deploys the package that it changes. */
  readonly gitChange?: string;
}

/** The writes that `--fix` makes for a finding, in the order of these fields. None can lose an object. */
export interface Repair {
  readonly create?: DeploymentRuntimeConfig;
  readonly patches: readonly Edit[];
  /** A Provider to delete, if by then every one of its CRDs has another owner. */
  readonly deleteProvider?: string;
}

export function describeDiagnoses(findings: readonly Diagnosis[], width: number): string {
  const blocks = findings.map(({ severity, code, summary, cause, remedy, repair, gitChange }) =>
    [
      `${severity}: ${code}`,
      wrap(summary, width, '  '),
      wrap(cause, width, '  Cause:  '),
      wrap(`${remedy}${repair ? ' (--fix does this.)' : ''}`, width, '  Remedy: '),
      ...(gitChange ? ['  In Git:', gitChange.trimEnd().replace(/^/gm, '    ')] : []),
    ].join('\n'),
  );
  const total = (wanted: Diagnosis['severity']) =>
    count(findings.filter(({ severity }) => severity === wanted).length, wanted);
  const repairable = findings.filter(({ repair }) => repair).length;
  const tally = `${total('problem')}, ${total('warning')}.${repairable > 0 ? ` --fix can repair ${repairable}.` : ''}`;
  return [...blocks, tally].join('\n\n');
}

/** The remedy for a check that was forbidden. */
export const AS_ANOTHER_USER = 'Run this as a user who may do that.';

/** A warning that a check could not be made. */
export function notChecked(subject: string, cause: string, remedy: string): Diagnosis {
  const summary = `${subject} could not be checked.`;
  return { code: 'NotChecked', subject, severity: 'warning', summary, cause, remedy };
}
