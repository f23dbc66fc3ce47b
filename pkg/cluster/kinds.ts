// The kinds that a ClusterState holds, and how each is read. Lists and watches both follow this.
import { ACTIVATION_POLICIES, MRDS } from '../../apis/activation-policy.ts';
import { ACTIVATION_RULES } from '../../apis/activation-rule.ts';
import { ALIASES } from '../../apis/alias.ts';
import { CONFIG_MAPS, CRDS, PODS, SECRETS, type Secret } from '../../apis/builtin.ts';
import { FAMILIES } from '../../apis/family.ts';
import { IMAGE_CONFIGS } from '../../apis/image-config.ts';
import { findInstalledKind } from '../../apis/installed.ts';
import { type KubeObject, pluralOf, type Resource } from '../../apis/kubernetes.ts';
import { LOCKS } from '../../apis/lock.ts';
import { LAST_APPLIED, REVISION_LABEL } from '../../apis/metadata.ts';
import { isPackageKind, PACKAGE_RESOURCES, REVISION_RESOURCES } from '../../apis/package-kinds.ts';
import { RUNTIME_CONFIGS } from '../../apis/runtime-config.ts';
import type { WatchOptions } from '../client/kube/api.ts';
import { TLS_KEYS } from '../model/runtime/certificates.ts';
import { trimPod } from '../model/runtime/pods.ts';
import { STOPS } from '../model/runtime/stops.ts';

export type AnyResource = Resource<KubeObject>;

/** The kinds that every decision about packages reads. */
export const PACKAGE_STATE: readonly AnyResource[] = [
  ...PACKAGE_RESOURCES,
  ...REVISION_RESOURCES,
  CRDS,
  MRDS,
  LOCKS,
  IMAGE_CONFIGS,
  ALIASES,
];

/** The kinds that commands read by default. */
export const DECLARED_STATE: readonly AnyResource[] = [
  ...PACKAGE_STATE,
  RUNTIME_CONFIGS,
  ACTIVATION_POLICIES,
  FAMILIES,
  ACTIVATION_RULES,
];

export interface ReadOptions extends Pick<
  WatchOptions<KubeObject>,
  'labelSelector' | 'fieldSelector' | 'managedFields' | 'trim'
> {
  readonly metadataOnly?: boolean;
}

/** How to list or watch a kind: with which selectors, and which parts of each object to keep. */
export function readOptionsForKind({ kind }: AnyResource): ReadOptions {
  // The field managers show whether a user wrote the spec, and which annotations were set with kubectl.
  if (isPackageKind(kind) || kind === FAMILIES.kind) return { managedFields: true };
  switch (kind) {
    case PODS.kind:
      return { labelSelector: REVISION_LABEL, trim: trimPod };
    case SECRETS.kind:
      return { fieldSelector: 'type!=helm.sh/release.v1', trim: onlyTls };
    case CONFIG_MAPS.kind:
      return { fieldSelector: `metadata.name=${STOPS}` };
    default:
      return { metadataOnly: findInstalledKind(kind) !== undefined && kind !== ACTIVATION_POLICIES.kind };
  }
}

/**
 * Drops all of a Secret's data but TLS keys, so that the cloud credentials in the same namespace do not stay in memory.
 */
function onlyTls(secret: Secret): Secret {
  const entries = Object.entries(secret.data ?? {}).filter(([key]) => TLS_KEYS.some((kept) => kept === key));
  const { [LAST_APPLIED]: _copy, ...annotations } = secret.metadata.annotations ?? {};
  return { ...secret, metadata: { ...secret.metadata, annotations }, data: Object.fromEntries(entries) };
}

/**
 * Guesses the API resource of a cluster-scoped object from its kind. This is right only where the plural is regular.
 */
export function resourceOfObject({ apiVersion, kind }: Pick<KubeObject, 'apiVersion' | 'kind'>): Resource {
  const [version = '', group = ''] = apiVersion.split('/').reverse();
  return { group, version, kind, plural: pluralOf(kind), namespaced: false };
}
