// Starts the controller of ProviderFamilies. It installs no package itself but writes Providers, so it works beside
// Crossplane too.
import { ACTIVATION_POLICIES } from '../../../apis/activation-policy.ts';
import { ALIASES } from '../../../apis/alias.ts';
import { CRDS, DEPLOYMENTS } from '../../../apis/builtin.ts';
import { FAMILIES } from '../../../apis/family.ts';
import { IMAGE_CONFIGS } from '../../../apis/image-config.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { LOCKS } from '../../../apis/lock.ts';
import { REVISION_RESOURCES } from '../../../apis/package-kinds.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { PACKAGE_STATE } from '../../cluster/kinds.ts';
import type { PackageSource } from '../../format/xpkg/content.ts';
import type { Context } from '../context.ts';
import { BackoffCache } from './backoff.ts';
import { FamilyReconciler, type FamilyBackoffs } from './reconcile.ts';

/**
 * The delay before a reconcile. A family's status lists every member, so a larger family batches more changes into one
 * write.
 */
const GATHER_MS = { least: 150, perService: 15 };

export async function startFamilies(context: Context, source: PackageSource): Promise<void> {
  const { cluster } = context;
  await cluster.watch([...PACKAGE_STATE, FAMILIES, ACTIVATION_POLICIES, RUNTIME_CONFIGS, DEPLOYMENTS]);
  const families = cluster.cacheOf(FAMILIES);
  const wakeIn = (name: string, delayMs: number) => queue.add(name, delayMs);
  const now = () => context.now();
  const memory: FamilyBackoffs = { problems: new BackoffCache(wakeIn, now), removals: new BackoffCache(wakeIn, now) };

  const queue = context.queue('families', async (name) => {
    const family = families.get(name);
    if (family) await new FamilyReconciler(family, context, source, memory).run();
  });

  // Families are few, and any Provider may be one to adopt, so every change wakes them all.
  const wake = () => {
    for (const { metadata, spec } of families.list()) {
      queue.add(metadata.name, GATHER_MS.least + GATHER_MS.perService * spec.services.length);
    }
  };
  cluster.onSpecChange([FAMILIES, LOCKS, ALIASES, IMAGE_CONFIGS], wake);
  cluster.subscribe<KubeObject>([PROVIDERS, ...REVISION_RESOURCES], wake);
  cluster.subscribe([CRDS], (after, before) => after?.metadata.uid !== before?.metadata.uid && wake());
  wake();
}
