// Builds RBAC rules, ClusterRoles and ClusterRoleBindings, and lists the API groups that no provider is granted.
import type * as k8s from '@kubernetes/client-node';
import type { ClusterRole, ClusterRoleBinding } from '../../../apis/builtin.ts';
import { splitCrdName } from '../../../apis/crd.ts';
import type { ObjectMeta, StringMap } from '../../../apis/kubernetes.ts';
import { groupBy } from '../../util/collections.ts';

export type Rule = k8s.V1PolicyRule;

export const ALL = ['*'];
export const READ = ['get', 'list', 'watch'];
const MANAGE = [...READ, 'update', 'patch', 'create'];

const RBAC_GROUP = 'rbac.authorization.k8s.io';

/**
 * One rule per API group, granting `verbs` on the named CRDs and their status. Sorted, so that the result is stable.
 */
export function rulesForCrds(crds: Iterable<string>, verbs: readonly string[]): Rule[] {
  const groups = groupBy([...new Set(crds)].sort().map(splitCrdName), ({ group }) => group);
  return [...groups]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([group, kinds]) => ({
      apiGroups: [group],
      resources: kinds.flatMap(({ plural }) => [plural, `${plural}/status`]),
      verbs: [...verbs],
    }));
}

/** The rules that a controller needs on its CRDs. It updates finalizers in order to set blockOwnerDeletion. */
export function controllerRules(crds: Iterable<string>): Rule[] {
  const rules = rulesForCrds(crds, MANAGE);
  const apiGroups = rules.flatMap((rule) => rule.apiGroups ?? []);
  return rules.length === 0 ? [] : [...rules, { apiGroups, resources: ['*/finalizers'], verbs: ['update'] }];
}

/** The labels that aggregate a ClusterRole into Crossplane's named roles, such as `view`. */
export function aggregationLabels(...roles: readonly string[]): StringMap {
  return Object.fromEntries(roles.map((role) => [`rbac.crossplane.io/aggregate-to-${role}`, 'true']));
}

export function clusterRole(metadata: ObjectMeta, rules: Rule[]): ClusterRole {
  return { apiVersion: `${RBAC_GROUP}/v1`, kind: 'ClusterRole', metadata, rules };
}

/** Binds the ClusterRole of the same name to the ServiceAccounts. */
export function clusterRoleBinding(
  metadata: ObjectMeta,
  accounts: Iterable<string>,
  namespace: string,
): ClusterRoleBinding {
  const subjects = [...new Set(accounts)].sort().map((name) => ({ kind: 'ServiceAccount', name, namespace }));
  return {
    apiVersion: `${RBAC_GROUP}/v1`,
    kind: 'ClusterRoleBinding',
    metadata,
    roleRef: { apiGroup: RBAC_GROUP, kind: 'ClusterRole', name: metadata.name },
    subjects: subjects.length > 0 ? subjects : undefined,
  };
}

export interface RoleSet {
  readonly roles: readonly ClusterRole[];
  readonly bindings: readonly ClusterRoleBinding[];
}

const KUBERNETES_DOMAINS = ['k8s.io', 'kubernetes.io'];

/** Crossplane's own groups. They are listed singly, as providers also use crossplane.io, such as nop.crossplane.io. */
const MANAGER_GROUPS: ReadonlySet<string> = new Set([
  'crossplane.io',
  'apiextensions.crossplane.io',
  'meta.pkg.crossplane.io',
  'ops.crossplane.io',
  'pkg.crossplane.io',
  'protection.crossplane.io',
  'secrets.crossplane.io',
]);

/** Why a package may not claim `group`, as a clause such as "the API group apps belongs to Kubernetes". */
export function reservedGroupProblem(group: string): string | undefined {
  const owner = reservedGroupOwner(group.toLowerCase());
  return owner && `the API group ${group === '' ? '""' : group} belongs to ${owner}`;
}

function reservedGroupOwner(group: string): string | undefined {
  if (MANAGER_GROUPS.has(group)) return 'Crossplane';
  if (group === 'xfam.dev') return 'xfam';
  const builtIn = !group.includes('.') || KUBERNETES_DOMAINS.some((domain) => `.${group}`.endsWith(`.${domain}`));
  return builtIn ? 'Kubernetes' : undefined;
}
