// How a kubeconfig's user logs in. The Kubernetes client library costs 75 MiB to load, so only the old auth providers use it.
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { z } from 'zod';
import { messageOf, UserError } from '../../util/errors.ts';
import type { Connection, Environment } from './connection.ts';
import { readToken, renewing, REREAD_MS, type Credential, type Credentials } from './credentials.ts';
import { ExecPlugin, runPlugin } from './exec-plugin.ts';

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
  'auth-provider': z.object({ name: z.string(), config: z.unknown() }).nullish(),
});
export type User = z.infer<typeof User>;

export function impersonationOf(user: User): Connection['headers'] {
  if (!user.as) return undefined;
  const extras = Object.entries(user['as-user-extra'] ?? {});
  return {
    'impersonate-user': user.as,
    ...(user['as-uid'] && { 'impersonate-uid': user['as-uid'] }),
    ...(user['as-groups'] && { 'impersonate-group': user['as-groups'] }),
    ...Object.fromEntries(extras.map(([key, values]) => [`impersonate-extra-${encodeURIComponent(key)}`, values])),
  };
}

export async function credentialsOf(user: User, dir: string, cluster: object, env: Environment): Promise<Credentials> {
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
    ...(await login(methods, dir, cluster, env)),
  }));
}

async function login(user: User, dir: string, cluster: object, env: Environment): Promise<Credential> {
  const { token, tokenFile, username, password, exec, 'auth-provider': authProvider } = user;
  if (tokenFile && (!token || existsSync(resolve(dir, tokenFile)))) return readToken(resolve(dir, tokenFile));
  if (token) return { authorization: `Bearer ${token.trim()}` };
  if (username) return { authorization: `Basic ${Buffer.from(`${username}:${password ?? ''}`).toString('base64')}` };
  if (exec) {
    const command = exec.command.includes('/') ? resolve(dir, exec.command) : exec.command;
    return runPlugin({ ...exec, command }, cluster, env);
  }
  return authProvider ? fromAuthProvider(authProvider) : {};
}

/** The library refreshes the token when it has expired, and keeps the new one in `authProvider`. */
async function fromAuthProvider(authProvider: NonNullable<User['auth-provider']>): Promise<Credential> {
  const { KubeConfig } = await import('@kubernetes/client-node');
  const config = new KubeConfig();
  config.loadFromClusterAndUser({ name: 'cluster', server: '', skipTLSVerify: false }, { name: 'user', authProvider });
  const options: { headers: Record<string, string> } = { headers: {} };
  await config.applyToHTTPSOptions(options);
  return { authorization: options.headers['Authorization'] };
}

export async function pem(data: string | null | undefined, file: string | null | undefined, dir: string) {
  if (data) return Buffer.from(data, 'base64').toString();
  if (!file) return undefined;
  return readFile(resolve(dir, file), 'utf8').catch((error: unknown) => {
    throw new UserError(`Cannot read a file that the kubeconfig names: ${messageOf(error)}`);
  });
}
