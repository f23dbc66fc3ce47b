// Carries a monolith's settings over to the members of its family.
import type { ImageConfig } from '../../../apis/image-config.ts';
import { apiVersionOf } from '../../../apis/kubernetes.ts';
import type { WrittenPackage } from '../../../apis/migration.ts';
import { PROVIDERS, type Provider } from '../../../apis/package.ts';
import type { DeploymentRuntimeConfig } from '../../../apis/runtime-config.ts';
import {
  convertControllerConfig,
  DeploymentSpec,
  RUNTIME_CONTAINER,
  runtimeConfigOf,
  type ControllerConfigUse,
} from '../../cluster/controller-config.ts';
import { UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';

export interface CarrySources {
  readonly imageConfigs: readonly ImageConfig[];
  readonly runtimeConfigs: readonly DeploymentRuntimeConfig[];
  readonly controllerConfig: ControllerConfigUse | undefined;
}

export interface Carried {
  /** A member's spec, but for its package. */
  readonly spec: Readonly<Record<string, unknown>>;
  readonly pullSecrets: readonly string[];
  /** To be created. Undefined when the members can share the monolith's. */
  readonly runtimeConfig?: DeploymentRuntimeConfig;
  readonly notes: readonly string[];
}

/** `newName` is for the runtime config, should one have to be made. */
export function carryOver({ spec }: Provider, around: CarrySources, newName: string): Carried {
  const { name } = settingsFor(spec.package, around.imageConfigs).runtimeConfigRef ?? spec.runtimeConfigRef;
  const own = around.runtimeConfigs.find(({ metadata }) => metadata.name === name);
  const legacy = around.controllerConfig;
  if (legacy && !legacy.config)
    throw new UserError(
      `ControllerConfig ${legacy.name} does not exist. Create it, or remove spec.controllerConfigRef.`,
    );

  const whole = legacy?.config ? convertControllerConfig(legacy.config, own, newName) : own;
  const singular = whole ? singularParts(whole) : [];
  const runtimeConfig = whole && (singular.length > 0 ? shareable(whole, newName) : legacy && whole);
  const secrets = [...(spec.packagePullSecrets ?? []), ...(legacy?.config?.spec.imagePullSecrets ?? [])];
  const pullSecrets = [...new Set(secrets.map((secret) => secret.name))];
  const runtimeConfigName = runtimeConfig ? newName : name;
  const pullPolicy = legacy?.config?.spec.imagePullPolicy ?? spec.packagePullPolicy;
  const origin = legacy ? `ControllerConfig ${legacy.name}` : `DeploymentRuntimeConfig ${name}`;
  const less = singular.length > 0 ? `, less ${listOf(singular)}, which members cannot share` : '';
  return {
    spec: {
      ...(pullSecrets.length > 0 && { packagePullSecrets: pullSecrets.map((secret) => ({ name: secret })) }),
      ...(runtimeConfigName !== 'default' && { runtimeConfigRef: { name: runtimeConfigName } }),
      // Never would keep a package that no cache has yet from being installed.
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

export function memberProvider(name: string, reference: string, carried: Carried): WrittenPackage {
  const spec = { package: reference, ...carried.spec };
  return { apiVersion: apiVersionOf(PROVIDERS), kind: PROVIDERS.kind, metadata: { name }, spec };
}

/** What would make all members fight over one object, or run the monolith's binary. */
function singularParts({ spec }: DeploymentRuntimeConfig): string[] {
  const { containers } = DeploymentSpec.parse(spec?.deploymentTemplate?.spec ?? {}).template.spec;
  return [
    ...(spec?.deploymentTemplate?.metadata?.name ? ["the Deployment's name"] : []),
    ...(spec?.serviceTemplate?.metadata?.name ? ["the Service's name"] : []),
    ...(containers.some((container) => container.name === RUNTIME_CONTAINER && container['image'])
      ? ['the image']
      : []),
  ];
}

function shareable({ spec = {} }: DeploymentRuntimeConfig, name: string): DeploymentRuntimeConfig {
  const { deploymentTemplate, serviceTemplate } = spec;
  const deployment = deploymentTemplate?.spec && DeploymentSpec.parse(deploymentTemplate.spec);
  const runtime = deployment?.template.spec.containers.find((container) => container.name === RUNTIME_CONTAINER);
  if (runtime) runtime['image'] = undefined;
  return runtimeConfigOf(name, {
    ...spec,
    deploymentTemplate: deploymentTemplate && {
      metadata: { ...deploymentTemplate.metadata, name: undefined },
      spec: deployment,
    },
    serviceTemplate: serviceTemplate && { metadata: { ...serviceTemplate.metadata, name: undefined } },
  });
}
