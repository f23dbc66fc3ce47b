// The ClusterRoles of one ProviderRevision, and the ServiceAccounts that are bound to them. They cover the revision's
// own CRDs; the family's role covers the other members' CRDs.
import { splitCrdName } from '../../../apis/crd.ts';
import { referenceTo } from '../../../apis/kubernetes.ts';
import { FAMILY_LABEL, labelOf } from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { hasCapability } from '../../../apis/package-meta.ts';
import { type ProviderRevision, type Revision, readRecordedMeta } from '../../../apis/revision.ts';
import { accountName, hasNothingToRun, findRuntimeSettings } from '../runtime/settings.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import {
  reservedGroupProblem,
  aggregationLabels,
  ALL,
  clusterRole,
  clusterRoleBinding,
  controllerRules,
  READ,
  rulesForCrds,
  type RoleSet,
  type Rule,
} from './rules.ts';

export const REVISION_ROLE_PREFIX = 'crossplane:provider:';

/**
 * Label on a role that aggregates into the ClusterRole of xfam's manager. The manager patches objects in a storage
 * migration, and creates one as a dry run to prove that a closed CRD refuses it.
 */
export const MANAGER_ROLE_LABEL = 'xfam.dev/aggregate-to-manager';

const CORE_RULE: Rule = {
  apiGroups: ['', 'coordination.k8s.io'],
  resources: ['secrets', 'configmaps', 'events', 'leases'],
  verbs: ALL,
};

/** controller-runtime's newer event recorder writes to this group. */
const EVENTS_RULE: Rule = { apiGroups: ['events.k8s.io'], resources: ['events'], verbs: ALL };

/** A safe-start provider watches CRDs, to start each controller when its kind appears. */
const READ_CRDS_RULE: Rule = {
  apiGroups: ['apiextensions.k8s.io'],
  resources: ['customresourcedefinitions'],
  verbs: READ,
};

/** A revision, with the CRDs that its roles cover and the ServiceAccounts that are bound to them. */
export interface Grantee {
  readonly revision: ProviderRevision;
  /** CRD names. */
  readonly kinds: readonly string[];
  readonly accounts: readonly string[];
}

/**
 * Finds a revision's CRDs and accounts. The CRDs are the live ones that it owns, outside the reserved groups.
 * `status.objectRefs` is ignored, since whoever can write a status must not gain permissions by it.
 */
export function resolveGrantee(revision: ProviderRevision, state: ClusterState, isBound?: IsBound): Grantee {
  const kinds = state.crdNamesOf(revision).filter((name) => !reservedGroupProblem(splitCrdName(name).group));
  return { revision, kinds, accounts: accountsToBind(revision, state, isBound) };
}

export function revisionRoleNames(revision: string) {
  const named = (suffix: string) => `${REVISION_ROLE_PREFIX}${revision}:${suffix}`;
  return {
    edit: named('aggregate-to-edit'),
    view: named('aggregate-to-view'),
    manager: named('aggregate-to-xfam'),
    system: named('system'),
  };
}

/** A revision's system role with its binding, and the roles that aggregate into users' roles and the manager's. */
export function revisionRoles({ revision, kinds, accounts }: Grantee, namespace: string): RoleSet {
  const names = revisionRoleNames(revision.metadata.name);
  const ownerReferences = [referenceTo(revision, true)];
  const role = (name: string, labels: Record<string, string>, rules: Rule[]) =>
    clusterRole({ name, labels, ownerReferences }, rules);

  const aggregatedRoles = [
    role(names.edit, aggregationLabels('crossplane', 'admin', 'edit'), rulesForCrds(kinds, ALL)),
    role(names.view, aggregationLabels('view'), rulesForCrds(kinds, READ)),
    role(names.manager, { [MANAGER_ROLE_LABEL]: 'true' }, rulesForCrds(kinds, ['create', 'patch'])),
  ].filter(() => kinds.length > 0);
  if (hasNothingToRun(revision) || (kinds.length === 0 && !labelOf(revision, FAMILY_LABEL))) {
    return { roles: aggregatedRoles, bindings: [] };
  }

  // A revision that Crossplane manages records its capabilities only in its status.
  const capabilities = readRecordedMeta(revision)?.capabilities ?? revision.status?.capabilities;
  const rules = [
    ...controllerRules(kinds),
    CORE_RULE,
    EVENTS_RULE,
    ...(hasCapability(capabilities, 'safe-start') ? [READ_CRDS_RULE] : []),
  ];
  return {
    roles: [role(names.system, { 'rbac.crossplane.io/system': revision.metadata.name }, rules), ...aggregatedRoles],
    bindings: [clusterRoleBinding({ name: names.system, ownerReferences }, accounts, namespace)],
  };
}

/** Whether the ClusterRoleBinding of a revision's system role has any subject at present. */
export type IsBound = (revision: Revision) => boolean;

/**
 * The ServiceAccounts to bind to a revision's roles. The committed revision's account is bound before it has a
 * Deployment. A replaced revision stays bound while its pods run and, if both use one account, until the committed
 * revision is bound.
 */
export function accountsToBind(
  revision: ProviderRevision,
  state: ClusterState,
  isBound: IsBound = () => false,
): string[] {
  const configuredAccount = (candidate: Revision) => {
    const settings = findRuntimeSettings(candidate, state);
    return settings && accountName(settings);
  };
  const account = configuredAccount(revision);
  const committed = state.committedRevision(packageKeyOf(revision));
  const awaitsSuccessorBinding =
    committed && configuredAccount(committed) === account && isBound(revision) && !isBound(committed);
  const needed =
    committed?.metadata.uid === revision.metadata.uid || state.podsOf(revision).length > 0 || awaitsSuccessorBinding;
  const running = state.deploymentsOf(revision).map(({ spec }) => spec?.template.spec?.serviceAccountName);
  return [...new Set([needed ? account : undefined, ...running].flatMap((name) => name || []))].sort();
}
