// Keeps the Providers of each ProviderFamily. It writes nothing else, so it works beside Crossplane too.
import type { PackageSource } from '../../xpkg/source.ts';
import type { Context } from '../context.ts';
import { whenChanged } from '../dependencies/watches.ts';
import { Setbacks } from './setbacks.ts';
import { Turn, type Memory } from './turn.ts';
import { watchForFamilies } from './view.ts';

/** A status lists every member, so a larger family gathers more changes into one write. */
const GATHER_MS = { least: 150, perService: 15 };

export async function startFamilies(context: Context, source: PackageSource): Promise<void> {
  const watches = await watchForFamilies(context);
  const { families, providers, crds, state } = watches;
  const wakeIn = (name: string, delayMs: number) => queue.add(name, delayMs);
  const memory: Memory = { troubles: new Setbacks(wakeIn), removals: new Setbacks(wakeIn) };

  const queue = context.queue('families', async (name) => {
    const family = families.get(name);
    if (family) await new Turn(family, { context, source, watches }, memory).run();
  });

  // Families are few, and any Provider may be one to adopt, so every change wakes them all.
  const wake = () => {
    for (const { metadata, spec } of families.list()) {
      queue.add(metadata.name, GATHER_MS.least + GATHER_MS.perService * spec.services.length);
    }
  };
  families.subscribe(whenChanged(({ metadata, spec }) => [{ ...metadata, resourceVersion: undefined }, spec], wake));
  providers.subscribe(wake);
  crds.subscribe(whenChanged(({ metadata }) => metadata.uid, wake));
  state.locks.subscribe(whenChanged(({ packages }) => packages, wake));
  state.onRevisions(wake);
  state.onIdentities(wake);
  wake();
}
