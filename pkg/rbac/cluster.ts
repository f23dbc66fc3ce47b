// Every provider role and binding that a cluster's state calls for, at once: the commands' view of this room.
import type { Deployment } from '../../apis/builtin.ts';
import type { ImageConfig } from '../../apis/image-config.ts';
import { ownersOf, type KubeObject } from '../../apis/kubernetes.ts';
import { packageNameOf, type Revision } from '../../apis/revision.ts';
import type { DeploymentRuntimeConfig } from '../../apis/runtime-config.ts';
import { runtimeSettings } from '../runtime/settings.ts';
import { groupBy } from '../util/collections.ts';
import { accountsOf, type Workload } from './accounts.ts';
import { familyRoles, type FamilyPolicy } from './family.ts';
import { familyOf } from './membership.ts';
import { grantableKinds, revisionRoles, type Grantee } from './revision.ts';
import type { RoleSet } from './rules.ts';

/** A snapshot has all of this but the Deployments. */
export interface RbacState {
  readonly revisions: readonly Revision[];
  readonly crds: readonly KubeObject[];
  readonly mrds: readonly KubeObject[];
  readonly imageConfigs: readonly ImageConfig[];
  readonly runtimeConfigs: readonly DeploymentRuntimeConfig[];
  readonly deployments?: readonly Deployment[];
}

export function granteesIn(state: RbacState): Grantee[] {
  const revisions = state.revisions.filter((revision) => revision.kind === 'ProviderRevision');
  const byPackage = groupBy(revisions, packageNameOf);
  const [crds, configs] = [byName(state.crds), byName(state.runtimeConfigs)];
  const definitions = { crd: crds, crdsOwnedBy: byOwner(state.crds), mrdsOwnedBy: byOwner(state.mrds) };
  const deployments = byOwner(state.deployments ?? []);
  const workload: Workload = {
    settingsOf: (revision) => runtimeSettings(revision, { imageConfigs: state.imageConfigs, runtimeConfig: configs }),
    deploymentsOf: ({ metadata }) => deployments(metadata.uid ?? ''),
    hasPods: () => false,
    isBound: () => false,
  };
  return revisions.map((revision) => ({
    revision,
    kinds: grantableKinds(revision, definitions),
    accounts: accountsOf(revision, byPackage.get(packageNameOf(revision)) ?? [], workload),
  }));
}

/** Families come first: applied in this order, no member's role shrinks before its family's is in place. */
export function rolesFor(grantees: readonly Grantee[], policy: FamilyPolicy): RoleSet[] {
  const families = [...groupBy(grantees, ({ revision }) => familyOf(revision))];
  return [
    ...families.flatMap(([family, members]) => (family === undefined ? [] : familyRoles(family, members, policy))),
    ...grantees.map((grantee) => revisionRoles(grantee, policy.namespace)),
  ];
}

function byName<T extends KubeObject>(objects: readonly T[]): (name: string) => T | undefined {
  const index = new Map(objects.map((object) => [object.metadata.name, object]));
  return (name) => index.get(name);
}

function byOwner<T extends KubeObject>(objects: readonly T[]): (uid: string) => T[] {
  const pairs = objects.flatMap((object) => ownersOf(object).map(({ uid }) => ({ uid, object })));
  const index = groupBy(pairs, ({ uid }) => uid);
  return (uid) => index.get(uid)?.map(({ object }) => object) ?? [];
}
