// Stands in for the Deployment controller and the kubelet. A Deployment that nothing runs is reported available.
import { DEPLOYMENTS, type Deployment } from '../../../apis/builtin.ts';
import type { Caches } from '../../client/kube/api.ts';
import { createQueue } from '../../client/kube/queue.ts';
import { SILENT } from '../../util/logger.ts';

/**
 * Starts or stops the process for a Deployment, which is undefined once deleted, and resolves to whether the process is
 * ready. Resolves to undefined for a Deployment that it does not run. Calls `requeue` when readiness may have changed.
 */
export type PodRunner = (
  name: string,
  deployment: Deployment | undefined,
  requeue: (delayMs: number) => void,
) => Promise<boolean | undefined>;

export interface Kubelet {
  /** Reports the Deployments that match as unavailable, those that exist already too. Replaces the previous choice. */
  keepUnavailable(matches: (deployment: Deployment) => boolean): void;
  /** Sets what runs the Deployments that are created from now on. */
  runPodsWith(runner: PodRunner): void;
}

export async function startKubelet(caches: Caches, namespace: string, signal: AbortSignal): Promise<Kubelet> {
  const deployments = await caches.objects(DEPLOYMENTS, { namespace });
  let unavailable: (deployment: Deployment) => boolean = () => false;
  let runPod: PodRunner | undefined;

  async function report(name: string): Promise<void> {
    const deployment = deployments.get(name);
    const ready = await runPod?.(name, deployment, (delayMs) => queue.add(name, delayMs));
    if (!deployment) return;
    const status = statusOf(deployment, ready ?? !unavailable(deployment));
    const { observedGeneration, conditions } = deployment.status ?? {};
    const current = observedGeneration === status.observedGeneration;
    if (current && conditions?.[0]?.status === status.conditions[0]?.status) return;
    await deployments.patch(name, { status }, { subresource: 'status' });
  }

  const queue = createQueue('kubelet', report, { concurrency: 4, signal, log: SILENT });
  deployments.subscribe((after, before) => queue.add((after ?? before)?.metadata.name ?? ''));
  return {
    keepUnavailable(matches) {
      unavailable = matches;
      for (const { metadata } of deployments.list()) queue.add(metadata.name);
    },
    runPodsWith: (runner) => void (runPod = runner),
  };
}

function statusOf({ metadata, spec }: Deployment, available: boolean) {
  const replicas = spec?.replicas ?? 1;
  const ready = available ? replicas : 0;
  const condition = available
    ? { status: 'True', reason: 'MinimumReplicasAvailable' }
    : { status: 'False', reason: 'MinimumReplicasUnavailable' };
  return {
    observedGeneration: metadata.generation,
    replicas,
    updatedReplicas: replicas,
    readyReplicas: ready,
    availableReplicas: ready,
    conditions: [{ type: 'Available', ...condition }],
  };
}
