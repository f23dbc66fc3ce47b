// Conversion webhooks that nothing answers.
import type { Deployment, Service } from '../../apis/builtin.ts';
import type { Census } from '../lifecycle/deletion.ts';
import { groupBy } from '../util/collections.ts';
import { listOf } from '../util/text.ts';
import type { Finding } from './finding.ts';

export interface Conversion {
  readonly crd: string;
  /** `<namespace>/<name>`. */
  readonly service: string;
  /** It has, or has stored objects in, more than one version. Otherwise the webhook is never called. */
  readonly needed: boolean;
}

export interface Backends {
  readonly namespace: string;
  readonly services: readonly Service[];
  readonly deployments: readonly Deployment[];
  /** The names of the Services that have a ready endpoint. */
  readonly ready: ReadonlySet<string>;
}

export function deadWebhooks(conversions: readonly Conversion[], backends: Backends, usage: Census): Finding[] {
  const called = conversions.filter(({ needed }) => needed);
  return [...groupBy(called, ({ service }) => service)].flatMap(([service, group]): Finding[] => {
    const crds = group.map(({ crd }) => crd);
    const failure = crds.map((crd) => usage.get(crd)).find((found) => typeof found === 'object');
    const cause = whyDead(service, backends) ?? (failure && `Its objects cannot be listed: ${failure.unknown}`);
    if (cause === undefined) return [];
    const used = crds.filter((crd) => usage.get(crd) !== 0);
    return [
      {
        code: 'DeadConversionWebhook',
        severity: used.length > 0 ? 'problem' : 'warning',
        summary: `Nothing converts ${listOf(used.length > 0 ? used : crds, 3)}. Reading an object in another version than it is stored in fails, which can also stall the garbage collector.`,
        cause,
        remedy: `Bring the provider behind ${service} back, or activate another package that holds these CRDs.`,
      },
    ];
  });
}

function whyDead(service: string, { namespace, services, deployments, ready }: Backends): string | undefined {
  const [home, name = ''] = service.split('/');
  if (home !== namespace || ready.has(name)) return undefined;
  const found = services.find(({ metadata }) => metadata.name === name);
  if (!found) return `Its Service, ${service}, does not exist.`;
  const selector = Object.entries(found.spec?.selector ?? {});
  const behind = deployments.filter(
    ({ spec }) =>
      selector.length > 0 && selector.every(([key, value]) => spec?.template.metadata?.labels?.[key] === value),
  );
  if (behind.some(({ status }) => status?.availableReplicas)) return undefined;
  return behind[0]
    ? `Deployment ${behind[0].metadata.name} has no available pod.`
    : `No pod stands behind its Service, ${service}.`;
}
