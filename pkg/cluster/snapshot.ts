// A cluster's package state, read once: what the commands decide from.
import { ACTIVATION_POLICIES, MRDS, type ActivationPolicy } from '../../apis/activation-policy.ts';
import { ALIASES, type PackageAlias } from '../../apis/alias.ts';
import { CRDS } from '../../apis/builtin.ts';
import { FAMILIES, type ProviderFamily } from '../../apis/family.ts';
import { IMAGE_CONFIGS, type ImageConfig } from '../../apis/image-config.ts';
import type { KubeObject } from '../../apis/kubernetes.ts';
import { LOCK_NAME, LOCKS, type Lock } from '../../apis/lock.ts';
import { CONFIGURATIONS, PROVIDERS, type Package } from '../../apis/package.ts';
import { CONFIGURATION_REVISIONS, PROVIDER_REVISIONS, type Revision } from '../../apis/revision.ts';
import { RUNTIME_CONFIGS, type DeploymentRuntimeConfig } from '../../apis/runtime-config.ts';
import type { Kube } from '../kube/api.ts';
import { hasStatus } from '../kube/errors.ts';

export interface Snapshot {
  readonly packages: readonly Package[];
  readonly revisions: readonly Revision[];
  /** Metadata of every CRD of the cluster, whoever installed it. */
  readonly crds: readonly KubeObject[];
  /** Metadata of Crossplane's MRDs. Revisions own these, where Crossplane converts CRDs to them. */
  readonly mrds: readonly KubeObject[];
  readonly lock: Lock | undefined;
  readonly imageConfigs: readonly ImageConfig[];
  readonly runtimeConfigs: readonly DeploymentRuntimeConfig[];
  readonly activationPolicies: readonly ActivationPolicy[];
  readonly aliases: readonly PackageAlias[];
  readonly families: readonly ProviderFamily[];
}

/** A kind that the cluster does not serve has no objects. */
export async function listIfServed<T>(objects: { list(): Promise<T[]> }): Promise<T[]> {
  try {
    return await objects.list();
  } catch (error) {
    if (hasStatus(error, 404)) return [];
    throw error;
  }
}

export async function readSnapshot(kube: Kube): Promise<Snapshot> {
  const [providers, configurations, providerRevisions, configurationRevisions, crds, mrds, lock, ...settings] =
    await Promise.all([
      listIfServed(kube.objects(PROVIDERS)),
      listIfServed(kube.objects(CONFIGURATIONS)),
      listIfServed(kube.objects(PROVIDER_REVISIONS)),
      listIfServed(kube.objects(CONFIGURATION_REVISIONS)),
      kube.metadata(CRDS).list(),
      listIfServed(kube.metadata(MRDS)),
      kube.objects(LOCKS).get(LOCK_NAME),
      listIfServed(kube.objects(IMAGE_CONFIGS)),
      listIfServed(kube.objects(RUNTIME_CONFIGS)),
      listIfServed(kube.objects(ACTIVATION_POLICIES)),
      listIfServed(kube.objects(ALIASES)),
      listIfServed(kube.objects(FAMILIES)),
    ]);
  const [imageConfigs, runtimeConfigs, activationPolicies, aliases, families] = settings;
  return {
    packages: [...providers, ...configurations],
    revisions: [...providerRevisions, ...configurationRevisions],
    crds,
    mrds,
    lock,
    imageConfigs,
    runtimeConfigs,
    activationPolicies,
    aliases,
    families,
  };
}
