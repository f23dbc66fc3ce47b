// From the registry flags and the environment to options. Whatever is wrong with them shows now, not at the first pull.
import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { VERSION } from '../apis/version.ts';
import type { SourceOptions } from '../pkg/cluster/source.ts';
import { firstOf } from '../pkg/oci/credentials.ts';
import { dockerKeychain } from '../pkg/oci/docker-keychain.ts';
import { ecrKeychain } from '../pkg/oci/ecr-keychain.ts';
import { bypassList } from '../pkg/oci/network.ts';
import { isRegistry } from '../pkg/oci/reference.ts';
import { parseDuration } from '../pkg/util/duration.ts';
import { messageOf, UsageError } from '../pkg/util/errors.ts';
import type { RegistryFlags } from './source.ts';

const HOUR_MS = 3_600_000;

export async function readSourceOptions(
  flags: RegistryFlags,
  env: NodeJS.ProcessEnv,
): Promise<Omit<SourceOptions, 'settings'>> {
  const home = env['HOME'] ?? env['USERPROFILE'];
  const caches = env['XDG_CACHE_HOME'] || (home && join(home, '.cache'));
  const docker = env['DOCKER_CONFIG'] || (home && join(home, '.docker'));
  const local = docker ? dockerKeychain(join(docker, 'config.json'), env) : undefined;
  return {
    cacheDir: flags.cacheDir ?? env['XPKG_CACHE_DIR'] ?? env['CACHE_DIR'] ?? (caches && join(caches, 'xfam')),
    cacheBytes: flags.cacheSize === undefined ? undefined : bytesOf(flags.cacheSize),
    userAgent: userAgentOf(flags.userAgent),
    stallMs: flags.registryTimeout === undefined ? undefined : timeoutOf(flags.registryTimeout),
    ...(await certificateAuthorities(flags, env)),
    plainHttp: flags.plainHttp?.map((host) => hostOf('--plain-http', host, 'http')),
    proxy: {
      https: proxyIn(env, 'HTTPS_PROXY'),
      http: proxyIn(env, 'HTTP_PROXY'),
      bypass: bypassList(env['NO_PROXY'] || env['no_proxy'] || ''),
    },
    keychain: (transport) => firstOf(local, ecrKeychain(env, transport)),
    trustedRoot: flags.trustedRoot ? await readTrustedRoot(flags.trustedRoot) : undefined,
    allowUnlogged: flags.allowUnloggedSignatures,
  };
}

function bytesOf(text: string): number {
  const [, amount, unit = '', binary] = /^(\d+(?:\.\d+)?)(?:([KMGT])(i)?B?)?$/.exec(text) ?? [];
  if (amount === undefined) throw new UsageError(`--cache-size takes a size such as 512Mi or 2Gi, not "${text}".`);
  return Number(amount) * (binary ? 1024 : 1000) ** ['', 'K', 'M', 'G', 'T'].indexOf(unit);
}

function timeoutOf(text: string): number {
  const ms = parseDuration(text) ?? 0;
  if (ms >= 1000 && ms <= HOUR_MS) return Math.round(ms);
  throw new UsageError(`--registry-timeout takes a duration from 1s to 1h, not "${text}".`);
}

function userAgentOf(text: string | undefined): string {
  if (text && !/^[ -~]+$/.test(text)) throw new UsageError('--user-agent takes printable ASCII only.');
  return text || `xfam/${VERSION}`;
}

/** As a URL spells it, so without the scheme's default port. */
function hostOf(flag: string, text: string, scheme: string): string {
  if (!isRegistry(text)) throw new UsageError(`${flag} takes a host such as registry.example.com:5000, not "${text}".`);
  return new URL(`${scheme}://${text}`).host;
}

function proxyIn(env: NodeJS.ProcessEnv, name: string): URL | undefined {
  const text = env[name] || env[name.toLowerCase()];
  if (!text) return undefined;
  const address = text.includes('://') ? text : `http://${text}`;
  if (/^https?:/i.test(address) && URL.canParse(address)) return new URL(address);
  // The value may hold a password, so it is not repeated.
  throw new UsageError(`${name} must be an http:// or https:// address, such as http://proxy.example.com:3128.`);
}

async function certificateAuthorities({ caBundlePath, registryCa = [] }: RegistryFlags, env: NodeJS.ProcessEnv) {
  const hostCas = new Map<string, string>();
  for (const entry of registryCa) {
    const [, text, file] = /^([^=]+)=(.+)$/.exec(entry) ?? [];
    if (!text || !file) throw new UsageError(`--registry-ca takes HOST=FILE, not "${entry}".`);
    const host = hostOf('--registry-ca', text, 'https');
    hostCas.set(host, `${hostCas.get(host) ?? ''}\n${await readCertificates('--registry-ca', file)}`);
  }
  const bundle = caBundlePath ? await readCertificates('--ca-bundle-path', caBundlePath) : '';
  if (!bundle && hostCas.size === 0) return {};

  // Node leaves out its extra CAs as soon as a connection is given any others.
  const extra = await readFile(env['NODE_EXTRA_CA_CERTS'] ?? '', 'utf8').catch(() => '');
  return { hostCas, caBundle: `${bundle}\n${extra}`.trim() || undefined };
}

async function readCertificates(flag: string, file: string): Promise<string> {
  const blocks = (await readText(flag, file)).match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g);
  try {
    if (blocks) return blocks.map((block) => new X509Certificate(block).toString()).join('');
  } catch {
    throw new UsageError(`${flag}: ${file} holds a damaged certificate.`);
  }
  throw new UsageError(`${flag}: ${file} holds no PEM certificate.`);
}

async function readTrustedRoot(file: string): Promise<unknown> {
  const text = await readText('--trusted-root', file);
  const { trustMaterialOf } = await import('../pkg/xpkg/signature/judge.ts');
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
