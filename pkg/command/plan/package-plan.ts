// The planned change to one package.
import type { Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import type { StoredObjects } from '../../cluster/preflight.ts';
import type { CheckedRelease } from '../../cluster/release-facts.ts';
import type { PackagedObject } from '../../format/xpkg/content.ts';
import type { PendingRevision, ReleaseFacts } from '../../model/lifecycle/release-check.ts';
import { withPackageSettings } from '../../model/lifecycle/revisions.ts';

export interface PackagePlan {
  readonly key: string;
  readonly pkg: Package;
  readonly committed?: Revision;
  /**
   * `stay`: the running revision is the desired one. `switch`: another is to be activated. `stage`: another is created
   * inactive.
   */
  readonly action: 'stay' | 'switch' | 'stage';
  /** The desired revision with its content. Absent when the content could not be fetched, or was not needed. */
  readonly pending?: PendingRevision;
  /** The CRDs and XRDs that the package is to have installed. */
  readonly crds: readonly PackagedObject[];
  /** The names among `crds` that no activation policy asks for, and that are listed only because they exist already. */
  readonly unrequested: readonly string[];
  /** The result of xfam's upgrade check. A ProviderFamily obeys it even for Providers that Crossplane manages. */
  readonly check?: CheckedRelease;
  /** The findings that the package's manager acts on. Crossplane acts on fewer than xfam. */
  readonly facts?: Partial<ReleaseFacts>;
  /** What stops the change. */
  readonly problem?: Problem;
  /** What xfam would hold the upgrade for, if the revision is only staged or Crossplane activates it regardless. */
  readonly risk?: Problem;
  /** True if the manager never sees or acts on the change: the package is paused or does not fit in
   * the manager's memory, or its family does not update it. */
  readonly withheld?: boolean;
}

/** Whether the plan ends with a new revision running: one is to be activated, and nothing stops that. */
export function activatesNewRevision({ action, problem }: PackagePlan): boolean {
  return action === 'switch' && !problem;
}

/** The revision that spec.package resolves to, with the package's settings. Undefined if that is not known. */
export function desiredRevision({ pkg, pending, committed, action }: PackagePlan): Revision | undefined {
  return action === 'stay' && committed ? withPackageSettings(pkg, committed) : pending?.revision;
}

/** What the upgrade checks found in the CRDs whose objects they listed, by the CRD's name. */
export function objectsListedByChecks(plans: readonly PackagePlan[]): Map<string, StoredObjects> {
  const crds = plans.flatMap(({ check }) => check?.preflight?.crds ?? []);
  return new Map(crds.flatMap(({ name, stored }) => (stored ? [[name, stored] as const] : [])));
}
