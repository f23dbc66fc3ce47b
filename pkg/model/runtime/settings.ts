// Resolves the runtime config and image that apply to a revision, and the names of its runtime's objects.
import type * as k8s from '@kubernetes/client-node';
import { z } from 'zod';
import { StringMap } from '../../../apis/kubernetes.ts';
import { annotationOf, INHERITED_RUNTIME, RUNTIME, COMMITTED_AT, KEPT_ACCOUNT } from '../../../apis/metadata.ts';
import { toDnsLabel } from '../../../apis/names.ts';
import { packageKeyOf, hasRuntime } from '../../../apis/package-kinds.ts';
import { packageNameOf, type ProviderRevision, type Revision } from '../../../apis/revision.ts';
import { RUNTIME_CONFIGS, type DeploymentRuntimeConfig } from '../../../apis/runtime-config.ts';
import { hasRegistry } from '../../client/oci/reference.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { resolvePodImages, type PodImages } from './images.ts';
import { RUNTIME_CONTAINER } from './pods.ts';

export interface RuntimeSettings {
  readonly revision: ProviderRevision;
  readonly config: DeploymentRuntimeConfig;
  /** The config's DeploymentSpec. */
  readonly template: Partial<k8s.V1DeploymentSpec>;
  readonly images: PodImages;
  /** The ServiceAccount's name, unless the config names one. */
  readonly defaultAccount: string;
  readonly pullSecret?: string;
}

const Named = z.array(z.looseObject({ name: z.string().nullish() })).nullish();
const Containers = z
  .array(
    z.looseObject({ name: z.string(), image: z.string().nullish(), env: Named, ports: Named, volumeMounts: Named }),
  )
  .nullish();

/** The parts of a DeploymentSpec that rendering reads. The API server validates the rest. */
const Template = z.looseObject({
  replicas: z.int().min(0).nullish(),
  selector: z.looseObject({}).nullish(),
  template: z
    .looseObject({
      metadata: z.looseObject({ labels: StringMap.nullish(), annotations: StringMap.nullish() }).nullish(),
      spec: z
        .looseObject({
          serviceAccountName: z.string().nullish(),
          volumes: Named,
          containers: Containers,
          initContainers: Containers,
        })
        .nullish(),
    })
    .nullish(),
});

/**
 * Resolves a revision's DeploymentRuntimeConfig, image and pull secret. Returns a message if the config is missing or
 * invalid, or the image names no registry.
 */
export function runtimeSettings(revision: ProviderRevision, state: ClusterState): RuntimeSettings | string {
  const { image, pullSecret, runtimeConfigRef } = settingsFor(revision.spec.image, state.imageConfigs);
  const isCrossplanes = state.managerOf(packageKeyOf(revision)) === 'crossplane';
  const unqualified = registryProblem(isCrossplanes ? state.withRegistry(image) : image);
  if (unqualified) return unqualified;
  const { name, kind } = runtimeConfigRef ?? revision.spec.runtimeConfigRef;
  const referrer = runtimeConfigRef ? "the ImageConfig's runtime.configRef" : 'spec.runtimeConfigRef';
  if (kind !== RUNTIME_CONFIGS.kind) return `${referrer} names a ${kind}. It must name a DeploymentRuntimeConfig.`;

  const inherited = inheritedRuntimeConfig(revision, state);
  const config = inherited ? withoutFixedNames(inherited) : state.runtimeConfig(name);
  if (!config) return `DeploymentRuntimeConfig ${name} does not exist. Create it, or change ${referrer}.`;
  const template: RuntimeSettings['template'] = config.spec?.deploymentTemplate?.spec ?? {};
  const flaw = Template.safeParse(template).error?.issues[0];
  if (flaw) {
    const field = ['spec.deploymentTemplate.spec', ...flaw.path].join('.');
    return `DeploymentRuntimeConfig ${config.metadata.name} is invalid at ${field}: ${flaw.message}.`;
  }

  const pod = template.template?.spec;
  const images = resolvePodImages(
    revision,
    [...(pod?.containers ?? []), ...(pod?.initContainers ?? [])],
    state.imageConfigs,
  );
  return {
    revision,
    config,
    template,
    images,
    pullSecret,
    defaultAccount: defaultAccountName(revision, state),
  };
}

/** The revision's runtime settings. Undefined if it has no pod to run, or if `runtimeSettings` would give a message. */
export function findRuntimeSettings(revision: Revision | undefined, state: ClusterState): RuntimeSettings | undefined {
  const settings = hasRuntime(revision) && !hasNothingToRun(revision) && runtimeSettings(revision, state);
  return typeof settings === 'object' ? settings : undefined;
}

/**
 * The name of the revision's ServiceAccount if no runtime config names one. Crossplane uses the revision's name. xfam
 * keeps the name that the package already runs under, because cloud trust policies and users' bindings refer to it.
 */
