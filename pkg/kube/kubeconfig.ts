// Reads kubeconfigs. The Kubernetes client library costs 75 MiB to load, so only the old auth providers use it.
import { readFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import yaml from 'js-yaml';
import { z } from 'zod';
import { messageOf, UserError } from '../util/errors.ts';
import { listOf } from '../util/text.ts';
import type { Connection, Environment } from './connection.ts';
import { renewing, tokenFile, type Credential, type Credentials } from './credentials.ts';
import { ExecPlugin, runPlugin } from './exec-plugin.ts';

const text = z.string().nullish();

const Cluster = z.object({
  server: text,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': z.boolean().nullish(),
  'tls-server-name': text,
  'proxy-url': text,
  extensions: z.array(z.object({ name: z.string(), extension: z.unknown() })).nullish(),
});
type Cluster = z.infer<typeof Cluster>;

const User = z.object({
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
type User = z.infer<typeof User>;

const name = z.coerce.string();
const Kubeconfig = z.object({
  'current-context': text,
  clusters: z.array(z.object({ name, cluster: Cluster })).nullish(),
  users: z.array(z.object({ name, user: User.nullish() })).nullish(),
  contexts: z.array(z.object({ name, context: z.object({ cluster: text, user: text }) })).nullish(),
});

/** Several files merge as in kubectl: the first to define a name wins, and paths are relative to their own file. */
export async function readKubeconfig(
  files: readonly string[],
  wanted: string | undefined,
  env: Environment,
): Promise<Connection> {
  const configs = await Promise.all(files.map(async (file) => ({ ...(await parse(file)), dir: dirname(file) })));
  const contexts = configs.flatMap((config) => config.contexts ?? []);
  const clusters = configs.flatMap(({ clusters, dir }) => clusters?.map((entry) => ({ ...entry, dir })) ?? []);
  const users = configs.flatMap(({ users, dir }) => users?.map((entry) => ({ ...entry, dir })) ?? []);

  function named<T extends { name: string }>(what: string, entries: readonly T[], key: string | null | undefined): T {
    const found = entries.find((entry) => entry.name === key);
    if (found) return found;
    const missing = key ? `has no ${what} "${key}"` : `selects no ${what}`;
    const known = entries.length > 0 ? `It has ${listOf(entries.map((entry) => entry.name))}.` : `It has none at all.`;
    throw new UserError(`The kubeconfig ${files.join(', ')} ${missing}. ${known} Choose a context with --context.`);
  }

  const current = wanted ?? configs.map((config) => config['current-context']).find(Boolean);
  const { context } = named('context', contexts, current);
  const { cluster, dir } = named('cluster', clusters, context.cluster);
  const account = context.user ? named('user', users, context.user) : undefined;
  const server = serverOf(cluster);
  const ca = await pem(cluster['certificate-authority-data'], cluster['certificate-authority'], dir);
  const user = account?.user ?? {};
  return {
    server,
    ca,
    insecure: cluster['insecure-skip-tls-verify'] ?? false,
    serverName: cluster['tls-server-name'] ?? undefined,
    proxy: proxyOf(cluster, new URL(server), env),
    headers: impersonationOf(user),
    credentials: await credentialsOf(user, account?.dir ?? dir, clusterInfo(cluster, ca), env),
  };
}

async function parse(file: string): Promise<z.infer<typeof Kubeconfig>> {
  try {
    return Kubeconfig.parse(yaml.load(await readFile(file, 'utf8'), { json: true }) ?? {});
  } catch (error) {
    throw new UserError(`Cannot read the kubeconfig ${file}: ${problemOf(error)}`);
  }
}

/** A YAML error's message quotes the lines around it, and those may hold a token. */
function problemOf(error: unknown): string {
  if (error instanceof yaml.YAMLException) return `line ${error.mark.line + 1} is not valid YAML`;
  if (!(error instanceof z.ZodError)) return messageOf(error);
  return error.issues.map(({ path, message }) => `${path.join('.') || 'the document'}: ${message}`).join('; ');
}

function serverOf({ server }: Cluster): string {
  const url = server?.includes('://') ? server : `https://${server ?? ''}`;
  if (!/^https?:/.test(url) || !URL.canParse(url)) {
    throw new UserError(`The kubeconfig's server "${server ?? ''}" is not an http or https URL.`);
  }
  const { origin, pathname } = new URL(url);
  return origin + pathname.replace(/\/+$/, '');
}

function proxyOf(cluster: Cluster, server: URL, env: Environment): Connection['proxy'] {
  if (cluster['proxy-url']) return { url: cluster['proxy-url'] };
  const variable = (key: string) => env[key.toUpperCase()] || env[key];
  const url = variable(`${server.protocol.slice(0, -1)}_proxy`);
  if (!url || /^(localhost|127(\.\d+){3}|\[::1\])$/.test(server.hostname)) return undefined;
  return { url: url.includes('://') ? url : `http://${url}`, except: variable('no_proxy') };
}

function impersonationOf(user: User): Connection['headers'] {
  if (!user.as) return undefined;
  const extras = Object.entries(user['as-user-extra'] ?? {});
  return {
    'impersonate-user': user.as,
    ...(user['as-uid'] && { 'impersonate-uid': user['as-uid'] }),
    ...(user['as-groups'] && { 'impersonate-group': user['as-groups'] }),
    ...Object.fromEntries(extras.map(([key, values]) => [`impersonate-extra-${encodeURIComponent(key)}`, values])),
  };
}

/** What a credential plugin is told of the cluster, if it asks. */
function clusterInfo({ extensions, 'certificate-authority': _file, ...cluster }: Cluster, ca: string | undefined) {
  const config = extensions?.find((entry) => entry.name === 'client.authentication.k8s.io/exec')?.extension;
  return { ...cluster, 'certificate-authority-data': ca && Buffer.from(ca).toString('base64'), config };
}

async function credentialsOf(user: User, dir: string, cluster: object, env: Environment): Promise<Credentials> {
  const pair = {
    cert: await pem(user['client-certificate-data'], user['client-certificate'], dir),
    key: await pem(user['client-key-data'], user['client-key'], dir),
  };
  if (user.tokenFile) return tokenFile(resolve(dir, user.tokenFile), pair);
  return renewing(async () => ({ ...pair, ...(await login(user, dir, cluster, env)) }));
}

async function login(user: User, dir: string, cluster: object, env: Environment): Promise<Credential> {
  const { token, username, password, exec, 'auth-provider': authProvider } = user;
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

async function pem(data: string | null | undefined, file: string | null | undefined, dir: string) {
  if (data) return Buffer.from(data, 'base64').toString();
  if (!file) return undefined;
  return readFile(resolve(dir, file), 'utf8').catch((error: unknown) => {
    throw new UserError(`Cannot read a file that the kubeconfig names: ${messageOf(error)}`);
  });
}
