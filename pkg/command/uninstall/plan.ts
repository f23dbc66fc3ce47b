// Decides what `xfam uninstall` changes and what it leaves, and puts that into words.
import { ACTIVATION_POLICIES, BEFORE_TRIM, TRIM_POLICY } from '../../../apis/activation-policy.ts';
import { CONFIG_MAPS, DEPLOYMENTS, PODS } from '../../../apis/builtin.ts';
import { FAMILIES, FAMILY_FINALIZER } from '../../../apis/family.ts';
import { isDeleting, namesOf, type KubeObject } from '../../../apis/kubernetes.ts';
import {
  annotationOf,
  isHandedOver,
  hasProtectionFinalizer,
  LOCK_FINALIZER,
  MANAGED_LABEL,
  ON_DELETE,
  PROTECTION_FINALIZER,
  REVISION_FINALIZER,
} from '../../../apis/metadata.ts';
import { keyOf } from '../../../apis/package.ts';
import { readGitOpsOwners } from '../../cluster/deployers.ts';
import { planHandback, type HandbackPlan } from '../../cluster/handback.ts';
import { DECLARED_STATE } from '../../cluster/kinds.ts';
import { readClusterState, type ClusterClient } from '../../cluster/read.ts';
import { finalizerRemoval, type Edit } from '../../model/lifecycle/edits.ts';
import { scaleUpSleeper } from '../../model/lifecycle/replicas.ts';
import { asksForXfam } from '../../model/sharing/selection.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { refuse } from '../../util/errors.ts';
import { count, listOf } from '../../util/text.ts';
import { readInventory, type Inventory } from './inventory.ts';

export interface UninstallPlan {
  readonly state: ClusterState;
  readonly inventory: Inventory;
  /** Undefined if the cluster has no Crossplane to hand the packages to. */
  readonly handback: HandbackPlan | undefined;
}

/** Only reads. Rejects while removing xfam would finish a deletion, or let Crossplane do what xfam holds back. */
export async function planUninstall(cluster: ClusterClient): Promise<UninstallPlan> {
  const [state, inventory] = await Promise.all([
    readClusterState(cluster, [...DECLARED_STATE, DEPLOYMENTS, PODS, CONFIG_MAPS]),
    readInventory(cluster),
  ]);
  const { crossplane, manager } = state.environment;
  const hasCrossplane = crossplane !== undefined || manager === 'crossplane' || state.revisions.some(isHandedOver);
  const handback = hasCrossplane ? await planHandback(cluster) : undefined;
  refuse('xfam cannot be uninstalled yet', describeWaitingDeletions(state));
  return { state, inventory, handback };
}

function describeWaitingDeletions(state: ClusterState): string[] {
  return [...state.list(FAMILIES), ...state.packages.filter(hasProtectionFinalizer)]
    .filter(isDeleting)
    .map(
      ({ kind, metadata }) =>
        `${kind} ${metadata.name} is being deleted. Let xfam finish that, or annotate it with ${ON_DELETE}=Orphan.`,
    );
}

/** Scales up the Deployments of the providers that sleep, as nothing would wake them later. */
export function wakeEdits({ state }: UninstallPlan): Edit[] {
  return state.packages.flatMap((pkg) => scaleUpSleeper(keyOf(pkg), state));
}

/**
 * Removes the finalizers that no controller would ever remove, as they would block deletions for good. Without
 * Crossplane, CRDs and revisions keep their owner `kube-system`, so deleting a Provider still deletes no object.
 */
export function finalizerEdits({ state, inventory, handback }: UninstallPlan): Edit[] {
  const remove = (objects: readonly KubeObject[], finalizer: string) =>
    objects.flatMap((object) => finalizerRemoval(object, finalizer) ?? []);
  const families = remove(state.list(FAMILIES), FAMILY_FINALIZER);
  // With no trace of xfam in the cluster, the finalizers below are those of a Crossplane that was uninstalled.
  const wasInstalled = inventory.toDelete.length > 0 || state.packages.some(hasProtectionFinalizer);
  if (handback || !wasInstalled) return families;
  return [
    ...families,
    ...remove(state.packages, PROTECTION_FINALIZER),
    ...remove(state.revisions, REVISION_FINALIZER),
    ...remove(state.lock ? [state.lock] : [], LOCK_FINALIZER),
  ];
}

