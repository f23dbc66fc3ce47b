// How a kubeconfig's user logs in.
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { z } from 'zod';
import { messageOf, UserError } from '../../util/errors.ts';
import type { Connection } from './connection.ts';
import { readToken, renewing, REREAD_MS, type Credential, type Credentials } from './credentials.ts';
import { ExecPlugin, runPlugin } from './exec-plugin.ts';
import { AuthProvider, oidcCredential, type OidcLogin } from './oidc.ts';

const text = z.string().nullish();

export const User = z.object({
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  as: text,
  'as-uid': text,
  'as-groups': z.array(z.string()).nullish(),
  'as-user-extra': z.record(z.string(), z.array(z.string())).nullish(),
  exec: ExecPlugin.nullish(),
  'auth-provider': AuthProvider.nullish(),
});
export type User = z.infer<typeof User>;

/** The `Impersonate-*` headers for the user's `as` fields. Undefined if the user impersonates nobody. */
export function impersonationHeaders(user: User): Connection['headers'] {
  if (!user.as) return undefined;
  const extras = Object.entries(user['as-user-extra'] ?? {});
  return {
    'impersonate-user': user.as,
    ...(user['as-uid'] && { 'impersonate-uid': user['as-uid'] }),
    ...(user['as-groups'] && { 'impersonate-group': user['as-groups'] }),
    ...Object.fromEntries(extras.map(([key, values]) => [`impersonate-extra-${encodeURIComponent(key)}`, values])),
  };
}

export interface LoginSettings extends OidcLogin {
  /** The folder of the kubeconfig that defines the user. The user's paths are relative to this folder. */
  readonly dir: string;
  /** What a credential plugin is told about the cluster. */
  readonly cluster: object;
}

/** The user's client certificate and token, which are read again when they expire or the API server refuses them. */
export async function userCredentials(user: User, settings: LoginSettings): Promise<Credentials> {
  const { dir } = settings;
  const readPair = async () => ({
    cert: await pem(user['client-certificate-data'], user['client-certificate'], dir),
    key: await pem(user['client-key-data'], user['client-key'], dir),
  });
  const { cert, key } = await readPair();
  // As in kubectl, a client certificate takes the place of a plugin.
  const methods = cert && key ? { ...user, exec: undefined } : user;
  const mayRotate = Boolean(user['client-certificate'] && key);
  return renewing(async () => ({
    ...(await readPair()),
    ...(mayRotate && { expires: Date.now() + REREAD_MS }),
    ...(await login(methods, settings)),
  }));
}

/** The token, password or plugin credential of the user, tried in that order as kubectl does. */
async function login(user: User, settings: LoginSettings): Promise<Credential> {
  const { dir, cluster, env } = settings;
  const { token, tokenFile, username, password, exec, 'auth-provider': authProvider } = user;
  if (tokenFile && (!token || existsSync(resolve(dir, tokenFile)))) return readToken(resolve(dir, tokenFile));
  if (token) return { authorization: `Bearer ${token.trim()}` };
  if (username) return { authorization: `Basic ${Buffer.from(`${username}:${password ?? ''}`).toString('base64')}` };
  if (exec) {
    const command = exec.command.includes('/') ? resolve(dir, exec.command) : exec.command;
    return runPlugin({ ...exec, command }, cluster, env);
  }
  if (!authProvider) return {};
  if (authProvider.name === 'oidc') return oidcCredential(settings);
  throw new UserError(
    `The kubeconfig's auth-provider "${authProvider.name}" is not supported, as in kubectl since 1.26. ` +
      'Use a credential plugin, such as gke-gcloud-auth-plugin or kubelogin.',
  );
}

/** The PEM text of a kubeconfig's `…-data` field, or else of the file that its sibling field names. */
export async function pem(data: string | null | undefined, file: string | null | undefined, dir: string) {
  if (data) return Buffer.from(data, 'base64').toString();
  if (!file) return undefined;
  return readFile(resolve(dir, file), 'utf8').catch((error: unknown) => {
    throw new UserError(`Cannot read a file that the kubeconfig names: ${messageOf(error)}`);
  });
}
