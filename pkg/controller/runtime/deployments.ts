// Keeps a revision's Deployment.
import { type Deployment, DEPLOYMENTS, type Pod } from '../../../apis/builtin.ts';
import { isDeleting, isOwnedBy } from '../../../apis/kubernetes.ts';
import { annotationOf } from '../../../apis/metadata.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import type { Cache } from '../../client/kube/api.ts';
import { converge, remove } from '../../client/kube/converge.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { editOf } from '../../model/lifecycle/edits.ts';
import type { Availability } from '../../model/runtime/availability.ts';
import { renderDeployment } from '../../model/runtime/deployment.ts';
import { hasOtherSelector, nextDeployment, settle, type WantedDeployment } from '../../model/runtime/drift.ts';
import { abandonedDeployments, predecessorOf } from '../../model/runtime/ownership.ts';
import type { RuntimeSettings } from '../../model/runtime/settings.ts';
import { SUSPENDED } from '../../model/runtime/stops.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { sameJson } from '../../util/hash.ts';
import type { Context } from '../context.ts';

export interface Halt {
  readonly stopped: boolean;
  readonly suspended: boolean;
}

/** Gives the generation at which a Deployment's spec last changed, as far as this process has seen. */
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

/** Resolves to the Deployment as it is stored or, while it must not start, to what it waits for. */
export async function keepDeployment(
  context: Context,
  state: ClusterState,
  settings: RuntimeSettings,
  halt: Halt,
): Promise<Deployment | Availability> {
  const deployments = context.cluster.cacheOf(DEPLOYMENTS);
  const wanted = wantedDeployment(settings, context.namespace, halt);
  const { name } = wanted.deployment.metadata;
  const { revision } = settings;
  for (const abandoned of abandonedDeployments(state, revision)) await stopDeployment(deployments, abandoned);
  const found = deployments.get(name);
  const running = found && isOwnedBy(found, revision) && found.spec?.replicas !== 0;
  const predecessor = running ? undefined : predecessorOf(state, revision);
  if (predecessor) return waitingFor(predecessor, context.namespace);

  const live =
    (await removeReplaced(context, state, wanted)) ?? [deployments.get(name)].find((one) => one && isDeleting(one));
  if (live) return waitingFor(live, context.namespace);

  const written = await converge(deployments, name, (present) => nextDeployment(present, wanted));
  const settled = settle(written, wanted.deployment);
  const edit = editOf(written, { metadata: { annotations: settled.metadata.annotations } });
  return edit ? patchIfUnchanged(deployments, edit) : written;
}

/**
 * Scales to zero, and deletes only once the pods have gone. Up to Kubernetes 1.31, the garbage collector would not
 * remove them: it stops while a conversion webhook is down. Resolves to whether it was deleted.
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

function wantedDeployment(settings: RuntimeSettings, namespace: string, halt: Halt): WantedDeployment {
  const template = halt.stopped || halt.suspended ? { ...settings.template, replicas: 0 } : settings.template;
  const rendered = renderDeployment({ ...settings, template }, namespace);
  const annotations = { ...rendered.metadata.annotations, ...(halt.suspended && { [SUSPENDED]: 'true' }) };
  return {
    revision: settings.revision,
    deployment: { ...rendered, metadata: { ...rendered.metadata, annotations } },
    inherited: settings.pinnedImage ? renderDeployment({ ...settings, pinnedImage: undefined }, namespace) : undefined,
  };
}

/** Deletes what the wanted Deployment replaces, once the API server has agreed to that. Gives one that is still stopping. */
async function removeReplaced(context: Context, state: ClusterState, { revision, deployment }: WantedDeployment) {
  const replaced = (live: Deployment) =>
    live.metadata.name !== deployment.metadata.name || hasOtherSelector(live, deployment);
  const namesake = state.get(DEPLOYMENTS, deployment.metadata.name);
  const candidates = new Set([...state.deploymentsOf(revision), ...(namesake ? [namesake] : [])]);
  const doomed = [...candidates].filter((live) => replaced(live) && !isDeleting(live));
  if (doomed.length === 0) return undefined;

  try {
    await context.kube.objects(DEPLOYMENTS).create(deployment, { namespace: context.namespace, dryRun: true });
  } catch (error) {
    if (!hasStatus(error, 409)) throw error;
  }
  for (const live of doomed) if (!(await stopDeployment(context.cluster.cacheOf(DEPLOYMENTS), live))) return live;
  return undefined;
}

function waitingFor({ kind, metadata }: Pick<Deployment, 'kind' | 'metadata'>, namespace: string): Availability {
  const subject = `${kind.toLowerCase()} ${metadata.name}`;
  return {
    ready: false,
    message: `The deployment starts once the earlier ${subject} is gone. See: kubectl -n ${namespace} describe ${subject}`,
  };
}
