// Waits until the chart's pods work, and reports a pod's own cause if they do not.
import { text } from 'node:stream/consumers';
import { DEPLOYMENTS, isLivePod, PODS, type Deployment, type Pod } from '../../../apis/builtin.ts';
import { FAMILIES } from '../../../apis/family.ts';
import { apiVersionOf, isDeleting } from '../../../apis/kubernetes.ts';
import { leaseHolder, leaseExpiryTime, LEASES } from '../../../apis/lease.ts';
import { labelOf } from '../../../apis/metadata.ts';
import type { Transport } from '../../client/kube/transport.ts';
import { pathOf } from '../../client/kube/wire.ts';
import { CHART_SELECTOR } from '../../cluster/chart.ts';
import { probeGuard } from '../../cluster/guard.ts';
import { poll } from '../../cluster/poll.ts';
import type { ClusterClient } from '../../cluster/read.ts';
import { describePodFailure } from '../../model/runtime/pods.ts';
import { xfamLease } from '../../model/state/managers.ts';
import { UserError } from '../../util/errors.ts';

/** A pull or a start may fail once and then work. A failure that lasts this long ends the wait early. */
const LASTING_FAILURE_MS = 30_000;

const COMPONENT_LABEL = 'app.kubernetes.io/component';

interface Obstacle {
  readonly message: string;
  /** The pod whose log may tell more. */
  readonly pod?: Pod;
  /** Whether something has failed, and not merely not finished. */
  readonly isFailure?: boolean;
}

export interface WaitOptions {
  readonly timeoutMs: number;
  readonly progress: (line: string) => void;
}

/** Resolves once every Deployment has rolled out, a new pod holds the Lease, and the API and the guard answer. */
export async function waitForManager(cluster: ClusterClient, transport: Transport, options: WaitOptions) {
  const last: { obstacle?: Obstacle; failingSince?: number } = {};
  await poll(options.timeoutMs, async () => {
    const obstacle = await findObstacle(cluster);
    if (obstacle && obstacle.message !== last.obstacle?.message) options.progress(obstacle.message);
    last.obstacle = obstacle;
    if (obstacle?.isFailure) last.failingSince ??= Date.now();
    return !obstacle || (obstacle.isFailure === true && Date.now() - (last.failingSince ?? 0) > LASTING_FAILURE_MS);
  });
  if (!last.obstacle) return;
  const { message, pod } = last.obstacle;
  const log = pod ? await readLogTail(transport, pod) : '';
  throw new UserError(
    `The chart is installed, but xfam does not work. ${message}${log && `\nThe pod's log ends with:\n${log}`}\n` +
      'Correct the cause and run xfam install again, or remove the chart with xfam uninstall.',
  );
}

async function findObstacle({ kube, namespace }: ClusterClient): Promise<Obstacle | undefined> {
  const chartObjects = { namespace, labelSelector: CHART_SELECTOR };
  const [deployments, allPods, lease, served] = await Promise.all([
    kube.objects(DEPLOYMENTS).list(chartObjects),
    kube.objects(PODS).list(chartObjects),
    kube.objects(LEASES).get(xfamLease('packages'), { namespace }),
    kube.discover(apiVersionOf(FAMILIES)),
  ]);
  const pods = allPods.filter((pod) => isLivePod(pod) && !isDeleting(pod));
  const obstacles = deployments.flatMap((deployment) => rolloutObstacle(deployment, pods) ?? []);
  if (obstacles.length > 0) return obstacles.find(({ isFailure }) => isFailure) ?? obstacles[0];

  const isManager = ({ spec }: Deployment) => spec?.selector.matchLabels?.[COMPONENT_LABEL] === 'manager';
  if (deployments.find(isManager)?.spec?.replicas === 0) return undefined;
  const managers = pods.filter((pod) => labelOf(pod, COMPONENT_LABEL) === 'manager');
  // A holder's identity starts with its host name, which is the pod's name.
  const leader = managers.find(({ metadata }) => leaseHolder(lease)?.startsWith(`${metadata.name.slice(0, 63)}_`));
  if (!leader || leaseExpiryTime(lease) < Date.now())
    return { message: `No pod of the manager holds the Lease ${xfamLease('packages')} yet.`, pod: managers[0] };
  if (!served.some(({ kind }) => kind === FAMILIES.kind))
    return { message: 'The manager has not installed its CRDs yet.', pod: leader };
  const guard = await probeGuard(kube);
  if (guard.state !== 'failing') return undefined;
  return {
    message: `The deletion guard does not answer yet. The API server must be able to reach the manager's pods on deletionGuard.port: ${guard.cause}`,
    pod: leader,
  };
}

/** Why a Deployment's newest pod template is not yet the only one that runs. Undefined once it is, with all ready. */
export function rolloutObstacle(
  { metadata, spec, status = {} }: Deployment,
  pods: readonly Pod[],
): Obstacle | undefined {
  const waiting = `Deployment ${metadata.name} has not rolled out yet.`;
  if ((status.observedGeneration ?? 0) < (metadata.generation ?? 0)) return { message: waiting };
  const counts = [status.replicas, status.updatedReplicas, status.availableReplicas];
  if (counts.every((replicas = 0) => replicas === spec?.replicas)) return undefined;

  const refusal = status.conditions?.find(({ type }) => type === 'ReplicaFailure')?.message;
  if (refusal) return { message: `Deployment ${metadata.name} cannot create its pod: ${refusal}.`, isFailure: true };
  const selector = Object.entries(spec?.selector.matchLabels ?? {});
  // During an upgrade, only the newest pod tells how the new template does.
  const pod = pods
    .filter((it) => selector.every(([key, value]) => labelOf(it, key) === value))
    .toSorted((a, b) => (a.metadata.creationTimestamp ?? '').localeCompare(b.metadata.creationTimestamp ?? ''))
    .at(-1);
  const failure = pod && describePodFailure(pod, () => true);
  if (!failure) return { message: waiting, pod };
  // An autoscaler may take minutes to add a node, so a pod that has none has not failed.
  return { message: `Pod ${pod.metadata.name} ${failure}.`, pod, isFailure: pod.spec?.nodeName !== undefined };
}

/** Empty if the container has not started, or if the user may not read logs. */
async function readLogTail(transport: Transport, { metadata }: Pod): Promise<string> {
  const path = pathOf(PODS, metadata.namespace, metadata.name, 'log');
  const request = { method: 'GET', path, accept: '*/*', query: { container: 'xfam', tailLines: 5 } } as const;
  return (await transport.stream(request).then(text, () => '')).trim();
}
