// Reads Crossplane 1's ControllerConfigs, and converts them to DeploymentRuntimeConfigs.
import { z } from 'zod';
import { objectSchema, PKG_GROUP } from '../../apis/kind.ts';
import { apiVersionOf, NameReference, StringMap, type Resource } from '../../apis/kubernetes.ts';
import type { Package } from '../../apis/package.ts';
import { RUNTIME_CONFIGS, type DeploymentRuntimeConfig } from '../../apis/runtime-config.ts';
import type { Kube } from '../client/kube/api.ts';
import { omitKeys } from '../util/collections.ts';
import { listIfServed } from './read.ts';

export const RUNTIME_CONTAINER = 'package-runtime';

const LabelsAndAnnotations = z.object({ labels: StringMap.optional(), annotations: StringMap.optional() });
const Items = z.array(z.unknown()).optional();

const ControllerConfig = objectSchema('ControllerConfig', {
  spec: z
    .looseObject({
      metadata: LabelsAndAnnotations.optional(),
      serviceAccountName: z.string().optional(),
      imagePullPolicy: z.string().optional(),
      imagePullSecrets: z.array(NameReference).optional(),
      env: Items,
      volumes: Items,
      volumeMounts: Items,
    })
    .default({}),
});
export type ControllerConfig = z.infer<typeof ControllerConfig>;

const CONTROLLER_CONFIGS: Resource<ControllerConfig> = {
  group: PKG_GROUP,
  version: 'v1alpha1',
  kind: 'ControllerConfig',
  plural: 'controllerconfigs',
  namespaced: false,
  parse: (raw) => ControllerConfig.parse(raw),
};

/** The fields of a DeploymentSpec that the conversion reads. Other fields are kept as they are. */
export const DeploymentSpec = z.looseObject({
  template: z
    .looseObject({
      metadata: LabelsAndAnnotations.loose().optional(),
      spec: z
        .looseObject({
          volumes: Items,
          containers: z.array(z.looseObject({ name: z.string(), env: Items, volumeMounts: Items })).default([]),
        })
        .prefault({}),
    })
    .prefault({}),
});

export interface ControllerConfigUse {
  readonly name: string;
  /** Undefined if the referenced ControllerConfig does not exist. */
  readonly config: ControllerConfig | undefined;
}

/** Returns the ControllerConfig that each Provider refers to, by Provider name. */
export async function controllerConfigsInUse(
  kube: Kube,
  packages: readonly Package[],
): Promise<Map<string, ControllerConfigUse>> {
  const configs = await listIfServed(kube.objects(CONTROLLER_CONFIGS));
  const providers = packages.filter((pkg) => pkg.kind === 'Provider');
  return new Map(
    providers.flatMap(({ metadata, spec: { controllerConfigRef } }) => {
      if (!controllerConfigRef) return [];
      const { name } = controllerConfigRef;
      return [[metadata.name, { name, config: configs.find((config) => config.metadata.name === name) }]];
    }),
  );
}

const POD_FIELDS = ['nodeSelector', 'nodeName', 'affinity', 'tolerations', 'priorityClassName', 'runtimeClassName'];
const CONTAINER_FIELDS = ['image', 'securityContext', 'resources', 'args', 'envFrom', 'ports'];

/**
 * Builds the runtime config `name` from `base` with `config` applied on top, as Crossplane 1 does for a Provider that
 * has both. The pull policy and pull secrets are left out: they must be set on the Provider.
 */
export function convertControllerConfig(
  config: ControllerConfig,
  base: DeploymentRuntimeConfig | undefined,
  name: string,
): DeploymentRuntimeConfig {
  const { spec } = config;
  const { deploymentTemplate, serviceAccountTemplate } = base?.spec ?? {};
  const deployment = DeploymentSpec.parse(deploymentTemplate?.spec ?? {});
  const { metadata: podMetadata, spec: pod } = deployment.template;
  const runtime = pod.containers.find((container) => container.name === RUNTIME_CONTAINER);
  const pick = (fields: readonly string[]) =>
    Object.fromEntries(Object.entries(spec).filter(([f]) => fields.includes(f)));
  const entries = userMetadata(config);

  const container = {
    ...runtime,
    ...pick(CONTAINER_FIELDS),
    name: RUNTIME_CONTAINER,
    env: concatOrUndefined(runtime?.env, spec.env),
    volumeMounts: concatOrUndefined(runtime?.volumeMounts, spec.volumeMounts),
  };
  const template = {
    metadata: mergeMetadata(podMetadata, spec.metadata),
    spec: {
      ...pod,
      ...pick(POD_FIELDS),
      securityContext: spec['podSecurityContext'] ?? pod['securityContext'],
      serviceAccountName: spec.serviceAccountName ?? pod['serviceAccountName'],
      volumes: concatOrUndefined(pod.volumes, spec.volumes),
      containers: [container, ...pod.containers.filter((other) => other !== runtime)],
    },
  };
  const account = {
    ...serviceAccountTemplate?.metadata,
    ...(spec.serviceAccountName && { name: spec.serviceAccountName }),
  };
  return buildRuntimeConfig(name, {
    ...base?.spec,
    serviceAccountTemplate: { metadata: mergeMetadata(account, entries) },
    deploymentTemplate: {
      metadata: mergeMetadata(deploymentTemplate?.metadata, entries),
      spec: { selector: {}, ...deployment, ...pick(['replicas']), template },
    },
  });
}

/** Builds a DeploymentRuntimeConfig without undefined fields, so that it can be written as YAML. */
export function buildRuntimeConfig(name: string, spec: DeploymentRuntimeConfig['spec']): DeploymentRuntimeConfig {
  const object = { apiVersion: apiVersionOf(RUNTIME_CONFIGS), kind: RUNTIME_CONFIGS.kind, metadata: { name }, spec };
  return RUNTIME_CONFIGS.parse(JSON.parse(JSON.stringify(object)));
}

type LabelsAndAnnotations = z.infer<typeof LabelsAndAnnotations>;

/**
 * Label and annotation keys with which kubectl, Helm and GitOps tools track an object. On a copy, they would make the
 * tool prune it.
 */
const TOOL_KEYS = /^(kubectl\.kubernetes\.io|argocd\.argoproj\.io|\w+\.toolkit\.fluxcd\.io|meta\.helm\.sh)\//;

/** Returns a ControllerConfig's labels and annotations, without those of deployment tools. */
function userMetadata({ metadata }: ControllerConfig): LabelsAndAnnotations {
  const isToolKey = (key: string) => TOOL_KEYS.test(key);
  return { labels: omitKeys(metadata.labels, isToolKey), annotations: omitKeys(metadata.annotations, isToolKey) };
}

function mergeMetadata<M extends LabelsAndAnnotations>(base: M | undefined, over: LabelsAndAnnotations | undefined) {
  const merged = (key: keyof LabelsAndAnnotations) => omitKeys({ ...base?.[key], ...over?.[key] }, () => false);
  return { ...base, labels: merged('labels'), annotations: merged('annotations') };
}

function concatOrUndefined(first: readonly unknown[] = [], second: readonly unknown[] = []): unknown[] | undefined {
  return first.length + second.length > 0 ? [...first, ...second] : undefined;
}
