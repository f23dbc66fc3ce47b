// Revisions, runtime configs and certificates for the tests of runtimes and of RBAC.
import type { Secret } from '../../apis/builtin.ts';
import type { ImageConfig } from '../../apis/image-config.ts';
import type { ObjectMeta } from '../../apis/kubernetes.ts';
import { FAMILY_LABEL, PACKAGE_LABEL } from '../../apis/metadata.ts';
import { ProviderRevision } from '../../apis/revision.ts';
import type { DeploymentRuntimeConfig } from '../../apis/runtime-config.ts';
import { runtimeSettings, type RuntimeSettings } from '../../pkg/model/runtime/settings.ts';
import { ClusterState } from '../../pkg/model/state/cluster-state.ts';
import { ObjectIndex } from '../../pkg/model/state/object-index.ts';

export interface RevisionOptions {
  readonly number?: number;
  readonly family?: string;
  readonly metadata?: Partial<ObjectMeta>;
  readonly spec?: object;
  readonly status?: object;
}

/** `<pkg>-<number>`, Active, as Crossplane would make it. Its UID is `uid-<name>`. */
export function revisionOf(pkg: string, options: RevisionOptions = {}): ProviderRevision {
  const { number = 1, family, metadata, spec, status } = options;
  const name = `${pkg}-${number}`;
  return ProviderRevision.parse({
    apiVersion: 'pkg.crossplane.io/v1',
    kind: 'ProviderRevision',
    metadata: {
      name,
      uid: `uid-${name}`,
      labels: { [PACKAGE_LABEL]: pkg, ...(family && { [FAMILY_LABEL]: family }) },
      ...metadata,
    },
    spec: { image: `r.example.com/acme/${pkg}:v${number}`, desiredState: 'Active', revision: number, ...spec },
    status,
  });
}

export function runtimeConfig(name: string, spec: DeploymentRuntimeConfig['spec'] = {}): DeploymentRuntimeConfig {
  return { apiVersion: 'pkg.crossplane.io/v1beta1', kind: 'DeploymentRuntimeConfig', metadata: { name }, spec };
}

/** A runtime config's spec that sets fields of the pod. */
export function podTemplate(spec: object, metadata?: object) {
  return { deploymentTemplate: { spec: { selector: {}, template: { metadata, spec } } } };
}

export function settingsOf(
  revision: ProviderRevision,
  spec?: DeploymentRuntimeConfig['spec'],
  imageConfigs: readonly ImageConfig[] = [],
): RuntimeSettings {
  const names = [revision.spec.runtimeConfigRef, ...imageConfigs.map((config) => config.spec.runtime?.configRef)];
  const configs = names.flatMap((reference) => (reference ? runtimeConfig(reference.name, spec) : []));
  const settings = runtimeSettings(revision, new ClusterState(new ObjectIndex([...configs, ...imageConfigs])));
  if (typeof settings === 'string') throw new Error(settings);
  return settings;
}

export function secretOf(name: string, texts: Readonly<Record<string, string | null | undefined>>): Secret {
  const entries = Object.entries(texts).flatMap(([key, text]) => (text ? [[key, btoa(text)] as const] : []));
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name }, data: Object.fromEntries(entries) };
}
