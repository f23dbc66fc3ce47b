// What only Crossplane 1 understands. Neither Crossplane 2 nor xfam would run such a package as it runs now.
import { annotationOf, DIGEST } from '../../../apis/metadata.ts';
import { keyOf, providerKey, type Package, type Provider } from '../../../apis/package.ts';
import { isActive, packageNameOf, type ProviderRevision, type Revision } from '../../../apis/revision.ts';
import {
  convertControllerConfig,
  RUNTIME_CONTAINER,
  type ControllerConfig,
  type ControllerConfigUse,
} from '../../cluster/controller-config.ts';
import { hasRegistry, sourceOf } from '../../client/oci/reference.ts';
import { runtimeSettings } from '../../model/runtime/settings.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { sameJson } from '../../util/hash.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';
import type { Diagnosis, Repair } from './diagnosis.ts';

export function legacyFindings(state: ClusterState, uses: ReadonlyMap<string, ControllerConfigUse>): Diagnosis[] {
  const running = state.revisions.filter((one) => one.kind === 'ProviderRevision').filter(isActive);
  return [
    ...state.packages.flatMap((pkg) => missingRegistry(state, pkg) ?? []),
    ...controllerConfigFindings(state, uses),
    ...running.flatMap((revision) => controllerSection(state, revision) ?? []),
  ];
}

function missingRegistry(state: ClusterState, pkg: Package): Diagnosis | undefined {
  const reference = pkg.spec.package;
  if (hasRegistry(settingsFor(reference, state.imageConfigs).image)) return undefined;
  // The pod's image shows which registry Crossplane filled in.
  const [registry, ...path] = sourceOf(imageOf(state, state.currentRevision(keyOf(pkg))) ?? '').split('/');
  const qualified = path.join('/') === sourceOf(reference) ? `${registry}/${reference}` : undefined;
  return {
    code: 'MissingRegistry',
    severity: 'warning',
    summary: `${pkg.kind} ${pkg.metadata.name} names no registry in ${reference}.`,
    cause: 'Only Crossplane 1 fills one in. xfam leaves such a package as it is, and does not call it healthy.',
    remedy: `Set spec.package of ${pkg.metadata.name} to ${qualified ?? `REGISTRY/${reference}`}.`,
    repair: qualified ? { patches: [{ object: pkg, patch: { spec: { package: qualified } } }] } : undefined,
  };
}

/** What `spec.controller` of a package's meta document asked for. */
function controllerSection(state: ClusterState, revision: ProviderRevision): Diagnosis | undefined {
  if (annotationOf(revision, DIGEST)) return undefined;
  const name = packageNameOf(revision);
  const image = foreignImage(state, revision);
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
    severity: 'warning',
    summary: `${name} ${needs.map(({ what }) => what).join(', and ')}.`,
    cause: 'Its package says so in spec.controller, which only Crossplane 1 reads.',
    remedy: `Before you leave Crossplane 1, upgrade ${name}, or ${needs.map(({ how }) => how).join(' and ')}.`,
  };
}

/** The image of a revision's pods, where neither its package nor a config accounts for it. */
function foreignImage(state: ClusterState, revision: ProviderRevision): string | undefined {
  const settings = runtimeSettings(revision, state);
  const image = imageOf(state, revision);
  if (!image || typeof settings === 'string' || revision.spec.controllerConfigRef) return undefined;
  const configured = settings.template.template?.spec?.containers?.find(({ name }) => name === RUNTIME_CONTAINER);
  // Admission webhooks often move an image to a mirror, and leave its last segment.
  const nameOf = (reference: string) => sourceOf(reference).split('/').at(-1);
  return configured?.image || nameOf(image) === nameOf(settings.image) ? undefined : image;
}

function imageOf(state: ClusterState, revision: Revision | undefined): string | undefined {
  return state.deploymentsOf(revision)[0]?.spec?.template.spec?.containers[0]?.image;
}

function controllerConfigFindings(state: ClusterState, uses: ReadonlyMap<string, ControllerConfigUse>): Diagnosis[] {
  return [...uses].flatMap(([provider, { name, config }]): Diagnosis[] => {
    const pkg = state.packageOf(providerKey(provider));
    if (pkg?.kind !== 'Provider') return [];
    const repair = config && conversion(state, pkg, config);
    return [
      {
        code: 'ControllerConfig',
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

function conversion(state: ClusterState, pkg: Provider, config: ControllerConfig): Repair | undefined {
  const base = pkg.spec.runtimeConfigRef.name;
  const name = base === 'default' ? config.metadata.name : `${base}-${config.metadata.name}`;
  // A config that is in the way is never overwritten. One that says the same came from a sibling's repair.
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
  // Crossplane 1 hands a reference down to the revision, but never its removal.
  const stale = state
    .revisionsOf(keyOf(pkg))
    .filter((one) => one.kind === 'ProviderRevision' && one.spec.controllerConfigRef);
  return {
    create: state.runtimeConfig(converted.metadata.name) ? undefined : converted,
    patches: [pkg, ...stale].map((object) => ({ object, patch: { spec } })),
  };
}
