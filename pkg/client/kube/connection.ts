// Finds the API server and the credentials for it: in a kubeconfig, or in the pod's ServiceAccount.
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { UsageError, UserError } from '../../util/errors.ts';
import { readToken, renewing, type Credentials } from './credentials.ts';

export type Environment = Readonly<Record<string, string | undefined>>;

export interface Connection {
  /** Its path, if any, precedes the path of every request, as behind Rancher's proxy. */
  readonly server: URL;
  readonly ca?: string;
  readonly insecure?: boolean;
  readonly serverName?: string;
  readonly proxy?: URL;
  /** The CAs to trust for an https:// proxy. */
  readonly proxyCa?: string;
  /** Sent with every request, for impersonation. */
  readonly headers?: Readonly<Record<string, string | string[]>>;
  readonly credentials: Credentials;
}

export interface ConnectionOptions {
  readonly kubeconfig?: string;
  readonly context?: string;
  /** The user to impersonate, in place of any that the kubeconfig names. */
  readonly as?: string;
  readonly asGroup?: readonly string[];
  readonly env: Environment;
  /** Where a pod finds its token and the cluster's CA. */
  readonly accountDir?: string;
}

const ACCOUNT_DIR = '/var/run/secrets/kubernetes.io/serviceaccount';

export async function findConnection(options: ConnectionOptions): Promise<Connection> {
  const { as, asGroup } = options;
  if (asGroup && !as) throw new UsageError('--as-group needs --as.');
  const connection = await readConnection(options);
  if (!as) return connection;
  return { ...connection, headers: { 'impersonate-user': as, ...(asGroup && { 'impersonate-group': [...asGroup] }) } };
}

/** Looks where kubectl does, in its order: the flag, $KUBECONFIG, ~/.kube/config, the pod's account. */
async function readConnection(options: ConnectionOptions): Promise<Connection> {
  const { env, accountDir = ACCOUNT_DIR } = options;
  const listed = env['KUBECONFIG']?.split(delimiter).filter(Boolean) ?? [];
  const candidates = listed.length > 0 ? listed : [join(env['HOME'] ?? homedir(), '.kube', 'config')];
  const files = options.kubeconfig ? [options.kubeconfig] : candidates.filter((file) => existsSync(file));
  if (files.length > 0) {
    const { readKubeconfig } = await import('./kubeconfig.ts');
    return readKubeconfig(files, options.context, env);
  }

  // A kubeconfig or context that was asked for and is missing must not silently become the pod's own cluster.
  const host = env['KUBERNETES_SERVICE_HOST'];
  if (!host || listed.length > 0 || options.context || !existsSync(join(accountDir, 'token'))) {
    throw new UserError(
      `There is no kubeconfig at ${candidates.join(' or ')}. Name one with --kubeconfig, or try \`xfam dev\` for a sandbox.`,
    );
  }
  return {
    server: new URL(`https://${isIPv6(host) ? `[${host}]` : host}:${env['KUBERNETES_SERVICE_PORT'] ?? '443'}`),
    ca: await readFile(join(accountDir, 'ca.crt'), 'utf8'),
    credentials: renewing(() => readToken(join(accountDir, 'token'))),
  };
}
