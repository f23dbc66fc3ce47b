// The built-in kinds that xfam reads and writes.
import type * as k8s from '@kubernetes/client-node';
import type { CustomResourceDefinition } from './crd.ts';
import { type KubeObject, pluralOf, type Resource } from './kubernetes.ts';

type Builtin<T> = Omit<T, keyof KubeObject> & KubeObject;

type AccessReview = Builtin<k8s.V1SubjectAccessReview>;

export type AdmissionPolicy = Builtin<k8s.V1ValidatingAdmissionPolicy>;
export type AdmissionPolicyBinding = Builtin<k8s.V1ValidatingAdmissionPolicyBinding>;
export type ClusterRole = Builtin<k8s.V1ClusterRole>;
export type ClusterRoleBinding = Builtin<k8s.V1ClusterRoleBinding>;
export type ConfigMap = Builtin<k8s.V1ConfigMap>;
export type Deployment = Builtin<k8s.V1Deployment>;
export type Pod = Builtin<k8s.V1Pod>;
export type Secret = Builtin<k8s.V1Secret>;
export type Service = Builtin<k8s.V1Service>;
export type ServiceAccount = Builtin<k8s.V1ServiceAccount>;

function builtin<T extends KubeObject>(group: string, kind: string, scope: 'Cluster' | 'Namespaced'): Resource<T> {
  return { group, version: 'v1', kind, plural: pluralOf(kind), namespaced: scope === 'Namespaced' };
}

const RBAC = 'rbac.authorization.k8s.io';
const ADMISSION = 'admissionregistration.k8s.io';

export const ACCESS_REVIEWS = builtin<AccessReview>('authorization.k8s.io', 'SubjectAccessReview', 'Cluster');
export const ADMISSION_POLICIES = builtin<AdmissionPolicy>(ADMISSION, 'ValidatingAdmissionPolicy', 'Cluster');
export const ADMISSION_POLICY_BINDINGS = builtin<AdmissionPolicyBinding>(
  ADMISSION,
  'ValidatingAdmissionPolicyBinding',
  'Cluster',
);
export const CLUSTER_ROLES = builtin<ClusterRole>(RBAC, 'ClusterRole', 'Cluster');
export const CLUSTER_ROLE_BINDINGS = builtin<ClusterRoleBinding>(RBAC, 'ClusterRoleBinding', 'Cluster');
export const CONFIG_MAPS = builtin<ConfigMap>('', 'ConfigMap', 'Namespaced');
export const CRDS = builtin<CustomResourceDefinition>('apiextensions.k8s.io', 'CustomResourceDefinition', 'Cluster');
export const DEPLOYMENTS = builtin<Deployment>('apps', 'Deployment', 'Namespaced');
export const MUTATING_WEBHOOKS = builtin(ADMISSION, 'MutatingWebhookConfiguration', 'Cluster');
export const NAMESPACES = builtin('', 'Namespace', 'Cluster');
export const NODES = builtin('', 'Node', 'Cluster');
export const PODS = builtin<Pod>('', 'Pod', 'Namespaced');
export const ROLES = builtin(RBAC, 'Role', 'Namespaced');
export const ROLE_BINDINGS = builtin<ClusterRoleBinding>(RBAC, 'RoleBinding', 'Namespaced');
export const SECRETS = builtin<Secret>('', 'Secret', 'Namespaced');
export const SELF_ACCESS_REVIEWS = builtin<AccessReview>('authorization.k8s.io', 'SelfSubjectAccessReview', 'Cluster');
export const SERVICES = builtin<Service>('', 'Service', 'Namespaced');
export const SERVICE_ACCOUNTS = builtin<ServiceAccount>('', 'ServiceAccount', 'Namespaced');
export const VALIDATING_WEBHOOKS = builtin(ADMISSION, 'ValidatingWebhookConfiguration', 'Cluster');

/** False for a pod that has ended, such as an evicted one, whose object still exists. */
export function isLivePod({ status }: Pod): boolean {
  return status?.phase !== 'Failed' && status?.phase !== 'Succeeded';
}
