// Finds the Deployments, Services and pods of a package, and name clashes with those of other workloads.
import { type Deployment, DEPLOYMENTS, isLivePod, PODS, type Service, SERVICES } from '../../../apis/builtin.ts';
import { controllerOf, isOwnedBy, type KubeObject, type StringMap } from '../../../apis/kubernetes.ts';
import { labelOf, PROVIDER_LABEL, REVISION_LABEL } from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import type { Package } from '../../../apis/package.ts';
import { packageNameOf, PROVIDER_REVISIONS, type ProviderRevision } from '../../../apis/revision.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { deploymentName, hasNothingToRun, runtimeSettings, serviceName, type RuntimeSettings } from './settings.ts';

/** The settings from which a revision's runtime is built, or a message that says why it cannot be built. */
export function usableSettings(
  state: ClusterState,
  revision: ProviderRevision,
  provider: Package | undefined,
): RuntimeSettings | string {
  const legacy = provider && 'controllerConfigRef' in provider.spec && provider.spec.controllerConfigRef;
  if (legacy) {
    return `The deployment is left as it is, as it would lose the settings of ControllerConfig ${legacy.name}. Convert them with xfam doctor --fix.`;
  }
  const settings = runtimeSettings(revision, state);
  return typeof settings === 'string' ? settings : (describeNameClash(state, settings) ?? settings);
}

/** Why the revision's runtime cannot be built. Undefined if it can, or if xfam builds none for this revision. */
export function runtimeObstacle(
  state: ClusterState,
  revision: ProviderRevision,
  provider: Package | undefined,
): string | undefined {
  if (state.environment.externalRuntime || hasNothingToRun(revision)) return undefined;
  const settings = usableSettings(state, revision, provider);
  return typeof settings === 'string' ? settings : undefined;
}

/** A message if the wanted Deployment or Service has the name of one that belongs to another workload. */
function describeNameClash(state: ClusterState, settings: RuntimeSettings): string | undefined {
  const { revision, config } = settings;
  const deployment = state.get(DEPLOYMENTS, deploymentName(settings));
  const service = state.get(SERVICES, serviceName(settings));
  const candidates = [
    { object: deployment, selector: deployment?.spec?.selector.matchLabels ?? {}, field: 'deploymentTemplate' },
    { object: service, selector: service?.spec?.selector, field: 'serviceTemplate' },
  ];
  for (const { object, selector, field } of candidates) {
    const owner = object && describeForeignOwner(state, object, selector, revision);
    if (!owner) continue;
    return (
      `${object.kind} ${object.metadata.name} belongs to ${owner}. Give this package another name for it, in ` +
      `spec.${field}.metadata.name of its DeploymentRuntimeConfig (now ${config.metadata.name}).`
    );
  }
  return undefined;
}

/**
 * Names the owner of a Deployment or Service, such as `Provider s3`. Undefined if the revision's package may use it.
 */
function describeForeignOwner(
  state: ClusterState,
  object: KubeObject,
  selector: StringMap | undefined,
  revision: ProviderRevision,
) {
  const controller = controllerOf(object);
  if (!controller) return selector && !(REVISION_LABEL in selector) ? 'another workload' : undefined;
  if (controller.kind !== revision.kind) return `${controller.kind} ${controller.name}`;
  const other = state.get(PROVIDER_REVISIONS, controller.name);
  return other && packageNameOf(other) !== packageNameOf(revision) ? `Provider ${packageNameOf(other)}` : undefined;
}

/** The webhook Services that a package or its revisions own, under any name. */
export function listPackageServices(state: ClusterState, key: string): Service[] {
  const owned = new Set(
    [state.packageOf(key), ...state.revisionsOf(key)].flatMap((owner) => state.ownedBy(SERVICES, owner)),
  );
  return [...owned].filter(({ spec }) => spec?.selector?.[REVISION_LABEL] !== undefined);
}

/** The package's Deployments whose revision no longer exists, and which were not garbage-collected. */
export function abandonedDeployments(state: ClusterState, revision: ProviderRevision): Deployment[] {
  return state.labelled(DEPLOYMENTS, PROVIDER_LABEL, packageNameOf(revision)).filter((deployment) => {
    const name = deployment.spec?.selector.matchLabels?.[REVISION_LABEL];
    const controller = controllerOf(deployment);
    const isRevisionsOrUnowned = controller === undefined || controller.kind === revision.kind;
    return (
      isRevisionsOrUnowned &&
      name !== undefined &&
      !state.get(PROVIDER_REVISIONS, name) &&
      !isOwnedBy(deployment, revision)
    );
  });
}

/** A Deployment or pod of another revision of the same package. While one exists, this revision must not start. */
export function findPredecessorWorkload(state: ClusterState, revision: ProviderRevision): KubeObject | undefined {
  const others = state
    .revisionsOf(packageKeyOf(revision))
    .filter(({ metadata }) => metadata.name !== revision.metadata.name);
  const orphanedPods = state.labelled(PODS, PROVIDER_LABEL, packageNameOf(revision)).filter((pod) => {
    const owner = labelOf(pod, REVISION_LABEL) ?? '';
    return isLivePod(pod) && owner !== revision.metadata.name && !state.get(PROVIDER_REVISIONS, owner);
  });
  return [...others.flatMap((other) => [...state.deploymentsOf(other), ...state.podsOf(other)]), ...orphanedPods][0];
}
