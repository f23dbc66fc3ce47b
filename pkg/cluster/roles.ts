// The roles and bindings that a cluster's providers need, for an administrator to apply by hand.
import { DEPLOYMENTS } from '../../apis/builtin.ts';
import type { KubeObject } from '../../apis/kubernetes.ts';
import type { Kube } from '../kube/api.ts';
import { granteesIn, rolesFor } from '../rbac/cluster.ts';
import { compositeRoles, XRDS } from '../rbac/composite.ts';
import type { FamilyAccess } from '../rbac/family.ts';
import { exclusionsOf } from '../rbac/membership.ts';
import { identities } from '../solver/identity.ts';
import { listIfServed, readSnapshot } from './snapshot.ts';

export interface NeededRoles {
  /** In an order that is safe to apply. They have no owners, whose UIDs would tie them to one cluster. */
  readonly objects: readonly KubeObject[];
  /** By revision name: why it is left out of its family. */
  readonly exclusions: ReadonlyMap<string, string>;
}

export async function neededRoles(kube: Kube, namespace: string, access: FamilyAccess): Promise<NeededRoles> {
  const [snapshot, deployments, xrds] = await Promise.all([
    readSnapshot(kube),
    kube.objects(DEPLOYMENTS).list({ namespace }),
    listIfServed(kube.objects(XRDS)),
  ]);
  const publishers = identities(snapshot.aliases, snapshot.imageConfigs);
  const sets = rolesFor(granteesIn({ ...snapshot, deployments }), { publishers, access, namespace });
  const objects = [...sets.flatMap(({ roles, bindings }) => [...roles, ...bindings]), ...xrds.flatMap(compositeRoles)];
  return {
    objects: objects.map((object) => ({ ...object, metadata: { ...object.metadata, ownerReferences: undefined } })),
    exclusions: exclusionsOf(snapshot.revisions, publishers),
  };
}
