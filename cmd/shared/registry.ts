// The flags of every command that talks to a registry, and the clients that they open.
import { X509Certificate } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Option, type Command } from 'commander';
import { VERSION } from '../../apis/version.ts';
import { proxySettingsOf } from '../../pkg/client/net/proxy.ts';
import { certificatesIn, systemAuthorities } from '../../pkg/client/net/trust.ts';
import { firstOf } from '../../pkg/client/oci/credentials.ts';
import { dockerCertificates, dockerKeychain } from '../../pkg/client/oci/docker-config.ts';
import { ecrKeychain } from '../../pkg/client/oci/ecr-keychain.ts';
import { isRegistry } from '../../pkg/client/oci/reference.ts';
import { RegistryClient } from '../../pkg/client/oci/registry.ts';
import { settingsOf, type SourceCluster } from '../../pkg/cluster/source-settings.ts';
import { createSource, type SourceOptions } from '../../pkg/cluster/source.ts';
import type { PackageSource } from '../../pkg/format/xpkg/content.ts';
import { parseDuration } from '../../pkg/util/duration.ts';
import { messageOf, UsageError } from '../../pkg/util/errors.ts';
import { parseQuantity } from '../../pkg/util/quantity.ts';
import { repeated } from './options.ts';
import { withActivityLine } from './terminal.ts';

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

/** Opens a package source. With a cluster, its ImageConfigs and pull secrets apply, as they do for the manager. */
export async function openSource(flags: RegistryFlags, cluster?: SourceCluster): Promise<PackageSource> {
  return createSource({ ...(await readSourceOptions(flags, process.env)), settings: settingsOf(cluster) });
}

export async function openRegistry(flags: RegistryFlags, onRequest?: () => void): Promise<RegistryClient> {
  return new RegistryClient({ ...(await readSourceOptions(flags, process.env)), onRequest });
}

const HOUR_MS = 3_600_000;

/**
 * Reads the registry flags, the files that they name and the environment, so that a mistake is reported before the
 * first pull.
 */
export async function readSourceOptions(
  flags: RegistryFlags,
  env: NodeJS.ProcessEnv,
): Promise<Omit<SourceOptions, 'settings'>> {
  const home = env['HOME'] ?? env['USERPROFILE'];
  const caches = env['XDG_CACHE_HOME'] || (home && join(home, '.cache'));
  const docker = env['DOCKER_CONFIG'] || (home && join(home, '.docker'));
  const logins = loginFile(docker, env);
  const local = logins ? dockerKeychain(logins, env) : undefined;
  return {
    cacheDir: flags.cacheDir ?? env['XPKG_CACHE_DIR'] ?? env['CACHE_DIR'] ?? (caches && join(caches, 'xfam')),
    cacheBytes: flags.cacheSize === undefined ? undefined : bytesOf(flags.cacheSize),
    userAgent: parseUserAgent(flags.userAgent),
    stallMs: flags.registryTimeout === undefined ? undefined : parseRegistryTimeout(flags.registryTimeout),
    ...(await tlsSettings(flags, env, docker)),
    plainHttp: flags.plainHttp?.map((host) => parseHost('--plain-http', host, 'http')),
    proxy: proxySettingsOf(env),
    keychain: (transport) => firstOf(local, ecrKeychain(env, transport)),
    trustedRoot: flags.trustedRoot ? await readTrustedRoot(flags.trustedRoot) : undefined,
    allowUnlogged: flags.allowUnloggedSignatures,
  };
}

function bytesOf(text: string): number {
  const bytes = parseQuantity(text.replace(/(?<=[KMGTi])B$/, ''));
  if (bytes >= 0 && !/[num]$/.test(text)) return bytes;
  throw new UsageError(`--cache-size takes a size such as 512Mi or 2Gi, not "${text}".`);
}

