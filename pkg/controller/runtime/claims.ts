// Whose a Deployment, a Service or a pod is, and so what may be taken over and what must be waited for.
import { controllerOf, isOwnedBy, type KubeObject, type StringMap } from '../../../apis/kubernetes.ts';
import { labelOf } from '../../../apis/marks.ts';
import { packageNameOf, type ProviderRevision } from '../../../apis/revision.ts';
import { REVISION_LABEL } from '../../runtime/deployment.ts';
import { deploymentName, serviceName, type RuntimeSettings } from '../../runtime/settings.ts';
import type { RuntimeSubject } from '../ports.ts';
import type { Watched } from './watches.ts';

/** Says so if the Deployment or the Service would overwrite one that is not this package's. */
export function nameClash(watched: Watched, settings: RuntimeSettings): string | undefined {
  const { revision, config } = settings;
  const deployment = watched.follow.deployment(deploymentName(settings), revision);
  const service = watched.follow.service(serviceName(settings), revision);
  const candidates = [
    { object: deployment, selector: deployment?.spec?.selector.matchLabels ?? {}, field: 'deploymentTemplate' },
    { object: service, selector: service?.spec?.selector, field: 'serviceTemplate' },
  ];
  for (const { object, selector, field } of candidates) {
    const holder = object && holderOf(watched, object, selector, revision);
    if (!holder) continue;
    return (
      `${object.kind} ${object.metadata.name} belongs to ${holder}. Give this package another name for it, in ` +
      `spec.${field}.metadata.name of its DeploymentRuntimeConfig (now ${config.metadata.name}).`
    );
  }
  return undefined;
}

function holderOf(watched: Watched, object: KubeObject, selector: StringMap | undefined, revision: ProviderRevision) {
  const controller = controllerOf(object);
  if (!controller) return selector && !(REVISION_LABEL in selector) ? 'another workload' : undefined;
  if (controller.kind !== revision.kind) return `${controller.kind} ${controller.name}`;
  const other = watched.revisions.get(controller.name);
  return other && packageNameOf(other) !== packageNameOf(revision) ? `Provider ${packageNameOf(other)}` : undefined;
}

/** The Services that were made for this package, under any name. */
export function servicesOf(watched: Watched, { provider, revision }: RuntimeSubject) {
  const owners = [provider, ...watched.revisionsOfPackage(packageNameOf(revision))];
  const owned = new Set(owners.flatMap((owner) => watched.servicesByOwner(owner?.metadata.uid ?? '')));
  return [...owned].filter(({ spec }) => spec?.selector?.[REVISION_LABEL] !== undefined);
}

/** The Deployments of this package's vanished revisions, which the garbage collector has not taken or never will. */
export function abandonedDeployments(watched: Watched, revision: ProviderRevision) {
  return watched.deploymentsByProvider(packageNameOf(revision)).filter((deployment) => {
    const name = deployment.spec?.selector.matchLabels?.[REVISION_LABEL];
    const controller = controllerOf(deployment);
    const made = controller === undefined || controller.kind === revision.kind;
    return made && name !== undefined && !watched.revisions.get(name) && !isOwnedBy(deployment, revision);
  });
}

/** A Deployment or a pod of another revision of the package. While there is one, this revision must not start. */
export function predecessorOf(watched: Watched, revision: ProviderRevision): KubeObject | undefined {
  const name = packageNameOf(revision);
  const others = watched.revisionsOfPackage(name).filter(({ metadata }) => metadata.name !== revision.metadata.name);
  const strays = watched.podsByProvider(name).filter((pod) => {
    const owner = labelOf(pod, REVISION_LABEL) ?? '';
    return owner !== revision.metadata.name && !watched.revisions.get(owner);
  });
  return [...others.flatMap(watched.deploymentsOf), ...others.flatMap(watched.podsOf), ...strays][0];
}
