// One ClusterRole per family and publisher, bound to all members, so that the number of rules grows only linearly with
// the family.
import { splitCrdName } from '../../../apis/crd.ts';
import { STATE_PREFIX } from '../../../apis/metadata.ts';
import { hasRoles } from '../../../apis/package-kinds.ts';
import { groupBy } from '../../util/collections.ts';
import { hashOf } from '../../util/hash.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { duringPublisherChange, familyOf, type Publishers } from './membership.ts';
import { resolveGrantee, revisionRoles, type Grantee } from './revision.ts';
import {
  type RoleSet,
  clusterRole,
  clusterRoleBinding,
  controllerRules,
  READ,
  rulesForCrds,
  type Rule,
} from './rules.ts';

export type FamilyAccess = 'write' | 'read';

export const FAMILY_ROLE_PREFIX = 'xfam:family:';

/** Label on a family's role and binding: the family's name. They have no ownerReferences to find them by. */
export const FAMILY_ROLE_LABEL = 'xfam.dev/family-role';

/**
 * Label on a member's role that lacks the family's kinds. Crossplane's RBAC manager removes the label when it writes
 * those kinds back into the role.
 */
export const FAMILY_ROLE_NEEDED = `${STATE_PREFIX}needs-family-role`;

/** A provider creates an object of these kinds for each resource that uses a ProviderConfig. */
const USAGES = ['providerconfigusages', 'clusterproviderconfigusages'];

export interface FamilyPolicy {
  readonly publishers: Publishers;
  readonly access: FamilyAccess;
  readonly namespace: string;
}

/**
 * One ClusterRole and binding for each publisher among `members`, which all have the provider-family label `family`.
 */
export function familyRoles(family: string, members: readonly Grantee[], policy: FamilyPolicy): RoleSet {
  const publishers = duringPublisherChange(
    members.map(({ revision }) => revision),
    policy.publishers,
  );
  const byPublisher = groupBy(members, ({ revision }) => publishers.publisherOf(revision.spec.image));
  const grants = [...byPublisher].flatMap(([publisher, published]) => {
    const rules = familyRules(
      published.flatMap(({ kinds }) => kinds),
      policy.access,
    );
    const metadata = {
      name: `${FAMILY_ROLE_PREFIX}${family}:${hashOf(publisher).slice(0, 16)}`,
      labels: { [FAMILY_ROLE_LABEL]: family },
      annotations: { 'xfam.dev/publisher': publisher },
    };
    const binding = clusterRoleBinding(
      metadata,
      published.flatMap(({ accounts }) => accounts),
      policy.namespace,
    );
    return rules.length === 0 ? [] : [{ role: clusterRole(metadata, rules), binding }];
  });
  return { roles: grants.map(({ role }) => role), bindings: grants.map(({ binding }) => binding) };
}

/** Labels a member's roles, so that after a hand-back the family's role stays until Crossplane has rewritten them. */
export function labelAsNeedingFamilyRole({ roles, bindings }: RoleSet): RoleSet {
  const marked = roles.map((role) => ({
    ...role,
    metadata: { ...role.metadata, labels: { ...role.metadata.labels, [FAMILY_ROLE_NEEDED]: 'true' } },
  }));
  return { roles: marked, bindings };
}

/**
 * The rules that members get on each other's CRDs: a controller's, or read access plus writing ProviderConfigUsages.
 */
function familyRules(kinds: readonly string[], access: FamilyAccess): Rule[] {
  if (access === 'write') return controllerRules(kinds);
  const usages = [...new Set(kinds)]
    .sort()
    .map(splitCrdName)
    .filter(({ plural }) => USAGES.includes(plural));
  return [
    ...rulesForCrds(kinds, READ),
    ...usages.map(({ group, plural }) => ({
      apiGroups: [group],
      resources: [plural],
      verbs: ['update', 'patch', 'create'],
    })),
  ];
}

/** Every provider revision in the cluster, with the CRDs and ServiceAccounts that its roles cover. */
export function listGrantees(state: ClusterState): Grantee[] {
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
