// One role per family and publisher, bound to all of its members. The rules grow with the family, not with its square.
import { splitCrdName } from '../../../apis/crd.ts';
import { STATE_PREFIX } from '../../../apis/metadata.ts';
import { groupBy } from '../../util/collections.ts';
import { hashOf } from '../../util/hash.ts';
import type { Publishers } from './membership.ts';
import type { Grantee } from './revision.ts';
import { clusterRole, clusterRoleBinding, controllerRules, READ, rulesOver, type RoleSet, type Rule } from './rules.ts';

export type FamilyAccess = 'write' | 'read';

export const FAMILY_ROLE_PREFIX = 'xfam:family:';

/** On a family's role and binding: the family's name. They have no owner, so this is how they are found. */
export const FAMILY_ROLE_LABEL = 'xfam.dev/family-role';

/** On a member's role. Crossplane's RBAC manager takes it off when it puts the family's kinds back into that role. */
export const FAMILY_ROLE_NEEDED = `${STATE_PREFIX}needs-family-role`;

/** A provider writes one of these for each resource that uses a ProviderConfig. */
const USAGES = ['providerconfigusages', 'clusterproviderconfigusages'];

export interface FamilyPolicy {
  readonly publishers: Publishers;
  readonly access: FamilyAccess;
  readonly namespace: string;
}

/** The roles and bindings of `members`, which all bear the label `family`. */
export function familyRoles(family: string, members: readonly Grantee[], policy: FamilyPolicy): RoleSet {
  const circles = groupBy(members, ({ revision }) => policy.publishers.publisherOf(revision.spec.image));
  const grants = [...circles].flatMap(([publisher, circle]) => {
    const rules = siblingRules(
      circle.flatMap(({ kinds }) => kinds),
      policy.access,
    );
    const metadata = {
      name: `${FAMILY_ROLE_PREFIX}${family}:${hashOf(publisher).slice(0, 16)}`,
      labels: { [FAMILY_ROLE_LABEL]: family },
      annotations: { 'xfam.dev/publisher': publisher },
    };
    const binding = clusterRoleBinding(
      metadata,
      circle.flatMap(({ accounts }) => accounts),
      policy.namespace,
    );
    return rules.length === 0 ? [] : [{ role: clusterRole(metadata, rules), binding }];
  });
  return { roles: grants.map(({ role }) => role), bindings: grants.map(({ binding }) => binding) };
}

/** Marks a member's roles, so that after a handback the family's role stays until Crossplane has rewritten them. */
export function needingFamilyRole({ roles, bindings }: RoleSet): RoleSet {
  const marked = roles.map((role) => ({
    ...role,
    metadata: { ...role.metadata, labels: { ...role.metadata.labels, [FAMILY_ROLE_NEEDED]: 'true' } },
  }));
  return { roles: marked, bindings };
}

function siblingRules(kinds: readonly string[], access: FamilyAccess): Rule[] {
  if (access === 'write') return controllerRules(kinds);
  const usages = [...new Set(kinds)]
    .sort()
    .map(splitCrdName)
    .filter(({ plural }) => USAGES.includes(plural));
  return [
    ...rulesOver(kinds, READ),
    ...usages.map(({ group, plural }) => ({
      apiGroups: [group],
      resources: [plural],
      verbs: ['update', 'patch', 'create'],
    })),
  ];
}
