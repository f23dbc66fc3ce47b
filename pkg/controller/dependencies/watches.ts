// The objects that solving reads.
import { ALIASES } from '../../../apis/alias.ts';
import { IMAGE_CONFIGS } from '../../../apis/image-config.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { LOCK_NAME, LOCKS } from '../../../apis/lock.ts';
import { CONFIGURATION_REVISIONS, PROVIDER_REVISIONS, type Revision } from '../../../apis/revision.ts';
import type { Cache, Listener } from '../../kube/api.ts';
import { identities } from '../../solver/identity.ts';
import { sameJson } from '../../util/hash.ts';
import type { Context } from '../context.ts';

/** A listener that ignores every change that leaves `gistOf` as it was, such as one of the status. */
export function whenChanged<T extends KubeObject>(gistOf: (object: T) => unknown, act: () => void): Listener<T> {
  return (after, before) => {
    if (!after || !before || !sameJson(gistOf(after), gistOf(before))) act();
  };
}

/** What the dependency, Lock and family controllers all decide from. Each `on…` subscribes to one part of it. */
export async function watchPackageState({ caches }: Context) {
  const [providerRevisions, configurationRevisions, locks, aliases, imageConfigs] = await Promise.all([
    caches.objects(PROVIDER_REVISIONS),
    caches.objects(CONFIGURATION_REVISIONS),
    caches.objects(LOCKS),
    caches.objects(ALIASES),
    caches.objects(IMAGE_CONFIGS),
  ]);
  const revisions: Pick<Cache<Revision>, 'list' | 'subscribe'>[] = [providerRevisions, configurationRevisions];
  return {
    locks,
    lock: () => locks.get(LOCK_NAME),
    revisions: () => revisions.flatMap((cache) => cache.list()),
    identities: () => identities(aliases.list(), imageConfigs.list()),
    onRevisions(listener: Listener<Revision>): void {
      for (const cache of revisions) cache.subscribe(listener);
    },
    onIdentities(act: () => void): void {
      aliases.subscribe(whenChanged(({ spec }) => spec, act));
      imageConfigs.subscribe(whenChanged(({ spec }) => spec, act));
    },
  };
}

export type PackageState = Awaited<ReturnType<typeof watchPackageState>>;

/** All of a revision but its status. */
export function revisionGist({ metadata, spec }: Revision): unknown {
  return [{ ...metadata, resourceVersion: undefined }, spec];
}
