// Conversion webhooks that nothing answers.
import type { Deployment, Service } from '../../../apis/builtin.ts';
import { groupBy } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import type { Trial } from './conversions.ts';
import type { Diagnosis } from './diagnosis.ts';

/** Of a CRD with several versions. With one, the webhook is never called. */
export interface Conversion {
  readonly crd: string;
  /** `<namespace>/<name>`, or a URL. */
  readonly service: string;
  readonly trial: Trial;
  /** The key of the package that has the CRD. */
  readonly package?: string;
}

export interface Backends {
  readonly namespace: string;
  readonly services: readonly Service[];
  readonly deployments: readonly Deployment[];
  /** The names of the Services that have a ready endpoint. */
  readonly ready: ReadonlySet<string>;
}

/** Only a conversion that failed is a problem. Where none could be tried, a webhook with no pod is a warning. */
export function deadWebhooks(conversions: readonly Conversion[], backends: Backends | undefined): Diagnosis[] {
  return [...groupBy(conversions, ({ service }) => service)].flatMap(([service, group]): Diagnosis[] => {
    const failed = group.flatMap(({ crd, trial }) => (typeof trial === 'object' ? [{ crd, ...trial }] : []));
    const dead = backends && whyDead(service, backends);
    if (failed.length === 0 && (!dead || group.some(({ trial }) => trial === 'works'))) return [];
    const crds = (failed.length > 0 ? failed : group).map(({ crd }) => crd);
    return [
      {
        code: 'DeadConversionWebhook',
        severity: failed.length > 0 ? 'problem' : 'warning',
        summary: `Nothing converts ${listOf(crds, 3)}. Reading an object in another version than it is stored in fails, which can also stall the garbage collector.`,
        cause: [
          dead,
          failed[0] ? `A conversion was tried: ${failed[0].failure}` : 'No object could be read to try it on.',
        ]
          .filter(Boolean)
          .join(' '),
        remedy: `Get the provider behind ${service} to answer: look at its pod, its log and its certificate.`,
        packages: [...new Set(group.flatMap((one) => one.package ?? []))],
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
