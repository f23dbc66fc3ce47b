// Subscribes to the cluster changes that can alter a revision's roles or bindings.
import { MRDS } from '../../../apis/activation-policy.ts';
import { ALIASES } from '../../../apis/alias.ts';
import { CRDS, DEPLOYMENTS, PODS } from '../../../apis/builtin.ts';
import { IMAGE_CONFIGS } from '../../../apis/image-config.ts';
import { namesOf, ownersOf, type KubeObject } from '../../../apis/kubernetes.ts';
import { labelOf, REVISION_LABEL } from '../../../apis/metadata.ts';
import { isRevisionKind, packageKeyOf } from '../../../apis/package-kinds.ts';
import { PROVIDER_REVISIONS } from '../../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import type { AnyResource } from '../../cluster/kinds.ts';
import type { ClusterWatch } from '../../cluster/watch.ts';

/** Callbacks for those changes. `name` is the name of the affected revision. */
interface GrantChanges {
  /** The revision gained or lost a CRD. These calls come in bursts. */
  readonly kinds: (name: string) => void;
  /** Anything else changed, such as the revision's Deployment, pods or runtime config. */
  readonly other: (name: string) => void;
  /** A PackageAlias or an ImageConfig changed, which can change the members of any family. */
  readonly publishers: () => void;
}

/** The kinds that the RBAC manager must watch. */
export const GRANT_STATE: readonly AnyResource[] = [
  PROVIDER_REVISIONS,
  RUNTIME_CONFIGS,
  IMAGE_CONFIGS,
  ALIASES,
  DEPLOYMENTS,
  PODS,
  CRDS,
  MRDS,
];

export function onGrantChanges(cluster: ClusterWatch, changes: GrantChanges): void {
  const { state } = cluster;
  cluster.subscribe([PROVIDER_REVISIONS], (after, before) => {
    const revision = after ?? before;
    if (revision) namesOf([revision, ...state.revisionsOf(packageKeyOf(revision))]).forEach(changes.other);
  });
  cluster.subscribe<KubeObject>([CRDS], (after, before) => {
    const mrd = state.get(MRDS, (after ?? before)?.metadata.name ?? '');
    [...changedOwners(after, before), ...changedOwners(mrd)].forEach(changes.kinds);
  });
  cluster.subscribe([MRDS], (after, before) => changedOwners(after, before).forEach(changes.kinds));
  cluster.subscribe([DEPLOYMENTS], (after, before) => {
    const hasSameSpec = after && before && after.metadata.generation === before.metadata.generation;
    const owners = hasSameSpec ? changedOwners(after, before) : [...changedOwners(after), ...changedOwners(before)];
    owners.forEach(changes.other);
  });
  cluster.subscribe([PODS], (after, before) => changes.other(labelOf(after ?? before, REVISION_LABEL) ?? ''));
  cluster.onSpecChange([RUNTIME_CONFIGS, IMAGE_CONFIGS], () =>
    namesOf(state.list(PROVIDER_REVISIONS)).forEach(changes.other),
  );
  cluster.onSpecChange([IMAGE_CONFIGS, ALIASES], changes.publishers);
}

/** The names of the revisions that were added to or removed from an object's ownerReferences. */
function changedOwners(after: KubeObject | undefined, before?: KubeObject): string[] {
  const only = (one: KubeObject | undefined, other: KubeObject | undefined) =>
    (one ? ownersOf(one) : []).filter(
      ({ kind, uid }) => isRevisionKind(kind) && !other?.metadata.ownerReferences?.some((owner) => owner.uid === uid),
    );
  return [...only(after, before), ...only(before, after)].map(({ name }) => name);
}
