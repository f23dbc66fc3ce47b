// Resolves the runtime config and image that apply to a revision, and the names of its runtime's objects.
import type * as k8s from '@kubernetes/client-node';
import { z } from 'zod';
import type { ImageConfig } from '../../../apis/image-config.ts';
import { StringMap } from '../../../apis/kubernetes.ts';
import { annotationOf, DIGEST, INHERITED_RUNTIME, RUNTIME } from '../../../apis/metadata.ts';
import { labelForm } from '../../../apis/names.ts';
import { packageNameOf, type ProviderRevision } from '../../../apis/revision.ts';
import { RUNTIME_CONFIGS, type DeploymentRuntimeConfig } from '../../../apis/runtime-config.ts';
import { formatReference, hasRegistry, tryParseReference } from '../../client/oci/reference.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';
import { RUNTIME_CONTAINER } from './pods.ts';

export interface RuntimeSettings {
  readonly revision: ProviderRevision;
  readonly config: DeploymentRuntimeConfig;
  /** The config's DeploymentSpec. */
  readonly template: Partial<k8s.V1DeploymentSpec>;
  readonly image: string;
  /** The verified digest, which the kubelet must pull in place of a tag that could move. */
  readonly pinnedImage?: string;
  readonly pullSecret?: string;
}

export interface RuntimeSources {
  readonly imageConfigs: readonly ImageConfig[];
  readonly runtimeConfig: (name: string) => DeploymentRuntimeConfig | undefined;
}

const Named = z.array(z.looseObject({ name: z.string().nullish() })).nullish();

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
          containers: z
            .array(z.looseObject({ name: z.string(), env: Named, ports: Named, volumeMounts: Named }))
            .nullish(),
        })
        .nullish(),
    })
    .nullish(),
});

/**
 * Resolves a revision's DeploymentRuntimeConfig, image and pull secret. Returns a message if the config is missing or
 * invalid, or the image names no registry.
 */
export function runtimeSettings(revision: ProviderRevision, sources: RuntimeSources): RuntimeSettings | string {
  const { image, pullSecret, runtimeConfigRef, verification } = settingsFor(revision.spec.image, sources.imageConfigs);
  const unqualified = registryProblem(image);
  if (unqualified) return unqualified;
  const { name, kind } = runtimeConfigRef ?? revision.spec.runtimeConfigRef;
  const referrer = runtimeConfigRef ? "the ImageConfig's runtime.configRef" : 'spec.runtimeConfigRef';
  if (kind !== RUNTIME_CONFIGS.kind) return `${referrer} names a ${kind}. It must name a DeploymentRuntimeConfig.`;

  const inherited = inheritedRuntimeConfig(revision, sources);
  const config = inherited ?? sources.runtimeConfig(name);
  if (!config) return `DeploymentRuntimeConfig ${name} does not exist. Create it, or change ${referrer}.`;
  const template = config.spec?.deploymentTemplate?.spec ?? {};
  const flaw = Template.safeParse(template).error?.issues[0];
  if (flaw) {
    const field = ['spec.deploymentTemplate.spec', ...flaw.path].join('.');
    return `DeploymentRuntimeConfig ${config.metadata.name} is invalid at ${field}: ${flaw.message}.`;
  }

  const digest = verification && annotationOf(revision, DIGEST);
  const pinnedImage = digest && podImage(image, digest);
  const settings = { revision, config, template, image: podImage(image), pinnedImage, pullSecret };
  return inherited ? withoutFixedNames(settings) : settings;
}

/**
 * For a dependency that xfam installed: the runtime config of the package that depends on it. Undefined if the revision
 * or an ImageConfig names a config of its own.
 */
export function inheritedRuntimeConfig(
  revision: ProviderRevision,
  sources: RuntimeSources,
): DeploymentRuntimeConfig | undefined {
  const name = annotationOf(revision, INHERITED_RUNTIME);
  if (!name || revision.spec.runtimeConfigRef.name !== 'default') return undefined;
  const { runtimeConfigRef } = settingsFor(revision.spec.image, sources.imageConfigs);
  return runtimeConfigRef ? undefined : sources.runtimeConfig(name);
}

/** Whether the config sets a Deployment name, a Service name or an image, which two packages cannot share. */
export function hasFixedNames({ spec }: DeploymentRuntimeConfig): boolean {
  const containers = Template.safeParse(spec?.deploymentTemplate?.spec ?? {}).data?.template?.spec?.containers;
  const image = containers?.find(({ name }) => name === RUNTIME_CONTAINER)?.['image'];
  return [spec?.deploymentTemplate?.metadata?.name, spec?.serviceTemplate?.metadata?.name, image].some(Boolean);
}

/** Removes the Deployment name, Service name and image from an inherited config, as they belong to the dependent. */
function withoutFixedNames(given: RuntimeSettings): RuntimeSettings {
  const settings = { ...given, config: structuredClone(given.config), template: structuredClone(given.template) };
  delete settings.config.spec?.deploymentTemplate?.metadata?.name;
  delete settings.config.spec?.serviceTemplate?.metadata?.name;
  delete settings.template.template?.spec?.containers?.find(({ name }) => name === RUNTIME_CONTAINER)?.image;
  return settings;
}

function podImage(image: string, pin?: string): string {
  const reference = tryParseReference(image);
  if (!reference) return image;
  const digest = pin ?? reference.digest;
  return formatReference(digest === undefined ? reference : { ...reference, tag: undefined, digest });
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
  const derived = labelForm(packageNameOf(revision).replace(/^(?=\d)/, 'provider-'));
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

function templateAccountName({ revision, config }: RuntimeSettings): string {
  return config.spec?.serviceAccountTemplate?.metadata?.name || revision.metadata.name;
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
