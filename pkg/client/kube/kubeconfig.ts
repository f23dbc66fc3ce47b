// Reads kubeconfigs.
import { readFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { z } from 'zod';
import { messageOf, UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import { decode } from '../../util/yaml/encoding.ts';
import { parseYaml, YamlError } from '../../util/yaml/parse.ts';
import { environmentProxyFor, parseProxy } from '../net/proxy.ts';
import { systemAuthorities } from '../net/trust.ts';
import type { Connection, Environment } from './connection.ts';
import { userCredentials, impersonationHeaders, pem, User } from './kubeconfig-user.ts';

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
  const { name: contextName, context } = named('context', contexts, current);
  const { cluster, dir } = named('cluster', clusters, context.cluster);
  const account = users.find((entry) => entry.name === context.user);
  const user = account?.user ?? {};
  const server = parseServerUrl(cluster, user);
  // As in kubectl, credentials are sent over TLS alone.
  const secure = server.protocol === 'https:';
  if (secure && context.user) named('user', users, context.user);
  const ca = await pem(cluster['certificate-authority-data'], cluster['certificate-authority'], dir);
  const proxy = cluster['proxy-url']
    ? parseProxy(cluster['proxy-url'], "The kubeconfig's proxy-url")
    : environmentProxyFor(server, env);
  const readProvider = async () => {
    const latest = (await Promise.all(files.map(parse))).flatMap((config) => config.users ?? []);
    return latest.find((entry) => entry.name === context.user)?.user?.['auth-provider'];
  };
  return {
    server,
    ca: ca ?? (secure ? systemAuthorities(env) : undefined),
    insecure: cluster['insecure-skip-tls-verify'] ?? false,
    serverName: cluster['tls-server-name'] ?? undefined,
    proxy,
    proxyCa: proxy?.protocol === 'https:' ? `${systemAuthorities(env)}\n${ca ?? ''}` : undefined,
    headers: impersonationHeaders(user),
    credentials: await userCredentials(secure ? user : {}, {
      dir: account?.dir ?? dir,
      cluster: clusterInfo(cluster, ca),
      env,
      kubeconfigs: files,
      context: contextName,
      readProvider,
    }),
  };
}

async function parse(file: string): Promise<z.infer<typeof Kubeconfig>> {
  try {
    return Kubeconfig.parse(parseYaml(decode(await readFile(file)).text) ?? {});
  } catch (error) {
    throw new UserError(`Cannot read the kubeconfig ${file}: ${describeParseError(error)}`);
  }
}

/**
 * Describes why a kubeconfig cannot be parsed, without the YAML parser's message, which may quote a line that holds a
 * token.
 */
function describeParseError(error: unknown): string {
  if (error instanceof YamlError) return `line ${error.line} is not valid YAML`;
  if (!(error instanceof z.ZodError)) return messageOf(error);
  return error.issues.map(({ path, message }) => `${path.join('.') || 'the document'}: ${message}`).join('; ');
}

/**
 * The cluster's `server` as a URL. A bare `host:port` is HTTPS, unless the kubeconfig has no CA and no credentials, as
 * for `kubectl proxy`.
 */
function parseServerUrl(cluster: Cluster, user: User): URL {
  const { server, 'certificate-authority': file, 'certificate-authority-data': data } = cluster;
  const secure = [file, data, cluster['insecure-skip-tls-verify'], ...Object.values(user)].some(Boolean);
  const url = server?.includes('://') ? server : `${secure ? 'https' : 'http'}://${server ?? ''}`;
  if (!/^https?:/.test(url) || !URL.canParse(url)) {
    throw new UserError(`The kubeconfig's server "${server ?? ''}" is not an http or https URL.`);
  }
  return new URL(url);
}

/** The cluster's details for a credential plugin that sets `provideClusterInfo`. */
function clusterInfo({ extensions, 'certificate-authority': _file, ...cluster }: Cluster, ca: string | undefined) {
  const config = extensions?.find((entry) => entry.name === 'client.authentication.k8s.io/exec')?.extension;
  return { ...cluster, 'certificate-authority-data': ca && Buffer.from(ca).toString('base64'), config };
}
