// What `xfam stop` and `xfam resume` do to runtimes. They scale the Deployments themselves, so they need no manager.
import { CRDS, DEPLOYMENTS, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, type Deployment } from '../../../apis/builtin.ts';
import { IMAGE_CONFIGS } from '../../../apis/image-config.ts';
import { isControlledBy, namesOf, type KubeObject } from '../../../apis/kubernetes.ts';
import { annotationOf, labelOf, MEMBER_LABEL } from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { packageNameOf, PROVIDER_REVISIONS, type ProviderRevision } from '../../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { convertsByWebhook } from '../../format/crd/spec.ts';
import type { Kube } from '../../client/kube/api.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { familyOf } from '../../model/rbac/membership.ts';
import { replicasOf, runtimeSettings } from '../../model/runtime/settings.ts';
import { stopApplies, SUSPENDED, type StopTarget } from '../../model/runtime/stops.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { UserError } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { listOf } from '../../util/text.ts';
import type { AnyResource } from '../../cluster/kinds.ts';
import { readClusterState, type ClusterClient } from '../../cluster/read.ts';

const CONCURRENCY = 8;

/** Throws if a name matches no Provider or family, so that a typing error in an incident does not pass for a stop. */
export function checkTargets(state: ClusterState, targets: readonly StopTarget[]): void {
  const [providers, revisions] = [state.list(PROVIDERS), state.list(PROVIDER_REVISIONS)];
  const known = {
    package: new Set([...namesOf(providers), ...revisions.map(packageNameOf)]),
    family: new Set(
      [...revisions.map(familyOf), ...providers.map((provider) => labelOf(provider, MEMBER_LABEL))].flatMap(
        (name) => name ?? [],
      ),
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

/** Reads only the kinds that a stop needs, so that the command is quick in an incident. */
export function readRuntimes(client: ClusterClient): Promise<ClusterState> {
  return readClusterState(client, [PROVIDERS, PROVIDER_REVISIONS, DEPLOYMENTS, IMAGE_CONFIGS, RUNTIME_CONFIGS]);
}

/** The provider revisions to which any of the stops applies. */
export function coveredBy(targets: readonly StopTarget[], state: ClusterState): ProviderRevision[] {
  const isCovered = (revision: ProviderRevision) =>
    targets.some((target) => stopApplies(target, revision, state.packageOf(packageKeyOf(revision))));
  return state.list(PROVIDER_REVISIONS).filter(isCovered);
}

/** Scales the revisions' Deployments to zero. */
export async function scaleDown(
  kube: Kube,
  state: ClusterState,
  revisions: readonly ProviderRevision[],
): Promise<void> {
  await patchReplicas(
    kube,
    revisions.flatMap((revision) => state.deploymentsOf(revision).map((deployment) => ({ deployment, replicas: 0 }))),
  );
}

/**
 * Scales the revisions' Deployments back to the replicas of their runtime config. Skips a Deployment that is at zero
 * for another reason than a stop, and a revision whose config is unusable.
 */
export async function scaleUp(kube: Kube, state: ClusterState, revisions: readonly ProviderRevision[]): Promise<void> {
  const changes = revisions.flatMap((revision) => {
    const settings = runtimeSettings(revision, state);
    if (typeof settings === 'string') return [];
    return state
      .deploymentsOf(revision)
      .filter((deployment) => annotationOf(deployment, SUSPENDED) === undefined)
      .map((deployment) => ({ deployment, replicas: replicasOf(settings) }));
  });
  await patchReplicas(kube, changes);
}

async function patchReplicas(
  kube: Kube,
  changes: readonly { deployment: Deployment; replicas: number }[],
): Promise<void> {
  await mapParallel(changes, CONCURRENCY, async ({ deployment: { metadata }, replicas }) => {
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

/** Lists the conversion and admission webhooks that fail while the revisions' pods are stopped. */
export async function webhooksServedBy(kube: Kube, revisions: readonly ProviderRevision[]): Promise<WebhookLoss> {
  const controlled = (objects: readonly KubeObject[]) =>
    namesOf(objects.filter((object) => revisions.some((revision) => isControlledBy(object, revision))));
  const [crds = [], ...configurations] = await Promise.all(
    [CRDS, VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS].map((resource: AnyResource) => kube.metadata(resource).list()),
  );
  const converted = await mapParallel(controlled(crds), CONCURRENCY, async (name) => {
    const crd = await kube.objects(CRDS).get(name);
    return crd && convertsByWebhook(crd) ? [name] : [];
  });
  return { conversions: converted.flat(), admissions: [...new Set(controlled(configurations.flat()))] };
}
