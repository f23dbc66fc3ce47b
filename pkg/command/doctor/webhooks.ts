// Finds conversion webhooks, and admission webhooks of a stopped Crossplane, that do not answer.
import { DEPLOYMENTS, SERVICES, VALIDATING_WEBHOOKS, type Deployment, type Service } from '../../../apis/builtin.ts';
import { preferredResource, type CrdSummary } from '../../../apis/crd.ts';
import { type KubeObject, type Resource, namesOf } from '../../../apis/kubernetes.ts';
import { labelOf } from '../../../apis/metadata.ts';
import type { Kube } from '../../client/kube/api.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import type { ClusterClient } from '../../cluster/read.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { messageOf } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import type { Diagnosis } from './diagnosis.ts';

/** The test result for a CRD with several versions. With one version, the webhook is never called. */
export interface Conversion {
  readonly crd: string;
  /** `<namespace>/<name>`, or a URL. */
  readonly service: string;
  readonly result: ConversionResult;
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

/**
 * Reports a problem for each webhook Service where a conversion failed. Where none could be tried, a Service without a
 * pod is a warning.
 */
export function conversionWebhookFindings(
  conversions: readonly Conversion[],
  backends: Backends | undefined,
): Diagnosis[] {
  return [...groupBy(conversions, ({ service }) => service)].flatMap(([service, group]): Diagnosis[] => {
    const failed = group.flatMap(({ crd, result }) => (typeof result === 'object' ? [{ crd, ...result }] : []));
    const dead = backends && explainMissingBackend(service, backends);
    if (failed.length === 0 && (!dead || group.some(({ result }) => result === 'works'))) return [];
    const crds = (failed.length > 0 ? failed : group).map(({ crd }) => crd);
    return [
      {
        code: 'DeadConversionWebhook',
        subject: service,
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

/** Explains why no pod serves a webhook Service. Undefined if one does, or if the Service is in another namespace. */
function explainMissingBackend(
  service: string,
  { namespace, services, deployments, ready }: Backends,
): string | undefined {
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
    : `No Deployment matches the selector of its Service, ${service}.`;
}

/** `untried`: there is no object to convert, or none that the user may read. */
export type ConversionResult = 'works' | 'untried' | { readonly failure: string };

/** The API server waits longer than this for a webhook that does not answer. */
const CONVERSION_TIMEOUT_MS = 10_000;

/**
 * Tests a CRD's conversion webhook by getting one stored object in every served version. A list would not test it,
 * because the API server may answer a list from its cache.
 */
export async function tryConversion(kube: Kube, crd: CrdSummary): Promise<ConversionResult> {
  const stored = preferredResource(crd);
  const signal = AbortSignal.timeout(CONVERSION_TIMEOUT_MS);
  try {
    for await (const [sample] of stored ? kube.metadata(stored).pages({ pageSize: 1, signal }) : []) {
      if (!sample || !stored) continue;
      const { name, namespace } = sample.metadata;
      for (const version of crd.versions.filter(({ served }) => served)) {
        await kube.metadata({ ...stored, version: version.name }).get(name, { namespace, signal });
      }
      return 'works';
    }
    return 'untried';
  } catch (error) {
    if (hasStatus(error, 403)) return 'untried';
    return {
      failure: signal.aborted ? `no answer came within ${CONVERSION_TIMEOUT_MS / 1000} seconds` : messageOf(error),
    };
  }
}

/** The ValidatingWebhookConfigurations that Crossplane's pod serves. Only Crossplane 1 has the first. */
const CROSSPLANE_WEBHOOKS = ['crossplane', 'crossplane-no-usages'];

/** Reports Crossplane's admission webhooks once xfam has taken over, as they then refuse every request they cover. */
export async function stoppedCrossplaneFindings(kube: Kube, state: ClusterState): Promise<Diagnosis[]> {
  if (state.mode !== 'standalone') return [];
  const found = await Promise.all(CROSSPLANE_WEBHOOKS.map((name) => kube.metadata(VALIDATING_WEBHOOKS).get(name)));
  return namesOf(found.filter((configuration) => configuration !== undefined)).map((name) => ({
    code: 'DeadAdmissionWebhook',
    subject: name,
    severity: 'problem',
    summary: `ValidatingWebhookConfiguration ${name} refuses every ${name === 'crossplane' ? 'write of an XRD or a Composition' : 'deletion of an object that is labelled crossplane.io/in-use'}.`,
    cause: 'Crossplane served this webhook, and no longer runs.',
    remedy: `Run kubectl delete validatingwebhookconfiguration ${name}. Crossplane creates it again when it starts.`,
  }));
}

interface EndpointSlice extends KubeObject {
  readonly endpoints?: readonly { readonly conditions?: { readonly ready?: boolean } }[] | null;
}

const SLICES: Resource<EndpointSlice> = {
  group: 'discovery.k8s.io',
  version: 'v1',
  kind: 'EndpointSlice',
  plural: 'endpointslices',
  namespaced: true,
};

/** Reads the Services, Deployments and ready endpoints that could serve a conversion webhook. */
export async function readWebhookBackends({ kube, namespace }: ClusterClient, state: ClusterState): Promise<Backends> {
  const deployments = state.list(DEPLOYMENTS);
  const [services, slices] = await Promise.all([
    kube.objects(SERVICES).list({ namespace }),
    kube.objects(SLICES).list({ namespace }),
  ]);
  const serving = slices.filter(({ endpoints }) => endpoints?.some(({ conditions }) => conditions?.ready !== false));
  return {
    namespace,
    services,
    deployments,
    ready: new Set(serving.flatMap((slice) => labelOf(slice, 'kubernetes.io/service-name') ?? [])),
  };
}
