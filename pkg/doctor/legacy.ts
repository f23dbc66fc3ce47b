// Providers that still use a ControllerConfig, which neither Crossplane 2 nor xfam reads.
import type { Provider } from '../../apis/package.ts';
import {
  convertControllerConfig,
  type ControllerConfig,
  type ControllerConfigUse,
} from '../cluster/controller-config.ts';
import { providerKey, type Scene } from '../cluster/scene.ts';
import { sameJson } from '../util/hash.ts';
import type { Finding, Repair } from './finding.ts';

export function controllerConfigFindings(scene: Scene, uses: ReadonlyMap<string, ControllerConfigUse>): Finding[] {
  return [...uses].flatMap(([provider, { name, config }]): Finding[] => {
    const pkg = scene.packageOf(providerKey(provider));
    if (pkg?.kind !== 'Provider') return [];
    const repair = config && conversion(scene, pkg, config);
    return [
      {
        code: 'ControllerConfig',
        severity: 'warning',
        summary: `${provider} uses ControllerConfig ${name}${config ? '' : ', which does not exist'}.`,
        cause: 'Only Crossplane 1 reads it. After an upgrade or a takeover, the pod would run without those settings.',
        remedy: `Move the settings of ${provider} to a DeploymentRuntimeConfig, which may restart its pod, and remove spec.controllerConfigRef.`,
        repair,
      },
    ];
  });
}

function conversion({ runtimeConfigs }: Scene, pkg: Provider, config: ControllerConfig): Repair | undefined {
  const named = (name: string) => runtimeConfigs.find(({ metadata }) => metadata.name === name);
  const base = pkg.spec.runtimeConfigRef.name;
  const name = base === 'default' ? config.metadata.name : `${base}-${config.metadata.name}`;
  // A config that is in the way is never overwritten. One that says the same came from a sibling's repair.
  const [converted] = [name, `${name}-converted`]
    .map((candidate) => convertControllerConfig(config, named(base), candidate))
    .filter(({ metadata, spec }) => sameJson(spec, named(metadata.name)?.spec ?? spec));
  if (!converted) return undefined;
  const { imagePullPolicy, imagePullSecrets = [] } = config.spec;
  const secrets = new Set([...(pkg.spec.packagePullSecrets ?? []), ...imagePullSecrets].map((secret) => secret.name));
  const spec = {
    controllerConfigRef: null,
    runtimeConfigRef: { name: converted.metadata.name },
    packagePullPolicy: imagePullPolicy === 'Always' ? imagePullPolicy : undefined,
    packagePullSecrets: secrets.size > 0 ? [...secrets].map((secret) => ({ name: secret })) : undefined,
  };
  return {
    create: named(converted.metadata.name) ? undefined : converted,
    patches: [{ object: pkg, patch: { spec } }],
  };
}
