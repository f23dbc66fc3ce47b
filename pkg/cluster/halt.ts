// What `xfam stop` and `xfam resume` do to runtimes. They scale the Deployments themselves, so they need no manager.
import pLimit from 'p-limit';
import { CRDS, DEPLOYMENTS, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, type Deployment } from '../../apis/builtin.ts';
import { summarize } from '../../apis/crd.ts';
import { IMAGE_CONFIGS } from '../../apis/image-config.ts';
import { controllerOf, isOwnedBy, type KubeObject } from '../../apis/kubernetes.ts';
import { annotationOf, labelOf, MEMBER_LABEL } from '../../apis/marks.ts';
import { PROVIDERS, type Provider } from '../../apis/package.ts';
import { packageNameOf, PROVIDER_REVISIONS, type ProviderRevision } from '../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../apis/runtime-config.ts';
import type { Kube } from '../kube/api.ts';
import { hasStatus } from '../kube/errors.ts';
import { familyOf } from '../rbac/membership.ts';
import { replicasOf, runtimeSettings } from '../runtime/settings.ts';
import { covers, SUSPENDED, type StopTarget } from '../runtime/stops.ts';
import { UserError } from '../util/errors.ts';
import { listOf } from '../util/text.ts';
import { listIfServed } from './snapshot.ts';

const CONCURRENCY = 8;

export interface Fleet {
  readonly providers: readonly Provider[];
  readonly runtimes: readonly Runtime[];
}

export interface Runtime {
  readonly provider: Provider | undefined;
  readonly revision: ProviderRevision;
  readonly deployments: readonly Deployment[];
}

export async function readFleet(kube: Kube, namespace: string): Promise<Fleet> {
  const [providers, revisions, deployments] = await Promise.all([
    listIfServed(kube.objects(PROVIDERS)),
    listIfServed(kube.objects(PROVIDER_REVISIONS)),
    kube.objects(DEPLOYMENTS).list({ namespace }),
  ]);
  const byName = new Map(providers.map((provider) => [provider.metadata.name, provider]));
  const runtimes = revisions.map((revision) => ({
    provider: byName.get(packageNameOf(revision)),
    revision,
    deployments: deployments.filter((deployment) => isOwnedBy(deployment, revision)),
  }));
  return { providers, runtimes };
}

/** Throws on a name that matches nothing: in an incident, a typing error must not pass for a stop. */
export function checkTargets({ providers, runtimes }: Fleet, targets: readonly StopTarget[]): void {
  const known = {
    package: new Set([
      ...providers.map(({ metadata }) => metadata.name),
      ...runtimes.map(({ revision }) => packageNameOf(revision)),
    ]),
    family: new Set(
      [
        ...runtimes.map(({ revision }) => familyOf(revision)),
        ...providers.map((provider) => labelOf(provider, MEMBER_LABEL)),
      ].flatMap((name) => name ?? []),
    ),
  };
  const unknown = targets.find(({ scope, name }) => !known[scope].has(name));
  if (!unknown) return;
  const { scope, name } = unknown;
  const choices =
    known[scope].size > 0 ? `The cluster has ${listOf([...known[scope]].sort(), 10)}.` : 'The cluster has none.';
  const hint = known.family.has(name) ? `It is a family: use --family ${name}.` : choices;
  throw new UserError(`There is no ${scope === 'package' ? 'Provider' : 'family'} named ${name}. ${hint}`);
}

export function coveredBy(targets: readonly StopTarget[], { runtimes }: Fleet): Runtime[] {
  return runtimes.filter(({ revision, provider }) => targets.some((target) => covers(target, revision, provider)));
}

export async function scaleDown(kube: Kube, runtimes: readonly Runtime[]): Promise<void> {
  await scale(
    kube,
    runtimes.flatMap(({ deployments }) => deployments.map((deployment) => ({ deployment, replicas: 0 }))),
  );
}

/** Back to what the runtime config asks for. One that is suspended, or has no usable config, is left to the manager. */
export async function scaleUp(kube: Kube, runtimes: readonly Runtime[]): Promise<void> {
  const [imageConfigs, configs] = await Promise.all([
    listIfServed(kube.objects(IMAGE_CONFIGS)),
    listIfServed(kube.objects(RUNTIME_CONFIGS)),
  ]);
  const runtimeConfig = (name: string) => configs.find(({ metadata }) => metadata.name === name);
  const changes = runtimes.flatMap(({ revision, deployments }) => {
    const settings = runtimeSettings(revision, { imageConfigs, runtimeConfig });
    if (typeof settings === 'string') return [];
    return deployments
      .filter((deployment) => annotationOf(deployment, SUSPENDED) === undefined)
      .map((deployment) => ({ deployment, replicas: replicasOf(settings) }));
  });
  await scale(kube, changes);
}

async function scale(kube: Kube, changes: readonly { deployment: Deployment; replicas: number }[]): Promise<void> {
  await sideBySide(changes, async ({ deployment: { metadata }, replicas }) => {
    try {
      await kube.objects(DEPLOYMENTS).patch(metadata.name, { spec: { replicas } }, { namespace: metadata.namespace });
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
    }
  });
}

export interface WebhookLoss {
  /** CRDs whose conversion these runtimes serve. */
  readonly conversions: readonly string[];
  /** Admission webhook configurations that they serve. */
  readonly admissions: readonly string[];
}

export async function webhooksOf(kube: Kube, runtimes: readonly Runtime[]): Promise<WebhookLoss> {
  const uids = new Set(runtimes.map(({ revision }) => revision.metadata.uid));
  const controlled = (objects: readonly KubeObject[]) =>
    objects.filter((object) => uids.has(controllerOf(object)?.uid ?? '')).map(({ metadata }) => metadata.name);
  const [crds, validating, mutating] = await Promise.all([
    kube.metadata(CRDS).list(),
    kube.metadata(VALIDATING_WEBHOOKS).list(),
    kube.metadata(MUTATING_WEBHOOKS).list(),
  ]);
  const converted = await sideBySide(controlled(crds), async (name) => {
    const crd = await kube.objects(CRDS).get(name);
    return crd && summarize(crd).conversionWebhook ? [name] : [];
  });
  return { conversions: converted.flat(), admissions: [...new Set(controlled([...validating, ...mutating]))] };
}

function sideBySide<T, R>(items: readonly T[], work: (item: T) => Promise<R>): Promise<R[]> {
  const limit = pLimit(CONCURRENCY);
  return Promise.all(items.map((item) => limit(() => work(item))));
}