/** One sentence for each change. Empty if nothing of xfam's is left to remove. */
export function describeChanges(plan: UninstallPlan): string[] {
  const { state, inventory, handback } = plan;
  const countKinds = (objects: readonly KubeObject[]) =>
    listOf(
      [...groupBy(objects, ({ kind }) => kind)].map(([kind, all]) =>
        count(all.length, kind, `${kind.replace(/y$/, 'ie')}s`),
      ),
      20,
    );
  const edited = new Set(handback?.batches.flat().map(({ object }) => object.metadata.uid));
  const handedBack = state.packages.filter(({ metadata }) => edited.has(metadata.uid));
  const finalized = finalizerEdits(plan).map(({ object }) => object);
  const woken = state.packages.filter((pkg) => scaleUpSleeper(keyOf(pkg), state).length > 0);
  return [
    woken.length > 0 && `Start the pods of the providers that sleep: ${listOf(namesOf(woken))}.`,
    edited.size > 0 &&
      `Hand ${listOf(namesOf(handedBack)) || 'the CRDs'} back to Crossplane. From then on, deleting a Provider deletes its resources.`,
    finalized.length > 0 && `Remove xfam's finalizers from ${countKinds(finalized)}.`,
    inventory.toDelete.length > 0 && `Delete xfam's own objects: ${countKinds(inventory.toDelete)}.`,
  ].filter((line) => line !== false);
}

/** What the user should know before agreeing. */
export function describeWarnings({ inventory, handback }: UninstallPlan): string[] {
  const [owner] = inventory.deployments.flatMap(readGitOpsOwners).filter(({ ambiguous }) => !ambiguous);
  const gitOps =
    owner &&
    `${owner.tool} ${owner.kind} ${owner.name} deploys xfam, and will install it again. Suspend or remove that first.`;
  return [...(gitOps ? [gitOps] : []), ...(handback?.warnings ?? [])];
}

/** One sentence for each thing that stays in the cluster. */
export function describeRemains({ state, inventory, handback }: UninstallPlan): string[] {
  const families = namesOf(state.list(FAMILIES));
  const labelled = namesOf([...state.packages, ...state.list(FAMILIES)].filter(asksForXfam));
  const trimmed = state
    .list(ACTIVATION_POLICIES)
    .filter((policy) => policy.metadata.name === TRIM_POLICY || annotationOf(policy, BEFORE_TRIM) !== undefined);
  return [
    "Every package, every provider's CRD and every resource stays, and the providers keep running.",
    handback?.hasHandover && 'Crossplane may restart the pod of each Provider that it gets back, once.',
    labelled.length > 0 &&
      `The label ${MANAGED_LABEL}=true stays on ${listOf(labelled, 3)}. Unless you will install xfam again, remove it, in Git too.`,
    !handback &&
      state.packages.length > 0 &&
      'Nothing upgrades the packages until xfam is installed again. Before you install Crossplane instead, run xfam release.',
    handback &&
      state.environment.manager !== 'crossplane' &&
      'Crossplane is not running. Start it, so that it manages the packages.',
    families.length > 0 &&
      `ProviderFamily ${listOf(families)} stays, and has no effect. Its members stay as plain Providers, even if you delete it. Add them to Git.`,
    trimmed.length > 0 &&
      `The activation policy ${listOf(namesOf(trimmed))} stays trimmed. To bring the removed kinds back, run xfam trim --undo.`,
    inventory.stopCount > 0 && 'The providers that xfam stop halted stay at zero replicas.',
    inventory.userRoles.length > 0 &&
      "The ClusterRoles crossplane-admin, -edit, -view and -browse stay, as users may be bound to them. Crossplane's chart can adopt them.",
  ].filter((line) => typeof line === 'string');
}
