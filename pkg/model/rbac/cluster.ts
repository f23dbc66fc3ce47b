// Every provider role and binding that a cluster's state calls for, at once, for the commands.
import { hasRoles } from '../../../apis/package-kinds.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { familyRoles, type FamilyPolicy } from './family.ts';
import { familyOf } from './membership.ts';
import { granteeOf, revisionRoles, type Grantee } from './revision.ts';
import type { RoleSet } from './rules.ts';

export function granteesIn(state: ClusterState): Grantee[] {
  return state.revisions.filter(hasRoles).map((revision) => granteeOf(revision, state));
}

/** Families come first: applied in this order, no member's role shrinks before its family's is in place. */
export function rolesFor(grantees: readonly Grantee[], policy: FamilyPolicy): RoleSet[] {
  const families = [...groupBy(grantees, ({ revision }) => familyOf(revision))];
  return [
    ...families.flatMap(([family, members]) => (family === undefined ? [] : familyRoles(family, members, policy))),
    ...grantees.map((grantee) => revisionRoles(grantee, policy.namespace)),
  ];
}
