// The ServiceAccount of a runtime, which several providers may share.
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
import { accountName, managesAccount, runtimeSettings, type RuntimeSettings } from './settings.ts';

export interface AccountInputs {
  readonly settings: RuntimeSettings;
  /** Every runtime config in use that has a template for this account, the revision's own included. */
  readonly configs: readonly DeploymentRuntimeConfig[];
  readonly managerAccount: ServiceAccount | undefined;
}

export function accountInputs(settings: RuntimeSettings, state: ClusterState, managerAccount: string): AccountInputs {
  const others = state.list(RUNTIME_CONFIGS).filter(({ metadata, spec }) => {
    const isSameAccount = spec?.serviceAccountTemplate?.metadata?.name === accountName(settings);
    return isSameAccount && metadata.name !== settings.config.metadata.name;
  });
  const inUse = (others.length > 0 ? state.list(PROVIDER_REVISIONS) : []).flatMap((revision) => {
    const theirs = state.committedRevision(packageKeyOf(revision)) === revision && runtimeSettings(revision, state);
    return typeof theirs === 'object' && managesAccount(theirs) ? theirs.config.metadata.name : [];
  });
  const configs = [settings.config, ...others.filter(({ metadata }) => inUse.includes(metadata.name))];
  return { settings, configs, managerAccount: state.get(SERVICE_ACCOUNTS, managerAccount) };
}

/** What to store in place of `live`. All who share the account come to the same result, so that none fights. */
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
      ...mergeMetadata(live, { labels: combined(configs, 'labels'), annotations: combined(configs, 'annotations') }),
      ownerReferences: accountOwners(live, settings.revision),
    },
    imagePullSecrets: pullSecrets.length > 0 ? pullSecrets : undefined,
  };
}

/** Says which of the revision's own template values lose to another config's. */
export function accountConflict({ settings, configs }: AccountInputs): string | undefined {
  const lost = (['labels', 'annotations'] as const).flatMap((map) => {
    const winners = combined(configs, map);
    return Object.entries(combined([settings.config], map)).filter(([key, value]) => winners[key] !== value);
  });
  if (lost.length === 0) return undefined;
  const names = configs.map(({ metadata }) => metadata.name).sort();
  return (
    `DeploymentRuntimeConfigs ${names.join(', ')} disagree on ${lost.map(([key]) => key).join(', ')} of ` +
    `ServiceAccount ${accountName(settings)}. The first by name wins; give them separate accounts.`
  );
}

/** Where configs disagree, the first by name wins. */
function combined(configs: readonly DeploymentRuntimeConfig[], map: 'labels' | 'annotations'): StringMap {
  const lastFirst = configs.toSorted((a, b) => (a.metadata.name < b.metadata.name ? 1 : -1));
  const entries = lastFirst.flatMap(({ spec }) => Object.entries(spec?.serviceAccountTemplate?.metadata?.[map] ?? {}));
  return Object.fromEntries(entries);
}

/** An account that the user made gets no owner: it must not be deleted along with a provider. */
function accountOwners(live: ServiceAccount | undefined, revision: ProviderRevision): OwnerReference[] | undefined {
  if (!live) return [referenceTo(revision, true)];
  const ours =
    live.metadata.name === revision.metadata.name || ownersOf(live).some(({ kind }) => kind === revision.kind);
  if (!ours || isOwnedBy(live, revision)) return live.metadata.ownerReferences;
  return [...ownersOf(live), referenceTo(revision, controllerOf(live) === undefined)];
}
