// The flags of every command that talks to a registry, and what they open.
import { Option, type Command } from 'commander';
import type { SourceCluster } from '../pkg/cluster/source-settings.ts';
import type { SourceOptions } from '../pkg/cluster/source.ts';
import type { RegistryClient } from '../pkg/client/oci/registry.ts';
import type { PackageSource } from '../pkg/format/xpkg/source.ts';
import { repeated } from './options.ts';

export interface RegistryFlags {
  readonly cacheDir?: string;
  readonly cacheSize?: string;
  readonly caBundlePath?: string;
  readonly registryCa?: readonly string[];
  readonly plainHttp?: readonly string[];
  readonly registryTimeout?: string;
  readonly userAgent?: string;
  readonly trustedRoot?: string;
  readonly allowUnloggedSignatures?: boolean;
}

export function withRegistryFlags(command: Command): Command {
  const options = [
    new Option('--xpkg-cache-dir, --cache-dir <folder>', 'where packages are cached (default: ~/.cache/xfam)').env(
      'XFAM_CACHE_DIR',
    ),
    new Option('--cache-size <size>', 'how large the cache may grow').env('XFAM_CACHE_SIZE').default('1Gi'),
    new Option('--ca-bundle-path <file>', 'more CAs to trust for every registry').env('CA_BUNDLE_PATH'),
    new Option('--registry-ca <host=file>', 'a CA to trust for one registry; may be repeated').argParser(repeated),
    new Option('--plain-http <host>', 'a registry that may be used without TLS; may be repeated').argParser(repeated),
    new Option('--registry-timeout <duration>', 'how long a registry may be silent').default('30s'),
    new Option('--user-agent <text>', 'how to introduce xfam to registries').env('USER_AGENT'),
    new Option('--trusted-root <file>', 'a Sigstore trusted root, in place of the public one').env('XFAM_TRUSTED_ROOT'),
    new Option('--allow-unlogged-signatures', 'accept a signature by a key without a transparency log entry'),
  ];
  for (const option of options) command.addOption(option.helpGroup('Registry options:'));
  return command;
}

/** Reads the flags, the files that they name and the environment. `xfam run` hands the result to `watchedSource`. */
export async function sourceOptions(flags: RegistryFlags): Promise<Omit<SourceOptions, 'settings'>> {
  const { readSourceOptions } = await import('./source-options.ts');
  return readSourceOptions(flags, process.env);
}

/** With a cluster, its ImageConfigs and pull secrets apply, as they do for the manager. */
export async function openSource(flags: RegistryFlags, cluster?: SourceCluster): Promise<PackageSource> {
  const { createSource } = await import('../pkg/cluster/source.ts');
  const { settingsOf } = await import('../pkg/cluster/source-settings.ts');
  return createSource({ ...(await sourceOptions(flags)), settings: settingsOf(cluster) });
}

export async function openRegistry(flags: RegistryFlags): Promise<RegistryClient> {
  const { RegistryClient } = await import('../pkg/client/oci/registry.ts');
  return new RegistryClient(await sourceOptions(flags));
}
