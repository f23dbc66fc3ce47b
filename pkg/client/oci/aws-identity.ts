// The AWS identity that the environment gives a pod. The node's instance metadata service is never asked.
import { readFile } from 'node:fs/promises';
import { z } from 'zod';
import { excerpt, jsonAs, RegistryError } from './errors.ts';
import { collect } from '../../util/limits.ts';
import { REGISTRY_LIMITS } from './limits.ts';
import { isLoopback } from '../net/hosts.ts';
import { withRetries } from './retry.ts';
import type { HttpRequest, RegistryTransport } from './transport.ts';

export interface AwsKeys {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
}

/** Where the EKS Pod Identity agent listens. */
const AGENT_HOSTS = ['169.254.170.23', '[fd00:ec2::23]'];
const AgentAnswer = z.object({ AccessKeyId: z.string(), SecretAccessKey: z.string(), Token: z.string().optional() });

/** Fixed keys, a role for the service account, or Pod Identity, in that order. Undefined with none of them. */
export async function awsKeys(
  env: NodeJS.ProcessEnv,
  sts: URL,
  transport: RegistryTransport,
): Promise<AwsKeys | undefined> {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  if (accessKeyId && secretAccessKey) return { accessKeyId, secretAccessKey, sessionToken: env['AWS_SESSION_TOKEN'] };
  const { AWS_ROLE_ARN: role, AWS_WEB_IDENTITY_TOKEN_FILE: tokenFile } = env;
  if (role && tokenFile) return assumeRole(sts, role, await readToken(tokenFile), transport);
  const agent = env['AWS_CONTAINER_CREDENTIALS_FULL_URI'];
  return agent ? askAgent(endpointOf(agent), env, transport) : undefined;
}

export function endpointOf(address: string): URL {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (url && (url.protocol === 'https:' || isLoopback(url) || AGENT_HOSTS.includes(url.hostname))) return url;
  throw new RegistryError(`the AWS endpoint ${excerpt(address)} must be an HTTPS address`);
}

/** The body of a successful answer. A failure gives AWS's code alone, since its text may quote the request. */
export async function callAws(
  service: string,
  url: URL,
  request: HttpRequest,
  transport: RegistryTransport,
): Promise<string> {
  const { status, body } = await withRetries(() => transport.send(url, request), undefined);
  const text = (await collect(body, REGISTRY_LIMITS.token)).toString();
  if (status === 200) return text;
  const code = /(?:<Code>|"__type"\s*:\s*")([\w.#]{1,100})/.exec(text)?.[1];
  const outcome = `HTTP ${status}${code ? ` ${code}` : ''}`;
  throw new RegistryError(`${service} at ${url.host} answered ${outcome}; check the AWS role and its policies`);
}

async function assumeRole(sts: URL, role: string, token: string, transport: RegistryTransport): Promise<AwsKeys> {
  const form = new URLSearchParams({
    Action: 'AssumeRoleWithWebIdentity',
    Version: '2011-06-15',
    RoleArn: role,
    RoleSessionName: 'xfam',
    WebIdentityToken: token,
  });
  const headers = { 'content-type': 'application/x-www-form-urlencoded' };
  const xml = await callAws('AWS STS', sts, { method: 'POST', headers, body: form.toString() }, transport);
  const [accessKeyId, secretAccessKey, sessionToken] = ['AccessKeyId', 'SecretAccessKey', 'SessionToken'].map((name) =>
    new RegExp(`<${name}>([^<]*)`).exec(xml)?.[1]?.trim(),
  );
  if (!accessKeyId || !secretAccessKey) throw new RegistryError(`AWS STS at ${sts.host} gave no keys`);
  return { accessKeyId, secretAccessKey, sessionToken };
}

async function askAgent(agent: URL, env: NodeJS.ProcessEnv, transport: RegistryTransport): Promise<AwsKeys> {
  const file = env['AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE'];
  const authorization = file ? await readToken(file) : env['AWS_CONTAINER_AUTHORIZATION_TOKEN'];
  const request: HttpRequest = { headers: authorization ? { authorization } : {} };
  const answer = jsonAs(AgentAnswer, await callAws('the Pod Identity agent', agent, request, transport));
  if (!answer) throw new RegistryError(`the Pod Identity agent at ${agent.host} gave no keys`);
  return { accessKeyId: answer.AccessKeyId, secretAccessKey: answer.SecretAccessKey, sessionToken: answer.Token };
}

/** Read at each use, since the kubelet rotates it. */
async function readToken(file: string): Promise<string> {
  const text = await readFile(file, 'utf8').catch((error: NodeJS.ErrnoException) => {
    throw new RegistryError(`the AWS token file ${file} cannot be read (${error.code})`);
  });
  return text.trim();
}
