// Derives the members' settings from the monolith's: pull secrets, pull policy and runtime config.
import type { ImageConfig } from '../../../apis/image-config.ts';
import { apiVersionOf } from '../../../apis/kubernetes.ts';
import type { WrittenPackage } from '../../../apis/migration.ts';
import { PROVIDERS, type Provider } from '../../../apis/package.ts';
import type { DeploymentRuntimeConfig } from '../../../apis/runtime-config.ts';
import {
  convertControllerConfig,
  DeploymentSpec,
  RUNTIME_CONTAINER,
  buildRuntimeConfig,
  type ControllerConfigUse,
} from '../../cluster/controller-config.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';
import { UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';

export interface MonolithConfigs {
  readonly imageConfigs: readonly ImageConfig[];
  readonly runtimeConfigs: readonly DeploymentRuntimeConfig[];
  readonly controllerConfig: ControllerConfigUse | undefined;
}

export interface MemberSettings {
  /** The spec of every member, without `package`. */
  readonly spec: Readonly<Record<string, unknown>>;
  readonly pullSecrets: readonly string[];
  /** The runtime config to create for the members. Undefined when they can use the monolith's. */
  readonly runtimeConfig?: DeploymentRuntimeConfig;
  readonly notes: readonly string[];
}

/**
 * Derives the members' settings. If the monolith has a ControllerConfig, or a runtime config that several Providers
 * cannot share, the members get a new runtime config called `newName`.
 */
export function deriveMemberSettings({ spec }: Provider, configs: MonolithConfigs, newName: string): MemberSettings {
  const { name } = settingsFor(spec.package, configs.imageConfigs).runtimeConfigRef ?? spec.runtimeConfigRef;
  const own = configs.runtimeConfigs.find(({ metadata }) => metadata.name === name);
  const legacy = configs.controllerConfig;
  if (legacy && !legacy.config)
    throw new UserError(
      `ControllerConfig ${legacy.name} does not exist. Create it, or remove spec.controllerConfigRef.`,
    );

  const whole = legacy?.config ? convertControllerConfig(legacy.config, own, newName) : own;
  const unshareable = whole ? listUnshareableSettings(whole) : [];
  const runtimeConfig =
    whole && (unshareable.length > 0 ? withoutUnshareableSettings(whole, newName) : legacy && whole);
  const secrets = [...(spec.packagePullSecrets ?? []), ...(legacy?.config?.spec.imagePullSecrets ?? [])];
  const pullSecrets = [...new Set(secrets.map((secret) => secret.name))];
  const runtimeConfigName = runtimeConfig ? newName : name;
  const pullPolicy = legacy?.config?.spec.imagePullPolicy ?? spec.packagePullPolicy;
  const origin = legacy ? `ControllerConfig ${legacy.name}` : `DeploymentRuntimeConfig ${name}`;
  const less = unshareable.length > 0 ? `, less ${listOf(unshareable)}, which members cannot share` : '';
  return {
    spec: {
      ...(pullSecrets.length > 0 && { packagePullSecrets: pullSecrets.map((secret) => ({ name: secret })) }),
      ...(runtimeConfigName !== 'default' && { runtimeConfigRef: { name: runtimeConfigName } }),
      // `Never` is not copied: the members' packages are in no cache yet, so they could not be installed.
      ...(pullPolicy === 'Always' && { packagePullPolicy: pullPolicy }),
      ...(spec.ignoreCrossplaneConstraints && { ignoreCrossplaneConstraints: true }),
      ...(spec.revisionHistoryLimit !== 1 && { revisionHistoryLimit: spec.revisionHistoryLimit }),
      ...(spec.commonLabels && { commonLabels: spec.commonLabels }),
      ...(spec.commonAnnotations && { commonAnnotations: spec.commonAnnotations }),
    },
    pullSecrets,
    runtimeConfig,
    notes: runtimeConfig ? [`The members get DeploymentRuntimeConfig ${newName}, made from ${origin}${less}.`] : [],
  };
}

export function memberProvider(name: string, reference: string, memberSettings: MemberSettings): WrittenPackage {
  const spec = { package: reference, ...memberSettings.spec };
  return { apiVersion: apiVersionOf(PROVIDERS), kind: PROVIDERS.kind, metadata: { name }, spec };
}

/** Names the settings that would make all members use one Deployment or Service, or run the monolith's image. */
function listUnshareableSettings({ spec }: DeploymentRuntimeConfig): string[] {
  const { containers } = DeploymentSpec.parse(spec?.deploymentTemplate?.spec ?? {}).template.spec;
  return [
    ...(spec?.deploymentTemplate?.metadata?.name ? ["the Deployment's name"] : []),
    ...(spec?.serviceTemplate?.metadata?.name ? ["the Service's name"] : []),
    ...(containers.some((container) => container.name === RUNTIME_CONTAINER && container['image'])
      ? ['the image']
      : []),
  ];
}

/** Copies a runtime config under `name`, without the Deployment name, the Service name and the image. */
function withoutUnshareableSettings({ spec = {} }: DeploymentRuntimeConfig, name: string): DeploymentRuntimeConfig {
  const { deploymentTemplate, serviceTemplate } = spec;
  const deployment = deploymentTemplate?.spec && DeploymentSpec.parse(deploymentTemplate.spec);
  const runtime = deployment?.template.spec.containers.find((container) => container.name === RUNTIME_CONTAINER);
  if (runtime) runtime['image'] = undefined;
  return buildRuntimeConfig(name, {
    ...spec,
    deploymentTemplate: deploymentTemplate && {
      metadata: { ...deploymentTemplate.metadata, name: undefined },
      spec: deployment,
    },
    serviceTemplate: serviceTemplate && { metadata: { ...serviceTemplate.metadata, name: undefined } },
  });
}
