// What a package source reads from a cluster.
import { SECRETS, SERVICE_ACCOUNTS, type Secret, type ServiceAccount } from '../../apis/builtin.ts';
import type { ImageConfig } from '../../apis/image-config.ts';
import type { Kube } from '../client/kube/api.ts';
import { hasStatus } from '../client/kube/errors.ts';
import { bestLogin, loginsInSecret, type Keychain } from '../client/oci/credentials.ts';

/**
 * The ImageConfigs, Secrets and ServiceAccount that a pull depends on. Secrets and the account are those in the
 * manager's namespace.
 */
export interface SourceSettings {
  imageConfigs(): readonly ImageConfig[];
  secret(name: string): Promise<Secret | undefined>;
  /** The manager's ServiceAccount, whose pull secrets apply to every package. */
  account(): Promise<ServiceAccount | undefined>;
}

export interface SourceCluster {
  /** The cluster to read Secrets from. Without it, only the ImageConfigs and Secrets given here apply. */
  readonly kube?: Kube;
  readonly namespace: string;
  readonly imageConfigs: readonly ImageConfig[];
  /** The manager's account; `crossplane` unless given. */
  readonly serviceAccount?: string;
  /** Secrets that are about to be applied. They take precedence over the cluster's. */
  readonly secrets?: readonly Secret[];
}

/**
 * The settings for a command. Each Secret and ServiceAccount is read once, when it is needed, and counts as missing if
 * the user may not read it.
 */
export function settingsOf(cluster: SourceCluster | undefined): SourceSettings {
  const { kube, namespace, imageConfigs = [], serviceAccount = 'crossplane', secrets = [] } = cluster ?? {};
  const secret = readOnceIfAllowed(async (name) => kube?.objects(SECRETS).get(name, { namespace }));
  const account = readOnceIfAllowed(async (name) => kube?.objects(SERVICE_ACCOUNTS).get(name, { namespace }));
  return {
    imageConfigs: () => imageConfigs,
    secret: async (name) => secrets.find(({ metadata }) => metadata.name === name) ?? secret(name),
    account: () => account(serviceAccount),
  };
}

function readOnceIfAllowed<T>(get: (name: string) => Promise<T | undefined>): (name: string) => Promise<T | undefined> {
  const answers = new Map<string, Promise<T | undefined>>();
  return (name) => {
    const answer =
      answers.get(name) ??
      get(name).catch((error: unknown) => (hasStatus(error, 403) ? undefined : Promise.reject(error)));
    answers.set(name, answer);
    return answer;
  };
}

/** Pools the named pull secrets with those of the manager's account. Missing and malformed ones are skipped. */
export function pullSecretKeychain(settings: SourceSettings, names: readonly string[]): Keychain {
  return async (target) => {
    const inherited = (await settings.account())?.imagePullSecrets?.map(({ name }) => name ?? '') ?? [];
    const logins = [...new Set([...names, ...inherited])].filter(Boolean).map(async (name) => {
      const secret = await settings.secret(name);
      return loginsInSecret(secret?.data ?? {}, `the pull secret ${name}`) ?? [];
    });
    return bestLogin((await Promise.all(logins)).flat(), target);
  };
}

export async function secretText(settings: SourceSettings, name: string, key: string): Promise<string | undefined> {
  const value = (await settings.secret(name))?.data?.[key];
  return typeof value === 'string' ? Buffer.from(value, 'base64').toString() : undefined;
}
