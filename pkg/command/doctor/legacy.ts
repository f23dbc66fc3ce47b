// Finds settings that only Crossplane 1 reads: short package names, ControllerConfigs and `spec.controller`.
import { annotationOf, DIGEST } from '../../../apis/metadata.ts';
import { keyOf, providerKey, type Package, type Provider } from '../../../apis/package.ts';
import { isActive, packageNameOf, type ProviderRevision, type Revision } from '../../../apis/revision.ts';
import { hasRegistry, sourceOf } from '../../client/oci/reference.ts';
import {
  convertControllerConfig,
  RUNTIME_CONTAINER,
  type ControllerConfig,
  type ControllerConfigUse,
} from '../../cluster/controller-config.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';
import { runtimeSettings } from '../../model/runtime/settings.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { sameJson } from '../../util/hash.ts';
import { listOf } from '../../util/text.ts';
import type { Diagnosis, Repair } from './diagnosis.ts';

export function legacyFindings(state: ClusterState, uses: ReadonlyMap<string, ControllerConfigUse>): Diagnosis[] {
  const running = state.revisions.filter((one) => one.kind === 'ProviderRevision').filter(isActive);
  return [
    ...state.packages.flatMap((pkg) => missingRegistryFinding(state, pkg) ?? []),
    ...controllerConfigFindings(state, uses),
    ...running.flatMap((revision) => leftoverConfigRefFinding(state, revision) ?? []),
    ...running.flatMap((revision) => controllerSectionFinding(state, revision) ?? []),
  ];
}

/**
 * Reports a package whose `spec.package` names no registry. Crossplane 1 matches dependencies by their exact text, so
 * there is no repair while a package depends on the short name: Crossplane would install a duplicate for that package.
 */
function missingRegistryFinding(state: ClusterState, pkg: Package): Diagnosis | undefined {
  const reference = pkg.spec.package;
  if (hasRegistry(settingsFor(reference, state.imageConfigs).image)) return undefined;
  // The pod's image shows which registry Crossplane filled in.
  const [registry, ...path] = sourceOf(deployedImage(state, state.currentRevision(keyOf(pkg))) ?? '').split('/');
  const { defaultRegistry } = state.crossplaneTraits;
  const assumed = path.join('/') === sourceOf(reference) ? registry : state.environment.crossplane && defaultRegistry;
  const qualified = assumed && `${assumed}/${reference}`;
  const dependents = (state.lock?.packages ?? []).filter(({ dependencies }) =>
    dependencies.some((needed) => needed.package === sourceOf(reference)),
  );
  const first =
    dependents.length > 0
      ? ` First upgrade ${listOf(dependents.map(({ name }) => name))} to a version whose dependency names the registry, or Crossplane installs a duplicate.`
      : '';
  return {
    code: 'MissingRegistry',
    subject: keyOf(pkg),
    severity: 'warning',
    summary: `${pkg.kind} ${pkg.metadata.name} names no registry in ${reference}.`,
    cause: 'Only Crossplane 1 fills one in. xfam leaves such a package as it is, and does not call it healthy.',
    remedy: `Set spec.package of ${pkg.metadata.name} to ${qualified ?? `REGISTRY/${reference}`}.${first}`,
    repair:
      qualified && dependents.length === 0
        ? { patches: [{ object: pkg, patch: { spec: { package: qualified } } }] }
        : undefined,
  };
}

/** Reports a revision whose image or extra permissions come from `spec.controller` in its package's metadata. */
function controllerSectionFinding(state: ClusterState, revision: ProviderRevision): Diagnosis | undefined {
  if (annotationOf(revision, DIGEST)) return undefined;
  const name = packageNameOf(revision);
  const image = findUnexplainedImage(state, revision);
  const requests = revision.status?.permissionRequests?.length;
  if (!image && !requests) return undefined;
  const needs = [
    image && { what: `runs the image ${image}`, how: 'name that image in its DeploymentRuntimeConfig' },
    requests && {
      what: 'asks for further permissions',
      how: `grant its account the rules in status.permissionRequests of ${revision.metadata.name}`,
    },
  ].filter((need) => typeof need === 'object');
  return {
    code: 'LegacyController',
    subject: name,
    severity: 'warning',
    summary: `${name} ${needs.map(({ what }) => what).join(', and ')}.`,
    cause: 'Its package says so in spec.controller, which only Crossplane 1 reads.',
    remedy: `Before you leave Crossplane 1, upgrade ${name}, or ${needs.map(({ how }) => how).join(' and ')}.`,
  };
}

