// Crossplane 1's ControllerConfig, and the DeploymentRuntimeConfig that says the same.
import { z } from 'zod';
import { objectOf, PKG_GROUP } from '../../apis/kind.ts';
import { apiVersionOf, NameReference, StringMap, type Resource } from '../../apis/kubernetes.ts';
import type { Package } from '../../apis/package.ts';
import { RUNTIME_CONFIGS, type DeploymentRuntimeConfig } from '../../apis/runtime-config.ts';
import type { Kube } from '../client/kube/api.ts';
import { listIfServed } from './read.ts';

export const RUNTIME_CONTAINER = 'package-runtime';

const Marks = z.object({ labels: StringMap.optional(), annotations: StringMap.optional() });
const Items = z.array(z.unknown()).optional();

const ControllerConfig = objectOf('ControllerConfig', {
  spec: z
    .looseObject({
      metadata: Marks.optional(),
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

/** The parts of a DeploymentSpec that a conversion reaches into. The rest passes through. */
export const DeploymentSpec = z.looseObject({
  template: z
    .looseObject({
      metadata: Marks.loose().optional(),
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
  /** Undefined when it does not exist. */
  readonly config: ControllerConfig | undefined;
}

/** By the name of each Provider that refers to one. */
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
 * `config` laid over `base`, as Crossplane 1 did with a Provider that had both. The pull policy and pull secrets are
 * left out: a runtime config cannot set them, so they belong on the Provider.
 */
export function convertControllerConfig(
  config: ControllerConfig,
  base: DeploymentRuntimeConfig | undefined,
  name: string,
): DeploymentRuntimeConfig {
  const { spec } = config;
  const { deploymentTemplate, serviceAccountTemplate } = base?.spec ?? {};
  const deployment = DeploymentSpec.parse(deploymentTemplate?.spec ?? {});
  const { metadata: podMarks, spec: pod } = deployment.template;
  const runtime = pod.containers.find((container) => container.name === RUNTIME_CONTAINER);
  const pick = (fields: readonly string[]) =>
    Object.fromEntries(Object.entries(spec).filter(([f]) => fields.includes(f)));
  const entries = ownMarks(config);

  const container = {
    ...runtime,
    ...pick(CONTAINER_FIELDS),
    name: RUNTIME_CONTAINER,
    env: joined(runtime?.env, spec.env),
    volumeMounts: joined(runtime?.volumeMounts, spec.volumeMounts),
  };
  const template = {
    metadata: withMarks(podMarks, spec.metadata),
    spec: {
      ...pod,
      ...pick(POD_FIELDS),
      securityContext: spec['podSecurityContext'] ?? pod['securityContext'],
      serviceAccountName: spec.serviceAccountName ?? pod['serviceAccountName'],
      volumes: joined(pod.volumes, spec.volumes),
      containers: [container, ...pod.containers.filter((other) => other !== runtime)],
    },
  };
  const account = {
    ...serviceAccountTemplate?.metadata,
    ...(spec.serviceAccountName && { name: spec.serviceAccountName }),
  };
  return runtimeConfigOf(name, {
    ...base?.spec,
    serviceAccountTemplate: { metadata: withMarks(account, entries) },
    deploymentTemplate: {
      metadata: withMarks(deploymentTemplate?.metadata, entries),
      spec: { selector: {}, ...deployment, ...pick(['replicas']), template },
    },
  });
}

/** Fields that are undefined are dropped, so that the result can be written as YAML. */
export function runtimeConfigOf(name: string, spec: DeploymentRuntimeConfig['spec']): DeploymentRuntimeConfig {
  const object = { apiVersion: apiVersionOf(RUNTIME_CONFIGS), kind: RUNTIME_CONFIGS.kind, metadata: { name }, spec };
  return RUNTIME_CONFIGS.parse(JSON.parse(JSON.stringify(object)));
}

type Marks = z.infer<typeof Marks>;

/** What kubectl and GitOps tools note on an object is about that object, and would make them claim the copies. */
const BOOKKEEPING = /^(kubectl\.kubernetes\.io|argocd\.argoproj\.io|\w+\.toolkit\.fluxcd\.io|meta\.helm\.sh)\//;

function ownMarks({ metadata }: ControllerConfig): Marks {
  const own = (entries: StringMap = {}) =>
    Object.fromEntries(Object.entries(entries).filter(([k]) => !BOOKKEEPING.test(k)));
  return { labels: own(metadata.labels), annotations: own(metadata.annotations) };
}

function withMarks<M extends Marks>(base: M | undefined, over: Marks | undefined) {
  const merged = (key: keyof Marks) => {
    const entries = { ...base?.[key], ...over?.[key] };
    return Object.keys(entries).length > 0 ? entries : undefined;
  };
  return { ...base, labels: merged('labels'), annotations: merged('annotations') };
}

function joined(first: readonly unknown[] = [], second: readonly unknown[] = []): unknown[] | undefined {
  return first.length + second.length > 0 ? [...first, ...second] : undefined;
}
