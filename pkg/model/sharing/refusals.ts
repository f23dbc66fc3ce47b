// Why xfam cannot take a Provider over from the running Crossplane. Each message gives the step that mends it.
import { oldestCrossplaneThat } from '../../../apis/crossplane-versions.ts';
import { providerKey, type Provider } from '../../../apis/package.ts';
import { PROVIDER_REVISIONS, type ProviderRevision } from '../../../apis/revision.ts';
import { hasRegistry, tryParseReference, versionOf } from '../../client/oci/reference.ts';
import { valueAt } from '../../format/manifests/document.ts';
import { listOf } from '../../util/text.ts';
import { RUNTIME_CONTAINER } from '../runtime/pods.ts';
import type { ClusterState } from '../state/cluster-state.ts';

/** Why no Provider can be handed over under the cluster's version of Crossplane. */
export function versionRefusal(state: ClusterState): string | undefined {
  if (state.crossplaneTraits.allowsHandover) return undefined;
  const oldest = oldestCrossplaneThat('allowsHandover');
  const version = state.environment.crossplane?.version ?? 'an older version';
  return `A handover needs Crossplane ${oldest} or later, and the cluster runs ${version}. Upgrade Crossplane.`;
}

/** Finds a feature of Crossplane 1 that `provider` relies on, and that xfam lacks, as Crossplane 2 does. */
export function providerRefusal(provider: Provider, state: ClusterState): string | undefined {
  const { hasControllerConfigs, defaultRegistry = 'REGISTRY' } = state.crossplaneTraits;
  const { metadata, spec } = provider;
  const subject = `Provider ${metadata.name}`;
  if (!hasRegistry(spec.package))
    return `${subject} names no registry. Set its spec.package to ${defaultRegistry}/${spec.package}, as xfam doctor --fix does.`;
  if (spec.controllerConfigRef)
    return `${subject} uses ControllerConfig ${spec.controllerConfigRef.name}. Convert that to a DeploymentRuntimeConfig, as xfam doctor --fix does.`;

  // The spec can keep those two after an upgrade to Crossplane 2. What follows, only Crossplane 1 acts on.
  if (!hasControllerConfigs) return undefined;
  const revision = state.get(
    PROVIDER_REVISIONS,
    state.committedRevision(providerKey(metadata.name))?.metadata.name ?? '',
  );
  if (!revision) return undefined;
  if (revision.spec.controllerConfigRef || !hasRegistry(revision.spec.image))
    return `Crossplane has yet to apply the last change to ${subject}. Check that Crossplane runs, and that the Provider is not paused.`;
  if (revision.status?.permissionRequests?.length)
    return `The package of ${subject} asks for permissions in spec.controller, which xfam does not grant. Upgrade to a release without them, and bind its ServiceAccount to a ClusterRole of your own.`;
  const image = controllerImage(revision, state);
  if (image !== undefined)
    return `${subject} runs ${image}, which its package names in spec.controller. xfam runs the package's own image unless told otherwise. Set that image for the container ${RUNTIME_CONTAINER} in the Provider's DeploymentRuntimeConfig.`;
  const shortNames = state.dependenciesOf(revision).filter((dependency) => !hasRegistry(dependency.package));
  if (shortNames.length === 0 || spec.skipDependencyResolution) return undefined;
  return `The package of ${subject} depends on ${listOf(shortNames.map((dependency) => dependency.package))} with no registry in the name. Upgrade to a release that names the registry, or set spec.skipDependencyResolution.`;
}

/** The image that the revision's pod runs, if that is neither the package nor the choice of a runtime config. */
function controllerImage(revision: ProviderRevision, state: ClusterState): string | undefined {
  const { containers } = state.deploymentsOf(revision)[0]?.spec?.template.spec ?? {};
  const running = containers?.find(({ name }) => name === RUNTIME_CONTAINER)?.image;
  const config = state.runtimeConfig(revision.spec.runtimeConfigRef.name);
  const configured = valueAt(config, ['spec', 'deploymentTemplate', 'spec', 'template', 'spec', 'containers']);
  const setsImage = (container: unknown) =>
    valueAt(container, ['name']) === RUNTIME_CONTAINER && Boolean(valueAt(container, ['image']));
  if (running === undefined || (Array.isArray(configured) && configured.some(setsImage))) return undefined;
  // Crossplane normalises the reference, and drops the tag beside a digest.
  const normalise = (text: string) => {
    const reference = tryParseReference(text);
    return reference && `${reference.registry}/${reference.repository} ${versionOf(reference)}`;
  };
  return normalise(running) === normalise(revision.status?.resolvedImage ?? revision.spec.image) ? undefined : running;
}
