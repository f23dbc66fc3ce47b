// The kinds that packages install, and where the API server keeps them.
import { ACTIVATION_POLICIES, MRDS } from '../../../apis/activation-policy.ts';
import { CRDS, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS } from '../../../apis/builtin.ts';
import type { KubeObject, Resource } from '../../../apis/kubernetes.ts';

function crossplane(group: string, version: string, kind: string): Resource {
  return { group: `${group}.crossplane.io`, version, kind, plural: `${kind.toLowerCase()}s`, namespaced: false };
}

/** Every cluster serves these. */
export const BUILT_IN: readonly Resource<KubeObject>[] = [CRDS, VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS];

/** A cluster serves these where it has their CRDs. xfam installs no MRD, but takes Crossplane's over. */
export const CUSTOM: readonly Resource<KubeObject>[] = [
  MRDS,
  ACTIVATION_POLICIES,
  crossplane('apiextensions', 'v1', 'CompositeResourceDefinition'),
  crossplane('apiextensions', 'v1', 'Composition'),
  crossplane('ops', 'v1alpha1', 'Operation'),
  crossplane('ops', 'v1alpha1', 'CronOperation'),
  crossplane('ops', 'v1alpha1', 'WatchOperation'),
];