function parseRegistryTimeout(text: string): number {
  const ms = parseDuration(text) ?? 0;
  if (ms >= 1000 && ms <= HOUR_MS) return Math.round(ms);
  throw new UsageError(`--registry-timeout takes a duration from 1s to 1h, not "${text}".`);
}

function parseUserAgent(text: string | undefined): string {
  if (text && !/^[ -~]+$/.test(text)) throw new UsageError('--user-agent takes printable ASCII only.');
  return text || `xfam/${VERSION}`;
}

/** A flag's `host[:port]` as a URL spells it: in lower case, and without the scheme's default port. */
function parseHost(flag: string, text: string, scheme: string): string {
  if (!isRegistry(text)) throw new UsageError(`${flag} takes a host such as registry.example.com:5000, not "${text}".`);
  return new URL(`${scheme}://${text}`).host;
}

async function tlsSettings(flags: RegistryFlags, env: NodeJS.ProcessEnv, dockerFolder: string | undefined) {
  const { caBundlePath, registryCa = [] } = flags;
  const dockerFolders = [...(dockerFolder ? [dockerFolder] : []), '/etc/docker'];
  const hostTls = await dockerCertificates(dockerFolders.map((folder) => join(folder, 'certs.d')));
  for (const entry of registryCa) {
    const [, text, file] = /^([^=]+)=(.+)$/.exec(entry) ?? [];
    if (!text || !file) throw new UsageError(`--registry-ca takes HOST=FILE, not "${entry}".`);
    const host = parseHost('--registry-ca', text, 'https');
    const known = hostTls.get(host);
    hostTls.set(host, { ...known, ca: `${known?.ca ?? ''}\n${await readCertificates('--registry-ca', file)}` });
  }
  const bundle = caBundlePath ? await readCertificates('--ca-bundle-path', caBundlePath) : '';
  return { hostTls, caBundle: `${systemAuthorities(env)}\n${bundle}` };
}

/** The file with registry logins: Docker's config if it exists, or else Podman's, as for Crossplane and crane. */
function loginFile(dockerFolder: string | undefined, env: NodeJS.ProcessEnv): string | undefined {
  const docker = dockerFolder && join(dockerFolder, 'config.json');
  const podman = env['XDG_RUNTIME_DIR'] && join(env['XDG_RUNTIME_DIR'], 'containers', 'auth.json');
  return [docker, env['REGISTRY_AUTH_FILE'], podman].find((file) => file && existsSync(file)) ?? docker;
}

async function readCertificates(flag: string, file: string): Promise<string> {
  const blocks = certificatesIn(await readText(flag, file));
  try {
    if (blocks.length > 0) return blocks.map((block) => new X509Certificate(block).toString()).join('');
  } catch {
    throw new UsageError(`${flag}: ${file} holds a damaged certificate.`);
  }
  throw new UsageError(`${flag}: ${file} holds no PEM certificate.`);
}

async function readTrustedRoot(file: string): Promise<unknown> {
  const text = await readText('--trusted-root', file);
  const { trustMaterialOf } = await import('../../pkg/format/xpkg/signature/verify.ts');
  try {
    const root: unknown = JSON.parse(text);
    trustMaterialOf(root);
    return root;
  } catch (error) {
    const cause = error instanceof SyntaxError ? 'it is not JSON' : messageOf(error);
    const advice = 'Make one with `cosign trusted-root create`.';
    throw new UsageError(`--trusted-root: ${file} is no Sigstore trusted root (${cause}). ${advice}`);
  }
}

function readText(flag: string, file: string): Promise<string> {
  return readFile(file, 'utf8').catch((error: NodeJS.ErrnoException) => {
    throw new UsageError(`${flag}: cannot read ${file} (${error.code}).`);
  });
}

/** Runs work that needs no cluster, with the activity line. `withCluster` shows a line of its own. */
export function withoutCluster<T>(work: () => Promise<T>): Promise<T> {
  return withActivityLine(() => 'Working: reading packages from their registries', work);
}
