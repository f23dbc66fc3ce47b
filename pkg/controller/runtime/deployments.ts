// Creates, updates and removes a revision's Deployment, and writes the ServiceAccount that its pods run as.
import pLimit from 'p-limit';
import { SERVICE_ACCOUNTS, type Deployment, DEPLOYMENTS, type Pod } from '../../../apis/builtin.ts';
import { isDeleting, isOwnedBy } from '../../../apis/kubernetes.ts';
import { annotationOf, KEPT_ACCOUNT, stateAnnotations } from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import type { Cache } from '../../client/kube/api.ts';
import { converge, remove } from '../../client/kube/converge.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import { editOf } from '../../model/lifecycle/edits.ts';
import { describeAccountConflict, accountInputs, nextAccount } from '../../model/runtime/account.ts';
import type { Availability } from '../../model/runtime/availability.ts';
import {
  mustBeRecreated,
  nextDeployment,
  recordAcceptedSpec,
  type WantedDeployment,
} from '../../model/runtime/drift.ts';
import { abandonedDeployments, findPredecessorWorkload } from '../../model/runtime/ownership.ts';
import { accountName, managesAccount, type RuntimeSettings } from '../../model/runtime/settings.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { sameJson } from '../../util/hash.ts';
import type { Context } from '../context.ts';

/**
 * Watches Deployments, and returns a function that gives the generation at which one's spec last changed, as far as
 * this process has seen.
 */
export function trackSpecGenerations(deployments: Cache<Deployment>): (deployment: Deployment) => number {
  const unchanged = new Map<string | undefined, { generation?: number; since: number }>();
  const specGeneration = ({ metadata: { uid, generation } }: Deployment) => {
    const known = unchanged.get(uid);
    return known && known.generation === generation ? known.since : (generation ?? 0);
  };
  deployments.subscribe((after, before) => {
    if (!before) return;
    const { uid } = before.metadata;
    if (after && after.metadata.uid === uid && sameJson(after.spec, before.spec)) {
      unchanged.set(uid, { generation: after.metadata.generation, since: specGeneration(before) });
    } else {
      unchanged.delete(uid);
    }
  });
  return specGeneration;
}

/**
 * Writes the revision's Deployment and returns it. While a Deployment or pod that it replaces still exists, returns a
 * not-ready result that names that object.
 */
export async function reconcileDeployment(
  context: Context,
  state: ClusterState,
  wanted: WantedDeployment,
): Promise<Deployment | Availability> {
  const deployments = context.cluster.cacheOf(DEPLOYMENTS);
  const { name } = wanted.deployment.metadata;
  const { revision } = wanted;
  for (const abandoned of abandonedDeployments(state, revision)) await stopDeployment(deployments, abandoned);
  const found = deployments.get(name);
  const running = found && isOwnedBy(found, revision) && found.spec?.replicas !== 0;
  const predecessor = running ? undefined : findPredecessorWorkload(state, revision);
  if (predecessor) return waitingForDeletion(predecessor, context.namespace);

  const live =
    (await removeObsoleteDeployments(context, state, wanted)) ??
    [deployments.get(name)].find((one) => one && isDeleting(one));
  if (live) return waitingForDeletion(live, context.namespace);

  const written = await converge(deployments, name, (present) => nextDeployment(present, wanted));
  const settled = recordAcceptedSpec(written, wanted.deployment);
  const edit = editOf(written, { metadata: { annotations: settled.metadata.annotations } });
  return edit ? patchIfUnchanged(deployments, edit) : written;
}

/**
 * Scales the Deployment to zero, and deletes it once its pods are gone. Resolves to whether it was deleted. The pods
 * are not left to the garbage collector, which up to Kubernetes 1.31 stops while a conversion webhook is down.
 */
export async function stopDeployment(
  deployments: Cache<Deployment>,
  live: Deployment,
  pods: readonly Pod[] = [],
): Promise<boolean> {
  const { metadata, spec, status } = live;
  const hasReplicaSet = annotationOf(live, 'deployment.kubernetes.io/revision') !== undefined;
  if (hasReplicaSet || pods.length > 0) {
    if (spec?.replicas !== 0) await deployments.patch(metadata.name, { spec: { replicas: 0 } });
    const isDown = spec?.replicas === 0 && status?.observedGeneration === metadata.generation && !status?.replicas;
    if (!isDown || pods.length > 0) return false;
  }
  await remove(deployments, live);
  return true;
}

/**
 * Removes the revision's Deployments that have another name or selector than the wanted one, after a dry run shows that
 * the wanted one would be accepted. Returns one that is still stopping.
 */
async function removeObsoleteDeployments(
  context: Context,
  state: ClusterState,
  { revision, deployment }: WantedDeployment,
) {
  const sameName = state.get(DEPLOYMENTS, deployment.metadata.name);
  const candidates = new Set([...state.deploymentsOf(revision), ...(sameName ? [sameName] : [])]);
  const obsolete = [...candidates].filter((live) => mustBeRecreated(live, deployment) && !isDeleting(live));
  if (obsolete.length === 0) return undefined;

  try {
    await context.kube.objects(DEPLOYMENTS).create(deployment, { namespace: context.namespace, dryRun: true });
  } catch (error) {
    if (!hasStatus(error, 409)) throw error;
  }
  for (const live of obsolete) if (!(await stopDeployment(context.cluster.cacheOf(DEPLOYMENTS), live))) return live;
  return undefined;
}

function waitingForDeletion(
  { kind, metadata }: Pick<Deployment, 'kind' | 'metadata'>,
  namespace: string,
): Availability {
  const subject = `${kind.toLowerCase()} ${metadata.name}`;
  return {
    ready: false,
    message: `The deployment starts once the earlier ${subject} is gone. See: kubectl -n ${namespace} describe ${subject}`,
  };
}

/**
 * Returns the function that writes a revision's ServiceAccount. That function resolves to a warning, if there is one.
 */
export function createAccountReconciler({ cluster, serviceAccount }: Context) {
  // Packages write a shared account one at a time, or a whole family would conflict on its resourceVersion.
  const sharedLimit = pLimit(1);

  return async (settings: RuntimeSettings, state: ClusterState): Promise<string | undefined> => {
    const name = accountName(settings);
    const live = state.get(SERVICE_ACCOUNTS, name);
    if (!managesAccount(settings))
      return live ? undefined : `ServiceAccount ${name}, which the pod template names, does not exist.`;

    const inputs = accountInputs(settings, state, serviceAccount);
    const write = () => converge(cluster.cacheOf(SERVICE_ACCOUNTS), name, (present) => nextAccount(present, inputs));
    await recordKeptAccount(cluster, settings, state);
    await (name === settings.defaultAccount ? write() : sharedLimit(write));
    return describeAccountConflict(inputs);
  };
}

/** Copies the kept account's name to the Provider, where it survives the deletion of a revision or a restore without one. */
async function recordKeptAccount(cluster: Context['cluster'], { revision }: RuntimeSettings, state: ClusterState) {
  const provider = state.packageOf(packageKeyOf(revision));
  const kept = annotationOf(revision, KEPT_ACCOUNT);
  if (!provider || isDeleting(provider) || annotationOf(provider, KEPT_ACCOUNT) === kept) return;
  const annotations = kept === undefined ? { [KEPT_ACCOUNT]: null } : stateAnnotations({ [KEPT_ACCOUNT]: kept });
  await cluster.cacheOf(PROVIDERS).patch(provider.metadata.name, { metadata: { annotations } });
}
