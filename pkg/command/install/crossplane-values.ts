// Derives the chart values that let xfam reach the same registries as the Crossplane that it is installed beside.
import { posix } from 'node:path';
import type { Deployment, ServiceAccount } from '../../../apis/builtin.ts';
import type { Values } from './helm.ts';

export interface InheritedValues {
  readonly values: Values & { readonly imagePullSecrets: readonly string[] };
  /** Crossplane's settings that cannot be copied, each with the way to set it. */
  readonly warnings: readonly string[];
}

const PROXY_VARIABLES = { https: 'HTTPS_PROXY', http: 'HTTP_PROXY', noProxy: 'NO_PROXY' };

/** Copies the pull secrets, the CA bundle and the proxy of Crossplane's Deployment and ServiceAccount. */
export function inheritFromCrossplane(deployment: Deployment, account: ServiceAccount | undefined): InheritedValues {
  const pod = deployment.spec?.template.spec;
  const container = pod?.containers.find(({ args }) => args?.includes('core')) ?? pod?.containers[0];
  const variable = (name: string) => container?.env?.find((it) => it.name.toUpperCase() === name);
  const warnings: string[] = [];

  const proxy: Record<string, string> = {};
  for (const [key, name] of Object.entries(PROXY_VARIABLES)) {
    const { value = '', valueFrom } = variable(name) ?? {};
    // `--export` prints these values for Git, so a URL with a password is not copied.
    if (valueFrom || value.includes('@')) warnings.push(`Crossplane's ${name} is not copied. Set proxy.${key}.`);
    else if (value) proxy[key] = value;
  }

  const flag = /--ca-bundle-path[= ](\S+)/.exec(container?.args?.join(' ') ?? '');
  const bundlePath = flag?.[1] ?? variable('CA_BUNDLE_PATH')?.value;
  const registryCaBundleConfig = container?.volumeMounts
    ?.flatMap(({ name, mountPath, subPath = '' }) => {
      const configMap = pod?.volumes?.find((volume) => volume.name === name)?.configMap;
      const file = bundlePath && posix.join(subPath, posix.relative(mountPath, bundlePath));
      if (!configMap || !file || file.startsWith('..')) return [];
      return { name: configMap.name, key: configMap.items?.find(({ path }) => path === file)?.key ?? file };
    })
    .at(0);
  if (bundlePath && !registryCaBundleConfig)
    warnings.push(`Crossplane's CA bundle ${bundlePath} is not in a ConfigMap. Give it with --ca-bundle-path.`);

  const secrets = [...(account?.imagePullSecrets ?? []), ...(pod?.imagePullSecrets ?? [])];
  const values = {
    imagePullSecrets: [...new Set(secrets.flatMap(({ name }) => name ?? []))],
    ...(registryCaBundleConfig && { registryCaBundleConfig }),
    ...(Object.keys(proxy).length > 0 && { proxy }),
  };
  return { values, warnings };
}
