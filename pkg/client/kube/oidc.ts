// Logins with a kubeconfig's `auth-provider: oidc`.
import { execFile } from 'node:child_process';
import { delimiter } from 'node:path';
import { promisify } from 'node:util';
import { z } from 'zod';
import { UserError } from '../../util/errors.ts';
import { jsonAs } from '../../util/json.ts';
import type { Environment } from './connection.ts';
import type { Credential } from './credentials.ts';

export const AuthProvider = z.object({
  name: z.string(),
  config: z.object({ 'id-token': z.string().nullish() }).nullish(),
});
type AuthProvider = z.infer<typeof AuthProvider>;

export interface OidcLogin {
  readonly kubeconfigs: readonly string[];
  readonly context: string;
  readonly env: Environment;
  /** Reads the user's `auth-provider` from the kubeconfig files as they are now. */
  readonly readProvider: () => Promise<AuthProvider | null | undefined>;
}

/**
 * The kubeconfig's ID token. If the token has expired, kubectl is run to refresh it: an issuer may accept each refresh
 * token only once, and kubectl saves the next one to the kubeconfig, where kubectl itself needs it.
 */
export async function oidcCredential({ kubeconfigs, context, env, readProvider }: OidcLogin): Promise<Credential> {
  const saved = unexpiredCredential(await readProvider());
  if (saved) return saved;
  const options = { env: { ...env, KUBECONFIG: kubeconfigs.join(delimiter) }, timeout: 60_000 };
  // Only the saved token counts, and kubectl's output may quote a token, so its failure is not passed on.
  await promisify(execFile)('kubectl', [`--context=${context}`, 'get', '--raw=/version'], options).catch(() => {});
  const refreshed = unexpiredCredential(await readProvider());
  if (refreshed) return refreshed;
  throw new UserError(
    `The OIDC token of the context ${context} has expired, and kubectl did not refresh it. ` +
      'Put kubectl on the PATH, and log in again if `kubectl get --raw=/version` fails.',
  );
}

function unexpiredCredential(provider: AuthProvider | null | undefined): Credential | undefined {
  const token = provider?.config?.['id-token'] ?? '';
  const claims = jsonAs(z.object({ exp: z.number() }), Buffer.from(token.split('.')[1] ?? '', 'base64url'));
  const expires = 1000 * (claims?.exp ?? 0);
  return expires > Date.now() ? { authorization: `Bearer ${token}`, expires } : undefined;
}
