// The roles and bindings that a cluster's providers need, for an administrator to apply by hand.
import { DEPLOYMENTS } from '../../../apis/builtin.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import type { Kube } from '../../client/kube/api.ts';
import { PACKAGE_STATE } from '../../cluster/kinds.ts';
import { listIfServed, readClusterState } from '../../cluster/read.ts';
import { compositeRoles, XRD_SPECS } from '../../model/rbac/composite.ts';
import { listGrantees, allProviderRoles, type FamilyAccess } from '../../model/rbac/family.ts';
import { findFamilyExclusions } from '../../model/rbac/membership.ts';

export interface NeededRoles {
  /** In an order that is safe to apply. They have no ownerReferences, whose UIDs would tie them to one cluster. */
  readonly objects: readonly KubeObject[];
  /** By revision name: why it is left out of its family. */
  readonly exclusions: ReadonlyMap<string, string>;
}

/** Reads the cluster, and computes the roles and bindings that the RBAC manager would write. */
export async function neededRoles(kube: Kube, namespace: string, access: FamilyAccess): Promise<NeededRoles> {
  const [state, xrds] = await Promise.all([
    readClusterState({ kube, namespace }, [...PACKAGE_STATE, RUNTIME_CONFIGS, DEPLOYMENTS]),
    listIfServed(kube.objects(XRD_SPECS)),
  ]);
  const publishers = state.identities;
  const sets = allProviderRoles(listGrantees(state), { publishers, access, namespace });
  const objects = [...sets.flatMap(({ roles, bindings }) => [...roles, ...bindings]), ...xrds.flatMap(compositeRoles)];
  return {
    objects: objects.map((object) => ({ ...object, metadata: { ...object.metadata, ownerReferences: undefined } })),
    exclusions: findFamilyExclusions(state.revisions, publishers),
  };
}
