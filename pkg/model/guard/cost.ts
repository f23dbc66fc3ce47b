// What a deletion would cost, and whether the deletion guard refuses it. The guard and commands all ask here.
import { FAMILIES } from '../../../apis/family.ts';
import { COMPOSITIONS, XRDS } from '../../../apis/installed.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { ON_DELETE } from '../../../apis/metadata.ts';
import { isPackage } from '../../../apis/package-kinds.ts';
import { FUNCTIONS } from '../../../apis/package.ts';
import { describeCount, type ObjectCount } from '../../format/crd/counts.ts';
import { listOf } from '../../util/text.ts';
import { readDeletionPolicy } from '../lifecycle/removal.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { crdsOfDependentPackages } from './dependency.ts';
import { type DeletionScope, findDeletionScope } from './scope.ts';

/** The objects of one kind that depend on something that would be deleted. */
export interface DependentObjects {
  /** The name of the kind's CRD. */
  readonly crd: string;
  /**
   * - `stored`: they are deleted with that CRD.
   * - `composed`: they use a Composition or Function that is deleted.
   * - `dependent`: their package depends on the package that is deleted.
   */
  readonly relation: 'stored' | 'composed' | 'dependent';
  /** Never 0. A kind that could not be listed counts as having objects. */
  readonly count: ObjectCount;
  /** True if counting stopped at `count`. */
  readonly isPartial: boolean;
  /** A few of the objects, as `name` or `namespace/name`. */
  readonly examples: readonly string[];
}

export interface DeletionCost {
  /**
   * What happens if the API server accepts the deletion.
   * - `nothing`: no object depends on what is deleted, or the objects are orphaned on request.
   * - `waits`: xfam's finalizer keeps the object terminating for as long as the dependent objects exist.
   * - `breaks`: composites lose their Composition or Function, or a package that is in use loses its dependency.
   * - `destroys`: the dependent objects are deleted.
   */
  readonly effect: 'nothing' | 'waits' | 'breaks' | 'destroys';
  /** True if the deletion has an effect, and the annotation `xfam.dev/on-delete` does not consent to it. */
  readonly isRefused: boolean;
  readonly dependents: readonly DependentObjects[];
  /** True if `xfam.dev/on-delete=Orphan` would keep the dependent objects. */
  readonly canOrphan: boolean;
}

export interface DeletionFacts {
  /** The objects that depend on the scope. The decision asks for them if they are missing. */
  readonly dependents?: readonly DependentObjects[];
  /** True if the request has the propagation policy Orphan, as with `kubectl delete --cascade=orphan`. */
  readonly orphansOwnedObjects?: boolean;
}

/** What to list in order to learn the dependent objects. */
export interface DependentsRequest {
  readonly needs: 'dependents';
  readonly scope: DeletionScope;
  /** Names of the CRDs whose objects have the relation `dependent`. */
  readonly dependentCrds: readonly string[];
}

/** What follows the deletion of a package whose only dependent objects have the relation `dependent`. */
export const REINSTALLED_BY_CROSSPLANE =
  'Crossplane installs it again as a dependency, at the highest version and with default settings';

/** `object` is the live object. Any kind may be given: deleting a kind that is not guarded costs nothing. */
export function decideDeletionCost(
  object: KubeObject,
  state: ClusterState,
  { dependents, orphansOwnedObjects = false }: DeletionFacts,
): DeletionCost | DependentsRequest {
  const scope = findDeletionScope(object, state);
  const policy = readDeletionPolicy(object);
  const canOrphan = scope.waits;
  const isOrphaned = policy === 'Orphan' && (canOrphan || (orphansOwnedObjects && isPackage(object)));
  if (isOrphaned) return { effect: 'nothing', isRefused: false, dependents: [], canOrphan };
  if (!dependents) return { needs: 'dependents', scope, dependentCrds: crdsOfDependentPackages(object, state) };
  if (dependents.length === 0) return { effect: 'nothing', isRefused: false, dependents, canOrphan };

  const isRefused = policy !== 'Delete';
  if (!dependents.some(({ relation }) => relation === 'stored'))
    return { effect: 'breaks', isRefused, dependents, canOrphan };
  return { effect: scope.waits && isRefused ? 'waits' : 'destroys', isRefused, dependents, canOrphan };
}

/** Such as `buckets.example.org (2 objects: logs and team/media)`, for up to three kinds. */
export function describeDependents(dependents: readonly DependentObjects[]): string {
  const kinds = dependents.map(({ crd, count, isPartial, examples }) => {
    const amount = describeCount(count, isPartial && typeof count === 'number' ? count : Infinity);
    const separator = count === examples.length && !isPartial ? ': ' : ', such as ';
    return `${crd} (${amount}${examples.length > 0 ? separator + listOf(examples) : ''})`;
  });
  return listOf(kinds, 3);
}

/** The guard's answer to a refused deletion: what is in use, what to do after a mistake, and how to go on. */
export function describeRefusal(object: KubeObject, { effect, dependents, canOrphan }: DeletionCost): string {
  const { kind, metadata } = object;
  const isComposed = dependents.some(({ relation }) => relation === 'composed');
  const breakage = isComposed ? 'those composites stop being reconciled' : REINSTALLED_BY_CROSSPLANE;
  const consequence = effect === 'breaks' ? breakage : 'those objects are destroyed';
  const orphaning = canOrphan ? ` To keep them, set it to Orphan instead.` : '';
  return (
    `${kind} ${metadata.name} is in use by ${describeDependents(dependents)}, so it was not deleted. ` +
    `If this was a mistake, revert the change: nothing else is needed. To delete it anyway, first run ` +
    `"kubectl annotate ${kubectlName(kind)} ${metadata.name} ${ON_DELETE}=Delete"; then ${consequence}.${orphaning}`
  );
}

/** A name for the kind that kubectl cannot confuse with another project's Provider, Function or Configuration. */
function kubectlName(kind: string): string {
  if (kind === XRDS.kind) return 'xrd';
  if (kind === 'CustomResourceDefinition') return 'crd';
  const isUnambiguous = kind === COMPOSITIONS.kind || kind === FAMILIES.kind;
  return isUnambiguous ? kind.toLowerCase() : `${kind.toLowerCase()}.${FUNCTIONS.group}`;
}
