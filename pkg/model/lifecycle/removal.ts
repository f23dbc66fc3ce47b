// Decides what happens to a package's CRDs and objects when it is deleted. The controllers, `plan`, `migrate` and
// `doctor` share this decision.
import { crdNameOf } from '../../../apis/crd.ts';
import { CRD, isCrdOrXrd } from '../../../apis/installed.ts';
import { PKG_GROUP } from '../../../apis/kind.ts';
import { isDeleting, namesOf, type KubeObject, pluralOf } from '../../../apis/kubernetes.ts';
import { annotationOf, APPLIED, isAnchor, labelOf, ON_DELETE, OWNER_LABEL, UNDELETE } from '../../../apis/metadata.ts';
import { nameInKey, type Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { describeCounts, nonEmpty, type ObjectCounts } from '../../format/crd/counts.ts';
import { listOf } from '../../util/text.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { pauseOf } from './cutover.ts';
import { editOf, type Edit } from './edits.ts';
import type { Needs } from './facts.ts';
import { withoutPackage } from './owners.ts';

export type DeletionPolicy = 'Protect' | 'Orphan' | 'Delete';

/** The policy in the on-delete annotation. Any value but exactly `Orphan` or `Delete` means Protect. */
export function readDeletionPolicy(object: KubeObject | undefined): DeletionPolicy {
  const value = annotationOf(object, ON_DELETE);
  return value === 'Orphan' || value === 'Delete' ? value : 'Protect';
}

/**
 * True if a package or revision is being deleted because its own CRD, such as providers.pkg.crossplane.io, is being
 * deleted.
 */
export function isDeletedWithItsCrd(object: Package | Revision, state: ClusterState): boolean {
  const crd = state.crd(crdNameOf({ plural: pluralOf(object.kind), group: PKG_GROUP }));
  return isDeleting(object) && crd !== undefined && isDeleting(crd);
}

export interface RemovalFacts {
  readonly counts: ObjectCounts;
}

export interface RemovalVerdict {
  /** `proceeds`: no object is lost. `waits`: the package stays for now. `destroys`: objects are deleted with it. */
  readonly outcome: 'proceeds' | 'waits' | 'destroys';
  /** The CRDs and XRDs that are deleted with the package or, under the policy Orphan, are left without a package. */
  readonly definitions: readonly KubeObject[];
  /** The counts of the `definitions` that have objects. */
  readonly nonEmpty: ObjectCounts;
  readonly paused?: Problem;
}

/**
 * Decides whether the deletion of package `key` may proceed, or returns the CRDs whose objects must be counted first.
 */
export function decideRemoval(
  key: string,
  policy: DeletionPolicy,
  state: ClusterState,
  { counts }: Partial<RemovalFacts>,
): RemovalVerdict | Needs<RemovalFacts> {
  const paused =
    state.managerOf(key) === 'crossplane' ? undefined : pauseOf(state.packageOf(key), ...state.revisionsOf(key));
  if (paused) {
    return {
      outcome: 'waits',
      definitions: [],
      nonEmpty: new Map(),
      paused: { ...paused, message: `its deletion waits, as ${paused.message}` },
    };
  }
  const definitions = objectsDeletedWithPackage(key, state).filter(isCrdOrXrd);
  if (!counts) return { needs: 'counts', crds: namesOf(definitions) };
  const full = nonEmpty(namesOf(definitions), counts);
  const outcome =
    full.size === 0 ? 'proceeds' : ({ Protect: 'waits', Orphan: 'proceeds', Delete: 'destroys' } as const)[policy];
  return { outcome, definitions, nonEmpty: full };
}

/**
 * The objects that are deleted with package `key`: those with no other owner that it has controlled. Under Crossplane,
 * the garbage collector also deletes those that it only co-owned as a staged revision.
 */
export function objectsDeletedWithPackage(key: string, state: ClusterState): KubeObject[] {
  const isCollected = state.managerOf(key) === 'crossplane';
  return state
    .ownedObjects(key)
    .filter((live) => state.isLastOwner(key, live) && (isCollected || state.hasControlled(key, live)));
}

/** The CRDs that would be deleted with package `key`, and are not terminating already. */
export function crdsDeletedWithPackage(key: string, state: ClusterState): KubeObject[] {
  return objectsDeletedWithPackage(key, state).filter((live) => live.kind === CRD && !isDeleting(live));
}

/**
 * The edit that removes package `key` from the owners of an object that stays. An object that no package installed also
 * loses the anchor.
 */
export function removePackageAsOwner(live: KubeObject, key: string, state: ClusterState): Edit | undefined {
  if (isDeleting(live)) return undefined;
  const owners = withoutPackage(live, key, state);
  const isForeign =
    annotationOf(live, APPLIED) === undefined && !state.hasControlled(key, live) && owners.every(isAnchor);
  const labels = labelOf(live, OWNER_LABEL) === nameInKey(key) ? { [OWNER_LABEL]: undefined } : {};
  return editOf(live, { metadata: { ownerReferences: isForeign ? [] : owners, labels } });
}

/** The message of a deletion that waits for these objects, with the ways to go on. */
export function waitingMessage(pkg: Package | undefined, counts: ObjectCounts): string {
  const kinds = listOf(describeCounts(counts), 10);
  if (readDeletionPolicy(pkg) === 'Delete')
    return `deleting ${kinds}, as ${ON_DELETE} says. The runtime stays until their finalizers have run.`;
  const value = annotationOf(pkg, ON_DELETE);
  const misspelt = value === undefined ? '' : ` Its present value, ${JSON.stringify(value)}, is neither.`;
  return (
    `deletion waits for ${kinds}. If it was a mistake, set the annotation ${UNDELETE}=true, which takes it back. ` +
    `To go on, delete those objects, or install a package that takes these CRDs over. ` +
    `Or set the annotation ${ON_DELETE} to Orphan, which keeps CRDs and objects for a later package to adopt, ` +
    `or to Delete, which destroys them.${misspelt}`
  );
}
