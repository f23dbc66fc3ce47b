// The roles of one ProviderRevision. They cover its own kinds; its family's are in the family's role.
import { splitCrdName } from '../../../apis/crd.ts';
import { referenceTo } from '../../../apis/kubernetes.ts';
import { FAMILY_LABEL, labelOf } from '../../../apis/metadata.ts';
import { hasCapability } from '../../../apis/package-meta.ts';
import { recordedMetaOf, type ProviderRevision } from '../../../apis/revision.ts';
import { hasNothingToRun } from '../runtime/settings.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { accountsOf, type IsBound } from './accounts.ts';
import { reservedGroupProblem } from './groups.ts';
import {
  aggregatedTo,
  ALL,
  clusterRole,
  clusterRoleBinding,
  controllerRules,
  READ,
  rulesOver,
  type RoleSet,
  type Rule,
} from './rules.ts';

export const REVISION_ROLE_PREFIX = 'crossplane:provider:';

const PLUMBING: Rule = {
  apiGroups: ['', 'coordination.k8s.io'],
  resources: ['secrets', 'configmaps', 'events', 'leases'],
  verbs: ALL,
};

/** Where controller-runtime's newer recorder writes. */
const EVENTS: Rule = { apiGroups: ['events.k8s.io'], resources: ['events'], verbs: ALL };

/** A safe-start provider watches CRDs, to start each controller when its kind appears. */
const DEFINITIONS: Rule = {
  apiGroups: ['apiextensions.k8s.io'],
  resources: ['customresourcedefinitions'],
  verbs: READ,
};

/** A revision, with what it may be granted and to whom. */
export interface Grantee {
  readonly revision: ProviderRevision;
  /** CRD names. */
  readonly kinds: readonly string[];
  readonly accounts: readonly string[];
}

/** Its kinds are the live CRDs that it owns, outside the reserved groups. Its status has no say. */
export function granteeOf(revision: ProviderRevision, state: ClusterState, isBound?: IsBound): Grantee {
  const kinds = state.crdNamesOf(revision).filter((name) => !reservedGroupProblem(splitCrdName(name).group));
  return { revision, kinds, accounts: accountsOf(revision, state, isBound) };
}

export function revisionRoleNames(revision: string) {
  const named = (suffix: string) => `${REVISION_ROLE_PREFIX}${revision}:${suffix}`;
  return { edit: named('aggregate-to-edit'), view: named('aggregate-to-view'), system: named('system') };
}

export function revisionRoles({ revision, kinds, accounts }: Grantee, namespace: string): RoleSet {
  const names = revisionRoleNames(revision.metadata.name);
  const ownerReferences = [referenceTo(revision, true)];
  const role = (name: string, labels: Record<string, string>, rules: Rule[]) =>
    clusterRole({ name, labels, ownerReferences }, rules);

  const forPeople = [
    role(names.edit, aggregatedTo('crossplane', 'admin', 'edit'), rulesOver(kinds, ALL)),
    role(names.view, aggregatedTo('view'), rulesOver(kinds, READ)),
  ].filter(() => kinds.length > 0);
  if (hasNothingToRun(revision) || (kinds.length === 0 && !labelOf(revision, FAMILY_LABEL))) {
    return { roles: forPeople, bindings: [] };
  }

  // Only a revision that Crossplane manages has its capabilities nowhere but in its status.
  const capabilities = recordedMetaOf(revision)?.capabilities ?? revision.status?.capabilities;
  const rules = [
    ...controllerRules(kinds),
    PLUMBING,
    EVENTS,
    ...(hasCapability(capabilities, 'safe-start') ? [DEFINITIONS] : []),
  ];
  return {
    roles: [role(names.system, { 'rbac.crossplane.io/system': revision.metadata.name }, rules), ...forPeople],
    bindings: [clusterRoleBinding({ name: names.system, ownerReferences }, accounts, namespace)],
  };
}