export function defaultAccountName(revision: Revision, state: ClusterState): string {
  const key = packageKeyOf(revision);
  const pkg = state.packageOf(key);
  const latest = state.committedRevision(key) ?? state.revisionsOf(key).find((one) => annotationOf(one, COMMITTED_AT));
  const isOutgoing =
    latest && revision.spec.revision < latest.spec.revision && revision.spec.image !== pkg?.spec.package;
  const source = isOutgoing ? revision : latest;
  const kept = source ? (annotationOf(source, KEPT_ACCOUNT) ?? source.metadata.name) : annotationOf(pkg, KEPT_ACCOUNT);
  const { name } = revision.metadata;
  return kept === undefined ||
    kept === name ||
    state.managerOf(key) === 'crossplane' ||
    state.environment.externalRuntime
    ? name
    : kept;
}

/**
 * For a dependency that xfam installed: the runtime config of the package that depends on it. Undefined if the revision
 * or an ImageConfig names a config of its own.
 */
export function inheritedRuntimeConfig(
  revision: ProviderRevision,
  state: ClusterState,
): DeploymentRuntimeConfig | undefined {
  const name = annotationOf(revision, INHERITED_RUNTIME);
  if (!name || revision.spec.runtimeConfigRef.name !== 'default') return undefined;
  const { runtimeConfigRef } = settingsFor(revision.spec.image, state.imageConfigs);
  return runtimeConfigRef ? undefined : state.runtimeConfig(name);
}

/** Whether the config sets a Deployment name, a Service name or an image, which two packages cannot share. */
export function hasFixedNames({ spec }: DeploymentRuntimeConfig): boolean {
  const containers = Template.safeParse(spec?.deploymentTemplate?.spec ?? {}).data?.template?.spec?.containers;
  const image = containers?.find(({ name }) => name === RUNTIME_CONTAINER)?.['image'];
  return [spec?.deploymentTemplate?.metadata?.name, spec?.serviceTemplate?.metadata?.name, image].some(Boolean);
}

/** Removes the Deployment name, Service name and image from an inherited config, as they belong to the dependent. */
function withoutFixedNames(inherited: DeploymentRuntimeConfig): DeploymentRuntimeConfig {
  const config = structuredClone(inherited);
  const template: RuntimeSettings['template'] = config.spec?.deploymentTemplate?.spec ?? {};
  delete config.spec?.deploymentTemplate?.metadata?.name;
  delete config.spec?.serviceTemplate?.metadata?.name;
  if (Template.safeParse(template).success)
    delete template.template?.spec?.containers?.find(({ name }) => name === RUNTIME_CONTAINER)?.image;
  return config;
}

/** Whether the package declares `xfam.dev/runtime: none`, and so gets no Deployment, Service or ServiceAccount. */
export function hasNothingToRun(revision: ProviderRevision): boolean {
  return annotationOf(revision, RUNTIME) === 'none';
}

export function deploymentName({ revision, config }: RuntimeSettings): string {
  return config.spec?.deploymentTemplate?.metadata?.name || revision.metadata.name;
}

/** The webhook Service's name: the runtime config's, or else one derived from the Provider's name. */
export function serviceName({
  revision,
  config,
}: Pick<RuntimeSettings, 'revision'> & Partial<RuntimeSettings>): string {
  // A package's name may hold dots and begin with a digit. A Service's may not.
  const derived = toDnsLabel(packageNameOf(revision).replace(/^(?=\d)/, 'provider-'));
  return config?.spec?.serviceTemplate?.metadata?.name || derived;
}

/** The name of the ServiceAccount that the pods run as. */
export function accountName(settings: RuntimeSettings): string {
  return settings.template.template?.spec?.serviceAccountName || templateAccountName(settings);
}

/** Whether xfam creates and updates the ServiceAccount. False if the pod template names one of the user's own. */
export function managesAccount(settings: RuntimeSettings): boolean {
  return accountName(settings) === templateAccountName(settings);
}

function templateAccountName({ defaultAccount, config }: RuntimeSettings): string {
  return config.spec?.serviceAccountTemplate?.metadata?.name || defaultAccount;
}

/** The names of the Secrets with the revision's server and client certificates. */
export function secretNames(revision: ProviderRevision): { readonly server: string; readonly client: string } {
  return {
    server: revision.spec.tlsServerSecretName || `${packageNameOf(revision)}-tls-server`,
    client: revision.spec.tlsClientSecretName || `${packageNameOf(revision)}-tls-client`,
  };
}

export function replicasOf({ template }: RuntimeSettings): number {
  return template.replicas ?? 1;
}

/**
 * A message if the image names no registry, which only Crossplane 1 accepted. Its default registry was not Docker Hub,
 * where a stranger may own that name.
 */
export function registryProblem(image: string): string | undefined {
  if (hasRegistry(image)) return undefined;
  return `${image} names no registry. Put the one that Crossplane used before it in spec.package, as xfam doctor --fix does.`;
}
