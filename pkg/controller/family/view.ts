// The cluster, as one turn of a family sees it.
import { ACTIVATION_POLICIES } from '../../../apis/activation-policy.ts';
import { CRDS } from '../../../apis/builtin.ts';
import { FAMILIES } from '../../../apis/family.ts';
import { keyOf, PROVIDERS, type Provider } from '../../../apis/package.ts';
import { packageKeyOf } from '../../../apis/revision.ts';
import { dependenciesIn } from '../../solver/installations.ts';
import { groupBy } from '../../util/collections.ts';
import type { Context } from '../context.ts';
import { watchHoldings } from '../dependencies/holdings.ts';
import { watchPackageState } from '../dependencies/watches.ts';

export async function watchForFamilies(context: Context) {
  const { caches } = context;
  const [state, holdings, families, providers, crds, policies] = await Promise.all([
    watchPackageState(context),
    watchHoldings(context),
    caches.objects(FAMILIES),
    caches.objects(PROVIDERS),
    caches.metadata(CRDS),
    caches.objects(ACTIVATION_POLICIES),
  ]);
  return { state, holdings, families, providers, crds, policies };
}
export type Watches = Awaited<ReturnType<typeof watchForFamilies>>;

export function viewOf({ state, families, providers }: Watches) {
  const identities = state.identities();
  const revisions = groupBy(state.revisions(), packageKeyOf);
  const needs = (state.lock()?.packages ?? []).flatMap((entry) =>
    dependenciesIn(entry).map((dependency) => ({
      ...dependency,
      revision: entry.name,
      by: identities.of(entry.source),
      isByProvider: (entry.kind ?? entry.type) === 'Provider',
    })),
  );
  const needsByTarget = groupBy(needs, (need) => identities.of(need.package));
  return {
    identities,
    families: families.list(),
    providers: providers.list(),
    revisionsOf: (provider: Provider) => revisions.get(keyOf(provider)) ?? [],
    /** What installed packages ask of a Provider. The Lock tells, under Crossplane as under xfam. */
    needsOn: (provider: Provider) => needsByTarget.get(identities.of(provider.spec.package)) ?? [],
  };
}
export type View = ReturnType<typeof viewOf>;
