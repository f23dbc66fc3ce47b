// Logs in to Amazon ECR with the pod's AWS identity. For any other host it does nothing, and loads nothing.
import { z } from 'zod';
import { jsonAs } from '../../util/json.ts';
import { SingleFlight } from '../../util/single-flight.ts';
import type { RegistryCredential, Keychain } from './credentials.ts';
import { excerpt, RegistryError } from './errors.ts';
import type { RegistryTransport } from './transport.ts';

const ECR_HOST = /^\d{12}\.dkr[.-]ecr(-fips)?\.([a-z]{2,4}(?:-[a-z]+)+-\d+)\.(?:amazonaws\.com(\.cn)?|on\.aws)$/;
const RENEW_EARLY_MS = 300_000;

const TokenAnswer = z.object({
  authorizationData: z.array(z.object({ authorizationToken: z.string(), expiresAt: z.number() })),
});

interface Region {
  readonly name: string;
  readonly sts: string;
  readonly api: string;
}

interface Login {
  readonly credential: RegistryCredential;
  readonly renewAt: number;
}

/**
 * A keychain that exchanges the pod's AWS identity for an ECR login, and reuses the login until shortly before it
 * expires.
 */
export function ecrKeychain(env: NodeJS.ProcessEnv, transport: RegistryTransport): Keychain {
  const logins = new Map<string, Login | undefined>();
  const flights = new SingleFlight<Login | undefined>();
  return async ({ registry }, renew) => {
    const region = ecrRegion(registry, env);
    if (!region) return undefined;
    const key = `${region.name} ${region.api}`;
    if (renew || (logins.get(key)?.renewAt ?? 0) <= Date.now()) {
      logins.set(key, await flights.run(key, undefined, () => logIn(region, env, transport)));
    }
    return logins.get(key)?.credential;
  };
}

/** The region of an ECR host, with its STS and ECR endpoints. Undefined for any other host. */
function ecrRegion(registry: string, env: NodeJS.ProcessEnv): Region | undefined {
  const [, fips, name, china = ''] = ECR_HOST.exec(registry) ?? [];
  if (!name) return undefined;
  const endpoint = (service: string, host: string) =>
    env[`AWS_ENDPOINT_URL_${service}`] || env['AWS_ENDPOINT_URL'] || `https://${host}.${name}.amazonaws.com${china}`;
  return { name, sts: endpoint('STS', 'sts'), api: endpoint('ECR', fips ? 'ecr-fips' : 'api.ecr') };
}

async function logIn(region: Region, env: NodeJS.ProcessEnv, transport: RegistryTransport): Promise<Login | undefined> {
  const { parseAwsEndpoint, readAwsKeys, sendToAws } = await import('./aws-identity.ts');
  const keys = await readAwsKeys(env, { region: region.name, url: parseAwsEndpoint(region.sts) }, transport);
  if (!keys) return undefined;

  const { default: aws4 } = await import('aws4');
  const url = parseAwsEndpoint(region.api);
  const call = { method: 'POST', body: '{}' };
  const unsigned = {
    'Content-Type': 'application/x-amz-json-1.1',
    'X-Amz-Target': 'AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken',
  };
  const target = { service: 'ecr', region: region.name, host: url.host, path: url.pathname };
  const signed = Object.entries(aws4.sign({ ...call, ...target, headers: unsigned }, keys).headers ?? {});
  const headers = Object.fromEntries(signed.map(([name, value]) => [name.toLowerCase(), String(value)]));

  const { status, body } = await sendToAws(url, { ...call, headers }, transport);
  const [data] = jsonAs(TokenAnswer, body)?.authorizationData ?? [];
  if (!data) {
    // Only the error's code is reported, because its message may quote the signed request.
    const cause = [status, jsonAs(z.object({ __type: z.string() }), body)?.__type].filter(Boolean).join(' ');
    throw new RegistryError(`Amazon ECR at ${url.host} gave no login (${excerpt(cause)}); check the role's policies`);
  }
  const [username, ...password] = Buffer.from(data.authorizationToken, 'base64').toString().split(':');
  return {
    credential: { origin: 'the AWS identity', username, password: password.join(':') },
    renewAt: data.expiresAt * 1000 - RENEW_EARLY_MS,
  };
}
