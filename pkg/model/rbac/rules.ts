// The pieces that every role is made of.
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

/** One rule per group over the CRDs named and their status, sorted, so that equal sets give equal rules. */
export function rulesOver(crds: Iterable<string>, verbs: readonly string[]): Rule[] {
  const groups = groupBy([...new Set(crds)].sort().map(splitCrdName), ({ group }) => group);
  return [...groups]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([group, kinds]) => ({
      apiGroups: [group],
      resources: kinds.flatMap(({ plural }) => [plural, `${plural}/status`]),
      verbs: [...verbs],
    }));
}

/** What a controller needs of its kinds. Updating finalizers lets it make objects that block their owner's deletion. */
export function controllerRules(crds: Iterable<string>): Rule[] {
  const rules = rulesOver(crds, MANAGE);
  const apiGroups = rules.flatMap((rule) => rule.apiGroups ?? []);
  return rules.length === 0 ? [] : [...rules, { apiGroups, resources: ['*/finalizers'], verbs: ['update'] }];
}

export function aggregatedTo(...roles: readonly string[]): StringMap {
  return Object.fromEntries(roles.map((role) => [`rbac.crossplane.io/aggregate-to-${role}`, 'true']));
}

export function clusterRole(metadata: ObjectMeta, rules: Rule[]): ClusterRole {
  return { apiVersion: `${RBAC_GROUP}/v1`, kind: 'ClusterRole', metadata, rules };
}

/** Binds the role of the same name. */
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
