// Removes the Providers that a ProviderFamily no longer lists. The family counts their objects first, because
// Crossplane would delete those with the Provider.
import { FAMILIES, MEMBERSHIP, type ProviderFamily } from '../../../apis/family.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { hasProtectionFinalizer, MEMBER_LABEL, ON_DELETE } from '../../../apis/metadata.ts';
import { keyOf, PROVIDERS, type Provider } from '../../../apis/package.ts';
import { deleteCrdsIfEmpty } from '../../cluster/crd-removal.ts';
import { judgeRemoval } from '../../cluster/objects.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import { describeCounts } from '../../format/crd/counts.ts';
import { reasonToKeepMember } from '../../model/lifecycle/family.ts';
import { crdsDeletedWithPackage, readDeletionPolicy } from '../../model/lifecycle/removal.ts';
import { readMembership } from '../../model/solver/members.ts';
import { dependencyGraph, type DependencyEdge } from '../../model/state/dependents.ts';
import { listOf } from '../../util/text.ts';
import type { Context } from '../context.ts';
import type { BackoffCache } from './backoff.ts';

/** Objects are counted up to this number, which only goes into the status message. */
const COUNT_LIMIT = 500;

export const REMOVAL_ADVICE = `A member is deleted once its objects are gone. To keep it and its objects outside the family, remove its label ${MEMBER_LABEL}.`;

/** Why a former member has not been removed yet. */
export interface PendingRemoval {
  readonly why: string;
  readonly holdsObjects?: boolean;
}

/** Deletes or detaches each former member that can go now. Returns the others by name, with the reason. */
export async function removeMembers(
  family: ProviderFamily,
  leaving: readonly Provider[],
  context: Context,
  backoffs: BackoffCache<PendingRemoval>,
): Promise<Map<string, PendingRemoval>> {
  const pending = new Map<string, PendingRemoval>();
  if (leaving.length === 0) return pending;
  const { state } = context.cluster;
  const { dependentsOf } = dependencyGraph(state);
  const isOutsider = ({ dependentKey }: DependencyEdge) => {
    const pkg = state.packageOf(dependentKey);
    return pkg !== undefined && !isDeleting(pkg) && !leaving.some((member) => keyOf(member) === keyOf(pkg));
  };
  const isService = (provider: Provider) => readMembership(provider)?.service !== undefined;

  const removeMember = async (provider: Provider): Promise<PendingRemoval | undefined> => {
    const reason = reasonToKeepMember(family, provider);
    if (reason) return detachMember(family, provider, reason, context);
    if (isDeleting(provider)) return { why: 'it is being deleted' };
    const dependents = dependentsOf(provider);
    const outsider = dependents.find(isOutsider);
    if (outsider) return detachMember(family, provider, `${outsider.revision.metadata.name} needs it`, context);
    if (dependents.length > 0 || (leaving.some(isService) && !isService(provider)))
      return { why: 'it is deleted after the members that depend on it' };
    if (isDeleting(family) && readDeletionPolicy(family) === 'Delete')
      return deleteWithObjects(family, provider, context);
    return backoffs.unlessRecent(family.metadata.name, provider.metadata.uid ?? '', () =>
      deleteIfUnused(family, provider, context),
    );
  };
  for (const provider of leaving) {
    const result = await removeMember(provider);
    if (result) pending.set(provider.metadata.name, result);
  }
  return pending;
}

/** Removes the family's label and annotation from a Provider, which keeps running as a plain Provider. */
async function detachMember(
  family: ProviderFamily,
  provider: Provider,
  why: string,
  { cluster, events }: Context,
): Promise<undefined> {
  const metadata = { labels: { [MEMBER_LABEL]: null }, annotations: { [MEMBERSHIP]: null } };
  await patchIfUnchanged(cluster.cacheOf(PROVIDERS), { object: provider, patch: { metadata } });
  events.normal(
    family,
    'MemberDetached',
    `Provider ${provider.metadata.name} stays outside the family, because ${why}.`,
  );
  return undefined;
}

/** Copies the deleted family's `xfam.dev/on-delete=Delete` to the member, and deletes the member with its objects. */
async function deleteWithObjects(
  family: ProviderFamily,
  provider: Provider,
  { cluster, events }: Context,
): Promise<undefined> {
  const providers = cluster.cacheOf(PROVIDERS);
  const patch = { metadata: { annotations: { [ON_DELETE]: 'Delete' } } };
  const { name, uid } = (await patchIfUnchanged(providers, { object: provider, patch })).metadata;
  await providers.delete(name, { preconditions: { uid } });
  events.normal(family, 'MemberDeleted', `Deleted Provider ${name} with its objects, as ${ON_DELETE} is Delete.`);
  return undefined;
}

/** Deletes the Provider if none of its CRDs has objects. Otherwise returns what the deletion waits for. */
async function deleteIfUnused(
  family: ProviderFamily,
  provider: Provider,
  context: Context,
): Promise<PendingRemoval | undefined> {
  const { kube, cluster, signal, events } = context;
  const verdict = await judgeRemoval(kube, keyOf(provider), 'Protect', cluster.state, { atMost: COUNT_LIMIT, signal });
  if (verdict.paused) return { why: verdict.paused.message };
  if (verdict.outcome !== 'proceeds') {
    return {
      why: `its removal waits for ${listOf(describeCounts(verdict.nonEmpty, COUNT_LIMIT), 3)}`,
      holdsObjects: true,
    };
  }
  const { name, uid, resourceVersion } = provider.metadata;
  // Counting takes a while, in which the user may have put the service back.
  if (cluster.state.get(FAMILIES, family.metadata.name)?.metadata.generation !== family.metadata.generation)
    return undefined;
  // Under Crossplane, the garbage collector would delete the CRDs together with any object created after the count.
  const unprotected = hasProtectionFinalizer(provider) ? [] : crdsDeletedWithPackage(keyOf(provider), cluster.state);
  if (!(await deleteCrdsIfEmpty(context, unprotected, { signal })))
    return { why: 'an object appeared during its removal', holdsObjects: true };
  const preconditions = unprotected.length > 0 ? { uid } : { uid, resourceVersion };
  await cluster.cacheOf(PROVIDERS).delete(name, { preconditions });
  events.normal(family, 'MemberDeleted', `Deleted Provider ${name}, whose kinds hold no objects.`);
  return undefined;
}
