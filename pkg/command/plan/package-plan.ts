// Where one package is, and where a plan takes it.
import type { Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import type { CheckedRelease } from '../../cluster/release-facts.ts';
import type { PendingRevision, ReleaseFacts } from '../../model/lifecycle/release-check.ts';
import { withSettingsOf } from '../../model/lifecycle/revisions.ts';
import type { PackagedObject } from '../../format/xpkg/content.ts';

export interface PackagePlan {
  readonly key: string;
  readonly pkg: Package;
  readonly committed?: Revision;
  /** `stay`: the committed revision is the one that it wants. `switch`: another is to take over. */
  readonly action: 'stay' | 'switch' | 'stage';
  /** Absent when its content could not be fetched, or need not be. */
  readonly pending?: PendingRevision;
  /** The CRDs that it is to have installed. An XRD stands for the CRD that it leads to. */
  readonly crds: readonly PackagedObject[];
  /** Those among `crds` that stay only because they exist. */
  readonly unrequested: readonly string[];
  /** xfam's check of the release, which a family goes by even beside Crossplane. */
  readonly check?: CheckedRelease;
  /** What its manager knows of the release. */
  readonly facts?: Partial<ReleaseFacts>;
  /** What keeps it from getting there. */
  readonly problem?: Problem;
  /** What xfam would hold it for, where it is staged or Crossplane goes on. */
  readonly risk?: Problem;
  /** It is paused or its family does not write it, so its manager never acts on the change. */
  readonly withheld?: boolean;
}

/** Whether a new revision comes to run. */
export function takesOver({ action, problem }: PackagePlan): boolean {
  return action === 'switch' && !problem;
}

/** The revision that spec.package stands for, with the package's settings. Undefined if that is not known. */
export function revisionFor({ pkg, pending, committed, action }: PackagePlan): Revision | undefined {
  return action === 'stay' && committed ? withSettingsOf(pkg, committed) : pending?.revision;
}
