// Computes the ServiceAccount that a provider's pods run as. Several providers may share one.
import { SERVICE_ACCOUNTS, type ServiceAccount } from '../../../apis/builtin.ts';
import {
  controllerOf,
  isOwnedBy,
  ownersOf,
  referenceTo,
  type OwnerReference,
  type StringMap,
} from '../../../apis/kubernetes.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { PROVIDER_REVISIONS, type ProviderRevision } from '../../../apis/revision.ts';
import { RUNTIME_CONFIGS, type DeploymentRuntimeConfig } from '../../../apis/runtime-config.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { mergeMetadata } from './metadata.ts';
import { accountName, managesAccount, type RuntimeSettings, findRuntimeSettings } from './settings.ts';

/** For each ServiceAccount annotation, the cloud-side object that trusts the account by name. */
const CLOUD_TRUST_BY_ANNOTATION: Readonly<Record<string, string>> = {
  'eks.amazonaws.com/role-arn': 'the trust policy of the AWS role',
  'iam.gke.io/gcp-service-account': 'the Workload Identity binding of the Google account',
  'azure.workload.identity/client-id': 'the federated credential of the Azure identity',
};
/** A pod with this label uses an Azure identity, even if only a ProviderConfig names that identity. */
const AZURE_LABEL = 'azure.workload.identity/use';

export interface AccountInputs {
  readonly settings: RuntimeSettings;
  /**
   * Every DeploymentRuntimeConfig in use whose serviceAccountTemplate names this account, the revision's own included.
   */
  readonly configs: readonly DeploymentRuntimeConfig[];
  /** The manager's own ServiceAccount, whose imagePullSecrets every provider's account gets. */
  readonly managerAccount: ServiceAccount | undefined;
}

/** Collects from the cluster what `nextAccount` needs. `managerAccount` is the name of the manager's ServiceAccount. */
export function accountInputs(settings: RuntimeSettings, state: ClusterState, managerAccount: string): AccountInputs {
  const others = state.list(RUNTIME_CONFIGS).filter(({ metadata, spec }) => {
    const isSameAccount = spec?.serviceAccountTemplate?.metadata?.name === accountName(settings);
    return isSameAccount && metadata.name !== settings.config.metadata.name;
  });
  const inUse = (others.length > 0 ? state.list(PROVIDER_REVISIONS) : []).flatMap((revision) => {
    const otherSettings =
      state.committedRevision(packageKeyOf(revision)) === revision && findRuntimeSettings(revision, state);
    return otherSettings && managesAccount(otherSettings) ? otherSettings.config.metadata.name : [];
  });
  const configs = [settings.config, ...others.filter(({ metadata }) => inUse.includes(metadata.name))];
  return { settings, configs, managerAccount: state.get(SERVICE_ACCOUNTS, managerAccount) };
}

/**
 * The ServiceAccount to store in place of `live`, with the templates' labels and annotations, the pull secrets and the
 * revision as an owner. All providers that share the account compute the same result, so none undoes another's write.
 */
export function nextAccount(live: ServiceAccount | undefined, inputs: AccountInputs): ServiceAccount {
  const { settings, configs, managerAccount } = inputs;
  const present = live?.imagePullSecrets ?? [];
  const wanted = [...(settings.revision.spec.packagePullSecrets ?? []), ...(managerAccount?.imagePullSecrets ?? [])];
  const missing = new Set(wanted.map(({ name }) => name).filter((name) => !present.some((has) => has.name === name)));
  const pullSecrets = [...present, ...[...missing].map((name) => ({ name }))];
  return {
    apiVersion: 'v1',
    kind: 'ServiceAccount',
    ...live,
    metadata: {
      ...live?.metadata,
      name: accountName(settings),
      ...mergeMetadata(live, {
        labels: mergeAccountTemplates(configs, 'labels'),
        annotations: mergeAccountTemplates(configs, 'annotations'),
      }),
      ownerReferences: accountOwners(live, settings.revision),
    },
    imagePullSecrets: pullSecrets.length > 0 ? pullSecrets : undefined,
  };
}

/**
 * A warning if another DeploymentRuntimeConfig overrides a label or annotation that this revision's config sets on a
 * shared ServiceAccount.
 */
export function describeAccountConflict({ settings, configs }: AccountInputs): string | undefined {
  const lost = (['labels', 'annotations'] as const).flatMap((map) => {
    const winners = mergeAccountTemplates(configs, map);
    return Object.entries(mergeAccountTemplates([settings.config], map)).filter(
      ([key, value]) => winners[key] !== value,
    );
  });
  if (lost.length === 0) return undefined;
  const names = configs.map(({ metadata }) => metadata.name).sort();
  return (
    `DeploymentRuntimeConfigs ${names.join(', ')} disagree on ${lost.map(([key]) => key).join(', ')} of ` +
    `ServiceAccount ${accountName(settings)}. The first by name wins; give them separate accounts.`
  );
}

/**
 * Merges the labels or annotations of the configs' serviceAccountTemplates. On a conflict, the first config by name
 * wins.
 */
function mergeAccountTemplates(configs: readonly DeploymentRuntimeConfig[], map: 'labels' | 'annotations'): StringMap {
  const lastFirst = configs.toSorted((a, b) => (a.metadata.name < b.metadata.name ? 1 : -1));
  const entries = lastFirst.flatMap(({ spec }) => Object.entries(spec?.serviceAccountTemplate?.metadata?.[map] ?? {}));
  return Object.fromEntries(entries);
}

/**
 * The account's ownerReferences, with the revision added. An account that a user created gets no owner, so that it is
 * not garbage-collected with a provider.
 */
function accountOwners(live: ServiceAccount | undefined, revision: ProviderRevision): OwnerReference[] | undefined {
  if (!live) return [referenceTo(revision, true)];
  const isRevisionOwned =
    live.metadata.name === revision.metadata.name || ownersOf(live).some(({ kind }) => kind === revision.kind);
  if (!isRevisionOwned || isOwnedBy(live, revision)) return live.metadata.ownerReferences;
  return [...ownersOf(live), referenceTo(revision, controllerOf(live) === undefined)];
}

/** Names what trusts the pod's ServiceAccount by name on a cloud's side, as far as the cluster shows it. */
export function describeCloudTrust(settings: RuntimeSettings, state: ClusterState): string | undefined {
  const annotations = {
    ...state.get(SERVICE_ACCOUNTS, accountName(settings))?.metadata.annotations,
    ...(managesAccount(settings) && settings.config.spec?.serviceAccountTemplate?.metadata?.annotations),
  };
  const [annotated] = Object.entries(CLOUD_TRUST_BY_ANNOTATION).flatMap(([key, what]) =>
    annotations[key] ? `${what} ${annotations[key]}` : [],
  );
  const isAzure = settings.template.template?.metadata?.labels?.[AZURE_LABEL] === 'true';
  return annotated ?? (isAzure ? 'the federated credential of its Azure identity' : undefined);
}
