// Docker's settings on this machine: the logins and credential helpers in config.json, and `certs.d`, which has a
// folder for each registry with its CAs (`*.crt`) and a client certificate (`*.cert`, `*.key`).
import { execFile } from 'node:child_process';
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { jsonAs } from '../../util/json.ts';
import { SingleFlight } from '../../util/single-flight.ts';
import type { TlsSettings } from '../net/dispatcher.ts';
import {
  bestLogin,
  canonicalKey,
  DockerConfig,
  loginsOf,
  type RegistryCredential,
  type Keychain,
} from './credentials.ts';
import { excerpt, RegistryError } from './errors.ts';
import { DOCKER_HUB } from './reference.ts';

const HELPER_DEADLINE_MS = 30_000;
const HELPER_REUSE_MS = 300_000;

const HelperAnswer = z.object({ Username: z.string().nullish(), Secret: z.string().nullish() });

/**
 * A keychain for the Docker config in `file`. The file is read at each use, so a mounted Secret may rotate. Credential
 * helpers are found on the PATH of `env`.
 */
export function dockerKeychain(file: string, env: NodeJS.ProcessEnv): Keychain {
  const answers = new LRUCache<string, { credential: RegistryCredential | undefined; until: number }>({ max: 1000 });
  const flights = new SingleFlight<RegistryCredential | undefined>();

  async function fromHelper(helper: string, registry: string, renew: boolean): Promise<RegistryCredential | undefined> {
    const key = `${helper} ${registry}`;
    const known = answers.get(key);
    if (known && !renew && known.until > Date.now()) return known.credential;
    const credential = await flights.run(key, undefined, () => askHelper(helper, registry, env));
    answers.set(key, { credential, until: Date.now() + HELPER_REUSE_MS });
    return credential;
  }

  return async (target, renew) => {
    const { auths, credHelpers, credsStore } = await readConfig(file);
    const named = Object.entries(credHelpers ?? {}).find(([key]) => canonicalKey(key) === target.registry);
    const helper = named?.[1] ?? credsStore;
    const stored = helper ? await fromHelper(helper, target.registry, renew) : undefined;
    return stored ?? bestLogin(loginsOf(auths ?? {}, file), target);
  };
}

async function readConfig(file: string): Promise<z.infer<typeof DockerConfig>> {
  const text = await readFile(file, 'utf8').catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'ENOENT' || error.code === 'ENOTDIR') return '';
    throw new RegistryError(`the Docker config ${file} cannot be read (${error.code})`);
  });
  const config = jsonAs(DockerConfig, text.trim() || '{}');
  if (!config) throw new RegistryError(`${file} is not a valid Docker config; mend or remove it`);
  return config;
}

/** Runs `docker-credential-<helper> get` for a registry. Undefined if the helper has no credential for the registry. */
async function askHelper(
  helper: string,
  registry: string,
  env: NodeJS.ProcessEnv,
): Promise<RegistryCredential | undefined> {
  const program = `docker-credential-${helper}`;
  if (!/^[\w.-]+$/.test(helper)) throw new RegistryError(`"${excerpt(helper)}" is no name of a credential helper`);
  const { failure, output } = await run(program, registry === DOCKER_HUB ? `https://${DOCKER_HUB}/v1/` : registry, env);
  if (failure && /credentials not found/i.test(output)) return undefined;

  // Whatever a helper prints may be a secret, so no message quotes it.
  const answer = failure ? undefined : jsonAs(HelperAnswer, output);
  if (!answer) {
    const advice = `try \`echo ${registry} | ${program} get\``;
    throw new RegistryError(`the credential helper ${program} ${failure ?? 'gave no valid answer'}; ${advice}`);
  }
  if (!answer.Secret) return undefined;
  return answer.Username === '<token>'
    ? { origin: program, identityToken: answer.Secret }
    : { origin: program, username: answer.Username ?? '', password: answer.Secret };
}

function run(program: string, input: string, env: NodeJS.ProcessEnv): Promise<{ failure?: string; output: string }> {
  return new Promise((resolve) => {
    const options = { env, timeout: HELPER_DEADLINE_MS, killSignal: 'SIGKILL' as const };
    const child = execFile(program, ['get'], options, (error, output) => {
      if (!error) resolve({ output });
      else if (error.code === 'ENOENT') resolve({ failure: 'is not on the PATH', output });
      else resolve({ failure: error.killed ? 'timed out' : `failed (${error.code ?? error.signal})`, output });
    });
    child.stdin?.on('error', () => {}).end(input);
  });
}

/**
 * Reads the TLS settings for each `host[:port]` from `certs.d` folders. The first folder that has a host wins.
 * Unreadable files, such as a key that only root may read, are skipped.
 */
export async function dockerCertificates(roots: readonly string[]): Promise<Map<string, TlsSettings>> {
  const hosts = new Map<string, TlsSettings>();
  for (const root of roots) {
    for (const name of await listFolder(root)) {
      const host = name.toLowerCase().replace(/:443$/, '');
      if (!hosts.has(host)) hosts.set(host, await readHostFolder(join(root, name)));
    }
  }
  return hosts;
}

async function readHostFolder(folder: string): Promise<TlsSettings> {
  const names = await listFolder(folder);
  const read = (name: string) => readFile(join(folder, name), 'utf8').catch(() => '');
  const ca = (await Promise.all(names.filter((name) => name.endsWith('.crt')).map(read))).join('\n');
  const client = names.find((name) => name.endsWith('.cert'));
  const [cert, key] = client ? await Promise.all([read(client), read(client.replace(/cert$/, 'key'))]) : [];
  return cert && key ? { ca, cert, key } : { ca };
}

async function listFolder(folder: string): Promise<string[]> {
  return (await readdir(folder).catch((): string[] => [])).sort();
}
