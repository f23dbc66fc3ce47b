// Credentials, and the Docker config format that pull secrets share.
import { z } from 'zod';
import { jsonAs } from '../../util/json.ts';
import { canonicalRegistry, DOCKER_HUB, type Reference } from './reference.ts';

export interface RegistryCredential {
  /** The Secret, file or helper that the credential came from, for messages. */
  readonly origin: string;
  readonly username?: string;
  readonly password?: string;
  /** An OAuth2 refresh token. */
  readonly identityToken?: string;
  /** A bearer token that the registry takes as it is. */
  readonly registryToken?: string;
}

/**
 * Finds the credential for a repository. It is called only when the registry asks for a login. `renew` is true after
 * the registry refused the previous credential.
 */
export type Keychain = (target: Reference, renew: boolean) => Promise<RegistryCredential | undefined>;

/** A keychain that tries `keychains` in order, and returns the first credential found. */
export function firstOf(...keychains: readonly (Keychain | undefined)[]): Keychain {
  return async (target, renew) => {
    for (const keychain of keychains) {
      const credential = await keychain?.(target, renew);
      if (credential) return credential;
    }
    return undefined;
  };
}

const text = z.string().nullish();
const Auths = z.record(
  z.string(),
  z.object({ auth: text, username: text, password: text, identitytoken: text, registrytoken: text }).nullable(),
);

export const DockerConfig = z.object({
  auths: Auths.nullish(),
  credsStore: text,
  credHelpers: z.record(z.string(), z.string()).nullish(),
});

export interface Login {
  /**
   * The key in the Docker config: a host, in which a label may hold `*`, optionally with a scheme, a port and a path.
   */
  readonly key: string;
  readonly credential: RegistryCredential;
}

/** The entries of a Docker config's `auths` that hold a password or token. */
export function loginsOf(auths: z.infer<typeof Auths>, origin: string): Login[] {
  return Object.entries(auths).flatMap(([key, entry]) => {
    const [user, ...rest] = Buffer.from(entry?.auth ?? '', 'base64')
      .toString()
      .split(':');
    const secrets = {
      username: (rest.length > 0 ? user : entry?.username) || undefined,
      password: (rest.length > 0 ? rest.join(':') : entry?.password) || undefined,
      identityToken: entry?.identitytoken || undefined,
      registryToken: entry?.registrytoken || undefined,
    };
    return Object.values(secrets).some(Boolean) ? [{ key, credential: { origin, ...secrets } }] : [];
  });
}

/** The logins in the data of a `dockerconfigjson` or `dockercfg` Secret. Undefined when it holds neither. */
export function loginsInSecret(data: Readonly<Record<string, string>>, origin: string): Login[] | undefined {
  const decoded = (key: string) => Buffer.from(data[key] ?? '', 'base64');
  const auths = jsonAs(DockerConfig, decoded('.dockerconfigjson'))?.auths ?? jsonAs(Auths, decoded('.dockercfg'));
  return auths && loginsOf(auths, origin);
}

/**
 * The credential whose key matches the target and sorts last, which prefers a longer path, and a name to `*`. Among
 * equal keys, the first wins.
 */
export function bestLogin(logins: readonly Login[], target: Reference): RegistryCredential | undefined {
  let best: Login | undefined;
  for (const login of logins) {
    const key = canonicalKey(login.key);
    if (keyMatches(key, target) && (!best || key > best.key)) best = { ...login, key };
  }
  return best?.credential;
}

/** A key as `host[:port][/path]`, less the scheme and API version that old clients wrote. */
export function canonicalKey(key: string): string {
  const [host = '', ...path] = key.replace(/^https?:\/\//, '').split('/');
  if (/^v[12]$/.test(path[0] ?? '') && path.length > 1) path.shift();
  const registry = host === 'registry-1.docker.io' ? DOCKER_HUB : canonicalRegistry(host);
  return [registry, ...path.filter(Boolean)].join('/');
}

function keyMatches(key: string, { registry, repository }: Reference): boolean {
  const [host = '', ...path] = key.split('/');
  const portOf = (name: string) => /:\d+$/.exec(name)?.[0];
  const labelsOf = (name: string) => name.replace(/:\d+$/, '').split('.');
  const [patterns, labels] = [labelsOf(host), labelsOf(registry)];
  return (
    portOf(host) === portOf(registry) &&
    patterns.length === labels.length &&
    patterns.every((pattern, index) => labelMatches(pattern, labels[index] ?? '')) &&
    repository.startsWith(path.join('/'))
  );
}

function labelMatches(pattern: string, label: string): boolean {
  const [head = '', ...middle] = pattern.split('*');
  const tail = middle.pop();
  if (tail === undefined) return label === head;
  let position = head.length;
  for (const part of middle) {
    const found = label.indexOf(part, position);
    if (found < 0) return false;
    position = found + part.length;
  }
  return label.startsWith(head) && label.slice(position).endsWith(tail);
}