/** Returns the image of a revision's Deployment if it is neither the package nor set by a config. */
function findUnexplainedImage(state: ClusterState, revision: ProviderRevision): string | undefined {
  const settings = runtimeSettings(revision, state);
  const image = deployedImage(state, revision);
  if (!image || typeof settings === 'string' || revision.spec.controllerConfigRef) return undefined;
  const configured = settings.template.template?.spec?.containers?.find(({ name }) => name === RUNTIME_CONTAINER);
  // Compare only the last path segment, because admission webhooks often rewrite images to a mirror.
  const lastSegment = (reference: string) => sourceOf(reference).split('/').at(-1);
  return configured?.image || lastSegment(image) === lastSegment(settings.images.pinned) ? undefined : image;
}

function deployedImage(state: ClusterState, revision: Revision | undefined): string | undefined {
  return state.deploymentsOf(revision)[0]?.spec?.template.spec?.containers[0]?.image;
}

function controllerConfigFindings(state: ClusterState, uses: ReadonlyMap<string, ControllerConfigUse>): Diagnosis[] {
  return [...uses].flatMap(([provider, { name, config }]): Diagnosis[] => {
    const pkg = state.packageOf(providerKey(provider));
    if (pkg?.kind !== 'Provider') return [];
    const repair = config && planConfigConversion(state, pkg, config);
    return [
      {
        code: 'ControllerConfig',
        subject: provider,
        severity: 'warning',
        summary: `${provider} uses ControllerConfig ${name}${config ? '' : ', which does not exist'}.`,
        cause:
          'Only Crossplane 1 reads it. Crossplane 2 would run the pod without those settings, and xfam leaves it as it is.',
        remedy: `Move the settings of ${provider} to a DeploymentRuntimeConfig, which may restart its pod, and remove spec.controllerConfigRef.`,
        repair,
      },
    ];
  });
}

/** Reports a revision that keeps `controllerConfigRef` after its Provider has dropped it, which Crossplane 1 never mends. */
function leftoverConfigRefFinding(state: ClusterState, revision: ProviderRevision): Diagnosis | undefined {
  const { metadata, spec } = revision;
  const pkg = state.packageOf(providerKey(packageNameOf(revision)));
  if (!spec.controllerConfigRef || pkg?.kind !== 'Provider' || pkg.spec.controllerConfigRef) return undefined;
  return {
    code: 'ControllerConfig',
    subject: metadata.name,
    severity: 'warning',
    summary: `Revision ${metadata.name} still uses ControllerConfig ${spec.controllerConfigRef.name}, although its Provider does not.`,
    cause: 'Crossplane 1 copies spec.controllerConfigRef to the revision, and never removes it there.',
    remedy: `Remove spec.controllerConfigRef from ${metadata.name}, which may restart its pod.`,
    repair: { patches: [{ object: revision, patch: { spec: { controllerConfigRef: null } } }] },
  };
}

/** Builds the repair that creates a DeploymentRuntimeConfig from `config` and points the Provider at it. */
function planConfigConversion(state: ClusterState, pkg: Provider, config: ControllerConfig): Repair | undefined {
  const base = pkg.spec.runtimeConfigRef.name;
  const name = base === 'default' ? config.metadata.name : `${base}-${config.metadata.name}`;
  // Never overwrite a different runtime config of that name. Reuse an identical one, from another Provider's repair.
  const [converted] = [name, `${name}-converted`]
    .map((candidate) => convertControllerConfig(config, state.runtimeConfig(base), candidate))
    .filter(({ metadata, spec }) => sameJson(spec, state.runtimeConfig(metadata.name)?.spec ?? spec));
  if (!converted) return undefined;
  const { imagePullPolicy, imagePullSecrets = [] } = config.spec;
  const secrets = new Set([...(pkg.spec.packagePullSecrets ?? []), ...imagePullSecrets].map((secret) => secret.name));
  const spec = {
    controllerConfigRef: null,
    runtimeConfigRef: { name: converted.metadata.name },
    packagePullPolicy: imagePullPolicy === 'Always' ? imagePullPolicy : undefined,
    packagePullSecrets: secrets.size > 0 ? [...secrets].map((secret) => ({ name: secret })) : undefined,
  };
  // Crossplane 1 copies `controllerConfigRef` to revisions but never removes it there, so patch those too.
  const stale = state
    .revisionsOf(keyOf(pkg))
    .filter((one) => one.kind === 'ProviderRevision' && one.spec.controllerConfigRef);
  return {
    create: state.runtimeConfig(converted.metadata.name) ? undefined : converted,
    patches: [pkg, ...stale].map((object) => ({ object, patch: { spec } })),
  };
}
