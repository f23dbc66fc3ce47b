// Members that leave. The family protects their objects itself, because Crossplane would not.
import { FAMILIES, MEMBERSHIP, type ProviderFamily } from '../../../apis/family.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { MEMBER_LABEL } from '../../../apis/metadata.ts';
import { keyOf, PROVIDERS, type Provider } from '../../../apis/package.ts';
import { judgeRemoval } from '../../cluster/objects.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import { describeCounts } from '../../format/crd/counts.ts';
import { releaseReason } from '../../model/lifecycle/family.ts';
import { readMembership } from '../../model/solver/members.ts';
import { dependencyGraph, type DependencyEdge } from '../../model/state/dependents.ts';
import { listOf } from '../../util/text.ts';
import type { Context } from '../context.ts';
import type { BackoffCache } from './backoff.ts';

/** Counting stops here. The number only tells a user what to expect. */
const MOST_COUNTED = 500;

export const REMEDIES = `A member goes once its objects have. To keep it and them outside the family, take its label ${MEMBER_LABEL} off.`;

/** Why a member that is to leave is still there. */
export interface Staying {
  readonly why: string;
  readonly holdsObjects?: boolean;
}

/** Takes each of `leaving` a step further. Gives those that are still there, by name. */
export async function removeMembers(
  family: ProviderFamily,
  leaving: readonly Provider[],
  context: Context,
  backoffs: BackoffCache<Staying>,
): Promise<Map<string, Staying>> {
  const staying = new Map<string, Staying>();
  if (leaving.length === 0) return staying;
  const { state } = context.cluster;
  const { dependentsOf } = dependencyGraph(state);
  const isOutsider = ({ dependentKey }: DependencyEdge) => {
    const pkg = state.packageOf(dependentKey);
    return pkg !== undefined && !isDeleting(pkg) && !leaving.some((member) => keyOf(member) === keyOf(pkg));
  };
  const isService = (provider: Provider) => readMembership(provider)?.service !== undefined;

  const step = async (provider: Provider): Promise<Staying | undefined> => {
    const reason = releaseReason(family, provider);
    if (reason) return keepOutside(family, provider, reason, context);
    if (isDeleting(provider)) return { why: 'it is being deleted' };
    const dependents = dependentsOf(provider);
    const outsider = dependents.find(isOutsider);
    if (outsider) return keepOutside(family, provider, `${outsider.revision.metadata.name} needs it`, context);
    if (dependents.length > 0 || (leaving.some(isService) && !isService(provider)))
      return { why: 'it goes after the members that need it' };
    return backoffs.unlessRecent(family.metadata.name, provider.metadata.uid ?? '', () =>
      deleteIfUnused(family, provider, context),
    );
  };
  for (const provider of leaving) {
    const result = await step(provider);
    if (result) staying.set(provider.metadata.name, result);
  }
  return staying;
}

/** The Provider stays as it is, and is no member any more. */
async function keepOutside(
  family: ProviderFamily,
  provider: Provider,
  why: string,
  { cluster, events }: Context,
): Promise<undefined> {
  const metadata = { labels: { [MEMBER_LABEL]: null }, annotations: { [MEMBERSHIP]: null } };
  await patchIfUnchanged(cluster.cacheOf(PROVIDERS), { object: provider, patch: { metadata } });
  events.normal(
    family,
    'MemberReleased',
    `Provider ${provider.metadata.name} stays outside the family, because ${why}.`,
  );
  return undefined;
}

async function deleteIfUnused(
  family: ProviderFamily,
  provider: Provider,
  { kube, cluster, signal, events }: Context,
): Promise<Staying | undefined> {
  const verdict = await judgeRemoval(kube, keyOf(provider), 'Protect', cluster.state, { atMost: MOST_COUNTED, signal });
  if (verdict.paused) return { why: verdict.paused.message };
  if (verdict.outcome !== 'proceeds') {
    return {
      why: `its removal waits for ${listOf(describeCounts(verdict.nonEmpty, MOST_COUNTED), 3)}`,
      holdsObjects: true,
    };
  }
  const { name, uid, resourceVersion } = provider.metadata;
  // Counting takes a while, in which the user may have put the service back.
  if (cluster.state.get(FAMILIES, family.metadata.name)?.metadata.generation !== family.metadata.generation)
    return undefined;
  await cluster.cacheOf(PROVIDERS).delete(name, { preconditions: { uid, resourceVersion } });
  events.normal(family, 'MemberDeleted', `Deleted Provider ${name}, whose kinds hold no objects.`);
  return undefined;
}
