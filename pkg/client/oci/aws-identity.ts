// The AWS identity that the environment gives a pod. The node's instance metadata service is never asked.
import { Readable } from 'node:stream';
import { z } from 'zod';
import { codeOf } from '../../util/errors.ts';
import { collect } from '../../util/limits.ts';
import { isLoopback } from '../net/hosts.ts';
import { excerpt, RegistryError } from './errors.ts';
import { REGISTRY_LIMITS } from './limits.ts';
import { withRetries } from './retry.ts';
import type { HttpRequest, RegistryTransport } from './transport.ts';

export interface AwsKeys {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
}

const SdkError = z.object({ name: z.string(), $metadata: z.object({ httpStatusCode: z.number() }).optional() });

/**
 * The keys in the environment, else those of the ServiceAccount's role (IRSA), else those of the EKS Pod Identity agent.
 * Undefined if the environment has none of these. Each of the SDK's providers is loaded only when it is used.
 */
export async function readAwsKeys(
  env: NodeJS.ProcessEnv,
  sts: { readonly region: string; readonly url: URL },
  transport: RegistryTransport,
): Promise<AwsKeys | undefined> {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  if (accessKeyId && secretAccessKey) return { accessKeyId, secretAccessKey, sessionToken: env['AWS_SESSION_TOKEN'] };

  const { AWS_ROLE_ARN: roleArn, AWS_WEB_IDENTITY_TOKEN_FILE: webIdentityTokenFile } = env;
  if (roleArn && webIdentityTokenFile) {
    const { fromTokenFile } = await import('@aws-sdk/credential-provider-web-identity');
    // The request goes through xfam's transport, which has the proxy and the CAs.
    const handle = async ({ method, headers, body }: HttpRequest) => {
      const answer = await sendToAws(sts.url, { method, headers, body }, transport);
      return { response: { statusCode: answer.status, headers: {}, body: Readable.from([answer.body]) } };
    };
    const clientConfig = { region: sts.region, endpoint: sts.url.href, requestHandler: { handle }, maxAttempts: 1 };
    const assumeRole = fromTokenFile({ roleArn, webIdentityTokenFile, roleSessionName: 'xfam', clientConfig });
    return withoutSecretsInError(`AWS STS at ${sts.url.host}`, assumeRole);
  }

  if (!env['AWS_CONTAINER_CREDENTIALS_FULL_URI']) return undefined;
  const { fromHttp } = await import('@aws-sdk/credential-provider-http');
  const agent = {
    awsContainerCredentialsFullUri: env['AWS_CONTAINER_CREDENTIALS_FULL_URI'],
    awsContainerAuthorizationToken: env['AWS_CONTAINER_AUTHORIZATION_TOKEN'],
    awsContainerAuthorizationTokenFile: env['AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE'],
  };
  return withoutSecretsInError('the Pod Identity agent', () => fromHttp(agent)());
}

/** Refuses an endpoint that would receive a token or a signed request without TLS. */
export function parseAwsEndpoint(address: string): URL {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (url && (url.protocol === 'https:' || isLoopback(url))) return url;
  throw new RegistryError(`the AWS endpoint ${excerpt(address)} must be an HTTPS address`);
}

export async function sendToAws(url: URL, request: HttpRequest, transport: RegistryTransport) {
  const { status, body } = await withRetries(() => transport.send(url, request), undefined);
  return { status, body: await collect(body, REGISTRY_LIMITS.token) };
}

/** Reports a failure by its status and error code alone, because AWS's message may quote the request's token. */
async function withoutSecretsInError(service: string, getKeys: () => Promise<AwsKeys>): Promise<AwsKeys> {
  try {
    return await getKeys();
  } catch (error) {
    if (error instanceof RegistryError) throw error;
    const { name, $metadata } = SdkError.safeParse(error).data ?? {};
    const cause = [$metadata?.httpStatusCode, codeOf(error) || name].filter(Boolean).join(' ');
    throw new RegistryError(
      `${service} gave no keys (${excerpt(cause)}); check the token file, the role and its policies`,
    );
  }
}
