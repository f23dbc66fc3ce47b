// The manager's package source. It follows ImageConfigs, pull secrets and keys through watches.
import { SECRETS, SERVICE_ACCOUNTS, type Secret } from '../../apis/builtin.ts';
import { IMAGE_CONFIGS } from '../../apis/image-config.ts';
import { createSource, type SourceOptions } from '../cluster/source.ts';
import type { PackageSource, ImageVerifier } from '../format/xpkg/content.ts';
import { sameJson } from '../util/hash.ts';
import type { Context } from './context.ts';

export interface WatchedSourceOptions extends Omit<SourceOptions, 'settings' | 'signal' | 'log'> {
  /** Called when a pull secret or key that a package needed is created, changed or deleted. */
  readonly onCredentials?: () => void;
}

export async function watchedSource(
  context: Context,
  options: WatchedSourceOptions = {},
): Promise<PackageSource & ImageVerifier> {
  const { caches, namespace, serviceAccount, log, signal } = context;
  const changed = options.onCredentials ?? (() => {});
  const [imageConfigs, accounts, secret] = await Promise.all([
    caches.objects(IMAGE_CONFIGS),
    caches.objects(SERVICE_ACCOUNTS, { namespace }),
    secretReader(context, changed),
  ]);
  accounts.subscribe((after, before) => {
    const isOwn = (after ?? before)?.metadata.name === serviceAccount;
    if (isOwn && !sameJson(after?.imagePullSecrets, before?.imagePullSecrets)) changed();
  });
  const settings = {
    imageConfigs: () => imageConfigs.list(),
    account: async () => accounts.get(serviceAccount),
    secret,
  };
  return createSource({ ...options, settings, log, signal });
}

/**
 * Returns a function that reads a Secret, cached until it changes. Only the metadata of Secrets is watched, so
 * unrelated Secrets are never held in memory.
 */
async function secretReader({ caches, kube, namespace, signal }: Context, changed: () => void) {
  const index = await caches.metadata(SECRETS, { namespace });
  const wanted = new Map<string, Promise<Secret | undefined>>();
  index.subscribe((after, before) => {
    if (wanted.delete((after ?? before)?.metadata.name ?? '')) changed();
  });

  async function read(name: string): Promise<Secret | undefined> {
    if (!index.get(name)) return undefined;
    return kube
      .objects(SECRETS)
      .get(name, { namespace, signal })
      .catch((error: unknown) => {
        wanted.delete(name);
        throw error;
      });
  }

  return (name: string): Promise<Secret | undefined> => {
    const secret = wanted.get(name) ?? read(name);
    wanted.set(name, secret);
    return secret;
  };
}
