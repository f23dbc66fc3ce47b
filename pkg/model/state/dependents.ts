// Which revisions need a package.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { keyOf, type Package } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { groupBy } from '../../util/collections.ts';
import type { ClusterState } from './cluster-state.ts';

export interface DependentRevision {
  readonly revision: Revision;
  readonly constraint: string;
}

/** Gives the function that finds them. An Inactive revision needs nothing. */
export function dependentsIn(state: ClusterState): (pkg: Package) => DependentRevision[] {
  const { of: identityOf } = state.identities;
  const needs = state.revisions
    .filter(resolvesDependencies)
    .flatMap((revision) => state.dependenciesOf(revision).map((dependency) => ({ ...dependency, revision })));
  const byIdentity = groupBy(needs, (need) => identityOf(need.package));
  return (pkg) =>
    byIdentity.get(identityOf(pkg.spec.package))?.filter(({ revision }) => packageKeyOf(revision) !== keyOf(pkg)) ?? [];
}

/** Whether it belongs in the Lock. */
export function resolvesDependencies(revision: Revision): boolean {
  return revision.spec.desiredState !== 'Inactive' && !isDeleting(revision) && !revision.spec.skipDependencyResolution;
}
