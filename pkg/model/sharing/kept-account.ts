// xfam keeps a ServiceAccount's name through upgrades, and Crossplane would rename the account after its revision. So a
// hand-back waits while something refers to the account by a name that no runtime config fixes.
import { CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS, SERVICE_ACCOUNTS } from '../../../apis/builtin.ts';
import { apiVersionOf } from '../../../apis/kubernetes.ts';
import { annotationOf, KEPT_ACCOUNT } from '../../../apis/metadata.ts';
import { keyOf, type Package } from '../../../apis/package.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { toYaml } from '../../util/yaml/emit.ts';
import { FAMILY_ROLE_PREFIX } from '../rbac/family.ts';
import { REVISION_ROLE_PREFIX } from '../rbac/revision.ts';
import { describeCloudTrust } from '../runtime/account.ts';
import { accountName, managesAccount, findRuntimeSettings } from '../runtime/settings.ts';
import type { ClusterState } from '../state/cluster-state.ts';

/**
 * A message, with the runtime config to apply, if Crossplane would cut the package's pod off from a cloud identity or
 * from a binding that a user made. Bindings count only if `state` holds them.
 */
export function keptAccountObstacle(state: ClusterState, pkg: Package): string | undefined {
  const revision = state.committedRevision(keyOf(pkg));
  const settings = annotationOf(revision, KEPT_ACCOUNT) && findRuntimeSettings(revision, state);
  if (!settings || !managesAccount(settings)) return undefined;
  const { metadata, spec } = settings.config;
  if (spec?.serviceAccountTemplate?.metadata?.name || settings.template.template?.spec?.serviceAccountName)
    return undefined;
  const name = accountName(settings);
  const referrer = describeCloudTrust(settings, state) ?? findUsersBinding(state, name);
  if (referrer === undefined) return undefined;

  const config = {
    apiVersion: apiVersionOf(RUNTIME_CONFIGS),
    kind: RUNTIME_CONFIGS.kind,
    metadata: { name: pkg.metadata.name },
    spec: { serviceAccountTemplate: { metadata: { ...spec?.serviceAccountTemplate?.metadata, name } } },
  };
  // The other templates are not printed, as their variables and arguments may hold secrets.
  const others = (['deploymentTemplate', 'serviceTemplate'] as const).filter((field) => spec?.[field]);
  const copy =
    others.length > 0 ? `, with the ${others.join(' and ')} of DeploymentRuntimeConfig ${metadata.name} added` : '';
  return (
    `Crossplane would rename ServiceAccount ${name} of Provider ${pkg.metadata.name}, which ${referrer} names. ` +
    `Apply this runtime config${copy}, and name it in the Provider's spec.runtimeConfigRef:\n${toYaml(config)}`
  );
}

/** A binding of the account that no RBAC manager wrote, such as `ClusterRoleBinding admin`. */
function findUsersBinding(state: ClusterState, account: string): string | undefined {
  const accountNamespace = state.get(SERVICE_ACCOUNTS, account)?.metadata.namespace;
  const binding = state
    .list(CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS)
    .filter(
      ({ metadata }) => ![REVISION_ROLE_PREFIX, FAMILY_ROLE_PREFIX].some((prefix) => metadata.name.startsWith(prefix)),
    )
    .find(({ metadata, subjects }) =>
      subjects?.some(({ kind, name, namespace = metadata.namespace }) =>
        kind === SERVICE_ACCOUNTS.kind
          ? name === account && namespace === accountNamespace
          : name === `system:serviceaccount:${accountNamespace}:${account}`,
      ),
    );
  return binding && `${binding.kind} ${binding.metadata.name}`;
}
