// Whether a package is in use through the packages that depend on it.
import { isDeleting, type KubeObject } from '../../../apis/kubernetes.ts';
import { isPackage } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { dependencyGraph, packageOrigin } from '../state/dependents.ts';
import { findDeletionScope } from './scope.ts';

/**
 * The CRDs of the packages that depend on `object`, directly or indirectly, if it is a declared package of Crossplane's
 * with no second copy. Crossplane replaces a deleted dependency at once, at the highest version and under a name of its
 * own. A revert then lists the package twice in the Lock, which makes every package unhealthy.
 */
export function crdsOfDependentPackages(object: KubeObject, state: ClusterState): string[] {
  if (!isPackage(object) || state.managerOf(keyOf(object)) !== 'crossplane') return [];
  const { dependentsOf } = dependencyGraph(state);
  const { of: identityOf } = state.identities;
  const others = state.packages.filter((other) => keyOf(other) !== keyOf(object) && !isDeleting(other));
  const hasCopy = others.some(({ spec }) => identityOf(spec.package) === identityOf(object.spec.package));
  if (hasCopy || packageOrigin(object, state, dependentsOf) !== 'declared') return [];

  const unvisited = new Map(others.map((other) => [keyOf(other), other]));
  const reached = [object];
  for (const pkg of reached) {
    for (const { dependentKey } of dependentsOf(pkg)) {
      const dependent = unvisited.get(dependentKey);
      if (dependent) reached.push(dependent);
      unvisited.delete(dependentKey);
    }
  }
  return reached.slice(1).flatMap((dependent) => findDeletionScope(dependent, state).crds);
}
