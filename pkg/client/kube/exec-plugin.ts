// Credential plugins, as EKS, GKE and AKS use them: a program prints an ExecCredential.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { z } from 'zod';
import { messageOf, UserError } from '../../util/errors.ts';
import type { Environment } from './connection.ts';
import type { Credential } from './credentials.ts';

export const ExecPlugin = z.object({
  apiVersion: z.string(),
  command: z.string().min(1),
  args: z.array(z.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.string() })).nullish(),
  installHint: z.string().nullish(),
  provideClusterInfo: z.boolean().nullish(),
  interactiveMode: z.string().nullish(),
});
type ExecPlugin = z.infer<typeof ExecPlugin>;

const ExecCredential = z.object({
  status: z
    .object({
      token: z.string().optional(),
      clientCertificateData: z.string().optional(),
      clientKeyData: z.string().optional(),
      expirationTimestamp: z.string().nullish(),
    })
    .refine((status) => status.token ?? (status.clientCertificateData && status.clientKeyData)),
});

/** Long enough for a login in a browser. */
const TIMEOUT_MS = 300_000;

/** Runs a kubeconfig's credential plugin, and returns the token or client certificate that the plugin prints. */
export async function runPlugin(plugin: ExecPlugin, cluster: object, env: Environment): Promise<Credential> {
  const { status } = parseOutput(plugin, await spawnPlugin(plugin, cluster, env));
  return {
    ...(status.token && { authorization: `Bearer ${status.token}` }),
    ...(status.clientCertificateData && { cert: status.clientCertificateData, key: status.clientKeyData }),
    ...(status.expirationTimestamp && { expires: Date.parse(status.expirationTimestamp) }),
  };
}

/** Resolves to the plugin's standard output. Throws a UserError if the plugin fails or times out. */
async function spawnPlugin(plugin: ExecPlugin, cluster: object, env: Environment): Promise<string> {
  const interactive = plugin.interactiveMode !== 'Never' && process.stdin.isTTY === true;
  const spec = { interactive, ...(plugin.provideClusterInfo && { cluster }) };
  const child = spawn(plugin.command, plugin.args ?? [], {
    env: {
      ...env,
      ...Object.fromEntries(plugin.env?.map(({ name, value }) => [name, value]) ?? []),
      KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion: plugin.apiVersion, kind: 'ExecCredential', spec }),
    },
    // Plugins prompt, and explain their failures, on standard error.
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
  });
  const timer = setTimeout(() => child.kill(), TIMEOUT_MS);
  try {
    const [output] = await Promise.all([text(child.stdout), once(child, 'close')]);
    if (child.exitCode !== 0) throw new Error(`it ended with ${child.signalCode ?? `status ${child.exitCode}`}`);
    return output;
  } catch (error) {
    const hint = plugin.installHint ?? 'Check that kubectl works with this kubeconfig.';
    throw new UserError(`The kubeconfig's credential plugin ${plugin.command} failed: ${messageOf(error)}. ${hint}`);
  } finally {
    clearTimeout(timer);
  }
}

function parseOutput(plugin: ExecPlugin, output: string): z.infer<typeof ExecCredential> {
  try {
    return ExecCredential.parse(JSON.parse(output));
  } catch {
    // The parser's own message would quote the output, which may hold a token.
    throw new UserError(`The kubeconfig's credential plugin ${plugin.command} printed no token or certificate.`);
  }
}
