// What `xfam status` reads from a cluster, once or continuously.
import { MRDS } from '../../apis/activation-policy.ts';
import { ACTIVATION_RULES, type ActivationRule } from '../../apis/activation-rule.ts';
import { ALIASES } from '../../apis/alias.ts';
import { CRDS } from '../../apis/builtin.ts';
import { FAMILIES } from '../../apis/family.ts';
import { IMAGE_CONFIGS } from '../../apis/image-config.ts';
import { LOCK_NAME, LOCKS } from '../../apis/lock.ts';
import { CONFIGURATIONS, PROVIDERS } from '../../apis/package.ts';
import { CONFIGURATION_REVISIONS, PROVIDER_REVISIONS } from '../../apis/revision.ts';
import { listIfServed, readSnapshot, type Snapshot } from '../cluster/snapshot.ts';
import type { Caches, Kube } from '../kube/api.ts';
import { childOf, pause, whenAborted } from '../kube/timing.ts';

export interface ClusterState extends Omit<Snapshot, 'runtimeConfigs' | 'activationPolicies'> {
  readonly rules?: readonly ActivationRule[];
}

/** An installation changes many objects at once. They are shown together. */
const GATHER_MS = 250;

export async function readState(kube: Kube): Promise<ClusterState> {
  const [snapshot, rules] = await Promise.all([readSnapshot(kube), listIfServed(kube.objects(ACTIVATION_RULES))]);
  return { ...snapshot, rules };
}

/** The state now, and again after every change, until `signal` fires. It sends nothing but watches. */
export async function* watchState(caches: Caches, signal: AbortSignal): AsyncGenerator<ClusterState> {
  const all = await Promise.all([
    caches.objects(PROVIDERS, { managedFields: true }),
    caches.objects(CONFIGURATIONS, { managedFields: true }),
    caches.objects(PROVIDER_REVISIONS),
    caches.objects(CONFIGURATION_REVISIONS),
    caches.metadata(CRDS),
    caches.metadata(MRDS),
    caches.objects(LOCKS),
    caches.objects(IMAGE_CONFIGS),
    caches.objects(ALIASES),
    caches.objects(FAMILIES),
    caches.objects(ACTIVATION_RULES),
  ]);
  const [providers, configurations, providerRevisions, configurationRevisions, crds, mrds, locks, ...settings] = all;
  const [imageConfigs, aliases, families, rules] = settings;
  let change = childOf(signal);
  for (const cache of all) cache.subscribe(() => change.abort());
  while (!signal.aborted) {
    yield {
      packages: [...providers.list(), ...configurations.list()],
      revisions: [...providerRevisions.list(), ...configurationRevisions.list()],
      crds: crds.list(),
      mrds: mrds.list(),
      lock: locks.get(LOCK_NAME),
      imageConfigs: imageConfigs.list(),
      aliases: aliases.list(),
      families: families.list(),
      rules: rules.list(),
    };
    await whenAborted(change.signal);
    await pause(GATHER_MS, signal);
    change = childOf(signal);
  }
}
