// Computes every provider role and binding of a cluster at once, for the commands.
import { hasRoles } from '../../../apis/package-kinds.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { familyRoles, type FamilyPolicy } from './family.ts';
import { familyOf } from './membership.ts';
import { resolveGrantee, revisionRoles, type Grantee } from './revision.ts';
import type { RoleSet } from './rules.ts';

/** Every provider revision in the cluster, with the CRDs and ServiceAccounts that its roles cover. */
export function granteesIn(state: ClusterState): Grantee[] {
  return state.revisions.filter(hasRoles).map((revision) => resolveGrantee(revision, state));
}

/**
 * The roles and bindings of all families, and then of all revisions. Applied in this order, no member's role shrinks
 * before its family's role exists.
 */
export function allProviderRoles(grantees: readonly Grantee[], policy: FamilyPolicy): RoleSet[] {
  const families = [...groupBy(grantees, ({ revision }) => familyOf(revision))];
  return [
    ...families.flatMap(([family, members]) => (family === undefined ? [] : familyRoles(family, members, policy))),
    ...grantees.map((grantee) => revisionRoles(grantee, policy.namespace)),
  ];
}
