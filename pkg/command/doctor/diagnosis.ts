// What doctor reports, and the repairs that it may make. `-o json` prints findings: add fields freely, change none.
import type { DeploymentRuntimeConfig } from '../../../apis/runtime-config.ts';
import type { Edit } from '../../model/lifecycle/edits.ts';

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
  | 'ControllerConfig'
  | 'MissingRegistry'
  | 'LegacyController'
  | 'BrokenFunction'
  | 'MissingKind'
  | 'Migration'
  | 'Handover'
  | 'SharedProviders'
  | 'VersionSkew'
  | 'UnusedService'
  | 'CrdCount'
  | 'NotChecked';

export interface Diagnosis {
  readonly code: Code;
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
}

/** None of these can lose an object. They are made in this order. */
export interface Repair {
  readonly create?: DeploymentRuntimeConfig;
  readonly patches: readonly Edit[];
  /** A Provider to delete, if by then every one of its CRDs has another owner. */
  readonly deleteProvider?: string;
}
