// Decides whether an object that a ResourceQuota refuses now would fit once the old pods have stopped.
import type * as k8s from '@kubernetes/client-node';
import { parseQuantity } from '../../util/quantity.ts';

/**
 * Whether `copies` new objects fit the quota after the `leaving` pods are gone. `answer` is the API server's refusal of
 * one such object. False if that refusal is not about a quota.
 */
export function fitsOnceReplaced(
  answer: string,
  copies: number,
  leaving: readonly (k8s.V1PodSpec | undefined)[],
): boolean {
  const figures = /exceeded quota: .*requested: (\S+), used: (\S+), limited: (\S+)/.exec(answer)?.slice(1);
  const [requested, used, limited] = (figures ?? []).map((list) => new URLSearchParams(list.replaceAll(',', '&')));
  if (!requested) return false;
  return [...requested].every(([name, amount]) => {
    const after =
      parseQuantity(used?.get(name) ?? 0) - quotaFreedByPods(name, leaving) + copies * parseQuantity(amount);
    // Sums of millicores are not exact in floating point.
    return after <= parseQuantity(limited?.get(name) ?? 0) + 1e-9;
  });
}

/** How much of the quota resource `name`, such as `limits.cpu`, is freed by deleting `pods` and their Deployment. */
function quotaFreedByPods(name: string, pods: readonly (k8s.V1PodSpec | undefined)[]): number {
  if (name === 'count/deployments.apps') return 1;
  if (name === 'pods' || name === 'count/pods') return pods.length;
  const resource = name.replace(/^(limits|requests)\./, '');
  return pods
    .flatMap((pod) => pod?.containers ?? [])
    .map(({ resources: { limits, requests } = {} }) =>
      name.startsWith('limits.') ? limits : { ...limits, ...requests },
    )
    .reduce((sum, amounts) => sum + parseQuantity(amounts?.[resource] ?? 0), 0);
}

/** A pod's memory request in bytes, as the scheduler counts it: sidecars add up, other init containers run one at a time, and a limit stands in for a request. */
export function podMemoryRequest(pod: k8s.V1PodSpec | undefined): number {
  const request = ({ resources }: Pick<k8s.V1Container, 'resources'>) =>
    bytesOf(resources?.requests?.['memory'] ?? resources?.limits?.['memory']);
  let [sidecars, peak] = [0, 0];
  for (const container of pod?.initContainers ?? []) {
    peak = Math.max(peak, sidecars + request(container));
    if (container.restartPolicy === 'Always') sidecars += request(container);
  }
  return (
    bytesOf(pod?.resources?.requests?.['memory']) ||
    Math.max(peak, sidecars + (pod?.containers ?? []).reduce((total, one) => total + request(one), 0))
  );
}

/** A quantity that is absent or invalid counts as 0. */
function bytesOf(quantity: string | number = 0): number {
  return Math.ceil(parseQuantity(quantity)) || 0;
}
