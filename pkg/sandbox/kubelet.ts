// There is no kubelet, so this reports every Deployment as available without running it.
import { DEPLOYMENTS, type Deployment } from '../../apis/builtin.ts';
import type { Caches } from '../kube/api.ts';
import { createQueue } from '../kube/queue.ts';
import { SILENT } from '../util/logger.ts';

export interface Kubelet {
  /** Reports the Deployments that match as unavailable, those that exist already too. Replaces the previous choice. */
  keepUnavailable(matches: (deployment: Deployment) => boolean): void;
}

export async function startKubelet(caches: Caches, namespace: string, signal: AbortSignal): Promise<Kubelet> {
  const deployments = await caches.objects(DEPLOYMENTS, { namespace });
  let unavailable: (deployment: Deployment) => boolean = () => false;

  async function report(name: string): Promise<void> {
    const deployment = deployments.get(name);
    if (!deployment) return;
    const status = statusOf(deployment, !unavailable(deployment));
    const { observedGeneration, conditions } = deployment.status ?? {};
    const current = observedGeneration === status.observedGeneration;
    if (current && conditions?.[0]?.status === status.conditions[0]?.status) return;
    await deployments.patch(name, { status }, { subresource: 'status' });
  }

  const queue = createQueue('kubelet', report, { concurrency: 4, signal, log: SILENT });
  deployments.subscribe((after) => after && queue.add(after.metadata.name));
  return {
    keepUnavailable(matches) {
      unavailable = matches;
      for (const { metadata } of deployments.list()) queue.add(metadata.name);
    },
  };
}

function statusOf({ metadata, spec }: Deployment, available: boolean) {
  const replicas = spec?.replicas ?? 1;
  const ready = available ? replicas : 0;
  const verdict = available
    ? { status: 'True', reason: 'MinimumReplicasAvailable' }
    : { status: 'False', reason: 'MinimumReplicasUnavailable' };
  return {
    observedGeneration: metadata.generation,
    replicas,
    updatedReplicas: replicas,
    readyReplicas: ready,
    availableReplicas: ready,
    conditions: [{ type: 'Available', ...verdict }],
  };
}
