// What doctor reports, and the repairs that it may make. `-o json` prints findings: add fields freely, change none.
import type { DeploymentRuntimeConfig } from '../../apis/runtime-config.ts';
import type { Patch } from '../cluster/patches.ts';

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
  | 'VersionSkew'
  | 'UnusedService'
  | 'CrdCount'
  | 'NotChecked';

export interface Finding {
  readonly code: Code;
  /** Only a `problem` makes the command fail. */
  readonly severity: 'problem' | 'warning' | 'note';
  /** What is wrong, in one sentence. */
  readonly summary: string;
  readonly cause: string;
  readonly remedy: string;
  /** Set where `--fix` does what `remedy` says. */
  readonly repair?: Repair;
}

/** None of these can lose an object. They are made in this order. */
export interface Repair {
  readonly create?: DeploymentRuntimeConfig;
  readonly patches: readonly Patch[];
  /** A Provider to delete, if by then every one of its CRDs has another owner. */
  readonly deleteProvider?: string;
}
