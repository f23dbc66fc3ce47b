// A plan, as `-o json` prints it. Pipelines read this: add fields freely, but change none without a new version.
import type { PackageKind } from '../../../apis/package.ts';
import type { SleepEntry } from '../../model/report/sleep.ts';
import type { Manager } from '../../model/state/managers.ts';

export const PLAN_FORMAT = 1;

export interface Plan {
  readonly formatVersion: typeof PLAN_FORMAT;
  /** `server` is absent from an offline plan. `besideCrossplane` is set where xfam runs beside Crossplane. */
  readonly cluster: { readonly server?: string; readonly manager: Manager; readonly besideCrossplane?: boolean };
  /** Whether applying the files would change anything. */
  readonly changed: boolean;
  /** Whether any notice reports harm: a refusal, a hold, destroyed objects or something that breaks. */
  readonly harmful: boolean;
  /** What is written or pruned, in that order. All else in the plan follows from these. */
  readonly objects: readonly ObjectChange[];
  /** Dependencies before their dependents. */
  readonly packages: readonly PackageChange[];
  readonly crds: readonly PlannedCrd[];
  readonly schemaChanges: readonly PlannedSchemaChange[];
  readonly compositions: readonly CompositionBreak[];
  readonly permissions: readonly PermissionChange[];
  readonly pods: readonly PodChange[];
  /** Those of the providers that the files affect which sleep, could sleep or are kept awake afterwards. */
  readonly sleep?: readonly SleepEntry[];
  readonly totals: Totals;
  readonly notices: readonly Notice[];
}

export interface ObjectChange {
  readonly action: 'create' | 'update' | 'delete';
  readonly kind: string;
  readonly name: string;
  readonly namespace?: string;
  /** For an update. */
  readonly fields?: readonly FieldChange[];
}

/** The values of environment variables, arguments and commands are replaced by `(hidden)`. */
export interface FieldChange {
  readonly path: string;
  readonly before?: unknown;
  readonly after?: unknown;
}

export interface PackageVersion {
  readonly reference: string;
  /** Absent when it cannot be told, as for an image that cannot be fetched. */
  readonly digest?: string;
}

export interface PackageChange {
  readonly action: 'add' | 'move' | 'remove';
  readonly kind: PackageKind;
  readonly name: string;
  readonly from?: PackageVersion;
  readonly to?: PackageVersion;
  readonly reason: string;
  /** The package manager that carries the change out. */
  readonly manager: Exclude<Manager, 'none'>;
  /**
   * `staged`: it waits for a user to activate its revision. `held`: it does not happen, and a notice says why.
   * `fails`: Crossplane, which holds nothing, tries it and leaves the package unhealthy.
   */
  readonly outcome: 'proceeds' | 'staged' | 'held' | 'fails';
  /** For a move: whether the version it leaves could be installed again afterwards. */
  readonly reversible?: boolean;
}

export interface PlannedCrd {
  /** `keep`: no package ships it any more, yet it stays. `handover`: another package takes it over as it is. */
  readonly action: 'add' | 'change' | 'remove' | 'keep' | 'handover';
  readonly name: string;
  /** Such as `Provider/aws-s3`, here and below. */
  readonly package: string;
  /** For `remove` and `keep`: how many objects it holds. */
  readonly objects?: number | 'unknown';
}

/** A change to a CRD that could break its objects or its clients. */
export interface PlannedSchemaChange {
  readonly package: string;
  readonly crd: string;
  readonly field?: string;
  readonly code: string;
  /** `refused` by the API server; `breaking` for the objects that it touches; or `notable`. */
  readonly impact: string;
  /** The API versions that have this change. */
  readonly versions: readonly string[];
  readonly description: string;
  /** The stored objects that it touches, and the first few by name. Absent when they were not looked at. */
  readonly touched?: { readonly count: number; readonly names: readonly string[] };
}

/** Something that a Composition, or an object among the files, names or writes, and that stops working. */
export interface CompositionBreak {
  /** Such as `Composition/network`. */
  readonly subject: string;
  readonly package: string;
  /** Absent when it is a Function that goes. */
  readonly crd?: string;
  /** Such as `Zone: spec.forProvider.region is removed`. */
  readonly description: string;
}

export interface PermissionRule {
  readonly apiGroup: string;
  readonly resources: readonly string[];
  readonly verbs: readonly string[];
}

export interface PermissionChange {
  /** A package, or `Family/<label>` for what all members of a family share. */
  readonly subject: string;
  readonly gained: readonly PermissionRule[];
  readonly lost: readonly PermissionRule[];
  /** For a family: the packages that come to share all of its rules, and those that cease to. */
  readonly joined?: readonly string[];
  readonly left?: readonly string[];
}

export interface Load {
  readonly pods: number;
  /** The sum of their requests. */
  readonly memoryBytes: number;
}

export interface PodChange {
  readonly action: 'add' | 'remove' | 'restart' | 'scale';
  readonly package: string;
  readonly before: Load;
  readonly after: Load;
}

export interface Totals {
  /** Every CRD of the cluster, whoever installed it. */
  readonly crds: { readonly before: number; readonly after: number; readonly budget: number };
  /** Every provider's pods. */
  readonly runtimes: { readonly before: Load; readonly after: Load };
}

export interface Notice {
  /**
   * `refusal`: nothing may be applied. `hold`: that one change would not go through. `destruction`: objects would be
   * deleted, which takes its own flag.
   */
  readonly severity: 'refusal' | 'hold' | 'destruction' | 'warning' | 'note';
  readonly code: string;
  /** The object that the notice is about, if it is one. */
  readonly subject?: string;
  readonly message: string;
  /** On a warning: something breaks, and nothing stops that. Refusals, holds and destructions are always harm. */
  readonly harm?: boolean;
}

function noticeBuilder(severity: Notice['severity'], harm?: true) {
  return (code: string, message: string, subject?: string): Notice => ({ severity, code, subject, message, harm });
}

/** One function for each sort of notice. `breaks` gives a warning that is harm. */
export const Notice = {
  refusal: noticeBuilder('refusal'),
  destruction: noticeBuilder('destruction'),
  hold: noticeBuilder('hold'),
  breaks: noticeBuilder('warning', true),
  warning: noticeBuilder('warning'),
  note: noticeBuilder('note'),
};

export function isHarm({ severity, harm }: Notice): boolean {
  return harm === true || (severity !== 'warning' && severity !== 'note');
}

export function noticesWithSeverity(plan: Plan, ...severities: readonly Notice['severity'][]): Notice[] {
  return plan.notices.filter(({ severity }) => severities.includes(severity));
}

export function isHeldOrFailing({ outcome }: PackageChange): boolean {
  return outcome === 'held' || outcome === 'fails';
}
