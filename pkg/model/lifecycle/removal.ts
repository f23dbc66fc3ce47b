// What becomes of a package's objects when it goes. The controllers, `plan`, `migrate` and `doctor` all ask here.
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

/** Any other value than the two exact words protects. */
export function deletionPolicyOf(object: KubeObject | undefined): DeletionPolicy {
  const value = annotationOf(object, ON_DELETE);
  return value === 'Orphan' || value === 'Delete' ? value : 'Protect';
}

/** Whether a package or a revision is only being deleted because the CRD of its kind is. */
export function isKindDeleted(object: Package | Revision, state: ClusterState): boolean {
  const crd = state.crd(crdNameOf({ plural: pluralOf(object.kind), group: PKG_GROUP }));
  return isDeleting(object) && crd !== undefined && isDeleting(crd);
}

export interface RemovalFacts {
  readonly counts: ObjectCounts;
}

export interface RemovalVerdict {
  /** `destroys`: it goes, and takes objects along. */
  readonly outcome: 'proceeds' | 'waits' | 'destroys';
  /** The CRDs and XRDs that go with it or, under the policy Orphan, are left with nobody. */
  readonly definitions: readonly KubeObject[];
  /** Those of them that hold objects. */
  readonly nonEmpty: ObjectCounts;
  readonly paused?: Problem;
}

export function decideRemoval(
  key: string,
  policy: DeletionPolicy,
  state: ClusterState,
  { counts }: Partial<RemovalFacts>,
): RemovalVerdict | Needs<RemovalFacts> {
  const paused = state.isCrossplanes(key) ? undefined : pauseOf(state.packageOf(key), ...state.revisionsOf(key));
  if (paused) {
    return {
      outcome: 'waits',
      definitions: [],
      nonEmpty: new Map(),
      paused: { ...paused, message: `its deletion waits, as ${paused.message}` },
    };
  }
  const definitions = objectsGoingWith(key, state).filter(isCrdOrXrd);
  if (!counts) return { needs: 'counts', crds: namesOf(definitions) };
  const full = nonEmpty(namesOf(definitions), counts);
  const outcome =
    full.size === 0 ? 'proceeds' : ({ Protect: 'waits', Orphan: 'proceeds', Delete: 'destroys' } as const)[policy];
  return { outcome, definitions, nonEmpty: full };
}

/** Under Crossplane, the garbage collector takes even what a package was merely staged over. */
export function objectsGoingWith(key: string, state: ClusterState): KubeObject[] {
  const isCollected = state.isCrossplanes(key);
  return state
    .ownedObjects(key)
    .filter((live) => state.isLastOwner(key, live) && (isCollected || state.hasControlled(key, live)));
}

/** The CRDs that would go with a package, and are not going already. */
export function crdsGoingWith(key: string, state: ClusterState): KubeObject[] {
  return objectsGoingWith(key, state).filter((live) => live.kind === CRD && !isDeleting(live));
}

/** Takes the package off an object that outlives it. One that was never a package's is left with no trace of xfam. */
export function disown(live: KubeObject, key: string, state: ClusterState): Edit | undefined {
  if (isDeleting(live)) return undefined;
  const owners = withoutPackage(live, key, state);
  const isForeign =
    annotationOf(live, APPLIED) === undefined && !state.hasControlled(key, live) && owners.every(isAnchor);
  const labels = labelOf(live, OWNER_LABEL) === nameInKey(key) ? { [OWNER_LABEL]: undefined } : {};
  return editOf(live, { metadata: { ownerReferences: isForeign ? [] : owners, labels } });
}

export function waitingMessage(pkg: Package | undefined, counts: ObjectCounts): string {
  const kinds = listOf(describeCounts(counts), 10);
  if (deletionPolicyOf(pkg) === 'Delete')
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
