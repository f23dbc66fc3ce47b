// Cluster states made by hand.
import { referenceTo, type KubeObject, type ObjectMeta } from '../../apis/kubernetes.ts';
import type { Lock, LockEntry } from '../../apis/lock.ts';
import { Provider } from '../../apis/package.ts';
import type { Revision } from '../../apis/revision.ts';
import { sourceOf } from '../../pkg/client/oci/reference.ts';
import { ClusterState, type ClusterEnvironment } from '../../pkg/model/state/cluster-state.ts';
import { ObjectIndex } from '../../pkg/model/state/object-index.ts';

/** The Provider of `revisionOf(name)`. */
export function providerOf(
  name: string,
  fields: { metadata?: Partial<ObjectMeta>; spec?: object; status?: object } = {},
): Provider {
  return Provider.parse({
    apiVersion: 'pkg.crossplane.io/v1',
    kind: 'Provider',
    metadata: { name, uid: `uid-${name}`, ...fields.metadata },
    spec: { package: `r.example.com/acme/${name}:v1`, ...fields.spec },
    status: fields.status,
  });
}

export function crdOf(name: string, controller?: KubeObject, ...owners: KubeObject[]): KubeObject {
  const ownerReferences = [
    ...(controller ? [referenceTo(controller, true)] : []),
    ...owners.map((owner) => referenceTo(owner, false)),
  ];
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name, uid: `uid-${name}`, ownerReferences },
  };
}

export function entryOf({ metadata, spec }: Revision): LockEntry {
  return { name: metadata.name, kind: 'Provider', source: sourceOf(spec.image), version: 'v1', dependencies: [] };
}

export function lockOf(...packages: LockEntry[]): Lock {
  return { apiVersion: 'pkg.crossplane.io/v1beta1', kind: 'Lock', metadata: { name: 'lock' }, packages };
}

/** Takes objects and lists of them under any names. */
export function stateWith(
  objects: Record<string, KubeObject | readonly KubeObject[] | undefined>,
  environment?: ClusterEnvironment,
): ClusterState {
  return new ClusterState(new ObjectIndex(Object.values(objects).flatMap((some) => some ?? [])), environment);
}
