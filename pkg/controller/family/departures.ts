// Members that leave. The family protects their objects itself, because Crossplane would not.
import { MEMBERSHIP, type ProviderFamily } from '../../../apis/family.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { annotationOf, MEMBER_LABEL, ON_DELETE } from '../../../apis/marks.ts';
import type { Provider } from '../../../apis/package.ts';
import { census } from '../../cluster/objects.ts';
import { membershipOf } from '../../solver/members.ts';
import { count, listOf } from '../../util/text.ts';
import type { Tools } from './check.ts';
import type { Setbacks } from './setbacks.ts';
import type { View } from './view.ts';

/** Counting stops here. The number only tells a user what to expect. */
const MOST_COUNTED = 500;

export const WAYS_OUT = `Delete those objects or, to keep a Provider outside the family, take its label ${MEMBER_LABEL} off.`;

/** Takes each of `leaving` a step further. Gives the reasons of those that are still there, by name. */
export async function dismiss(
  family: ProviderFamily,
  leaving: readonly Provider[],
  view: View,
  tools: Tools,
  setbacks: Setbacks<string>,
): Promise<Map<string, string>> {
  const identityOf = ({ spec }: Provider) => view.identities.of(spec.package);
  // The Lock lags: it may still list a Provider that has gone.
  const remaining = new Set(view.providers.filter((it) => !isDeleting(it) && !leaving.includes(it)).map(identityOf));
  const isService = (provider: Provider) => membershipOf(provider)?.service !== undefined;
  const hasServices = leaving.some(isService);
  const staying = new Map<string, string>();

  const step = async (provider: Provider): Promise<string | undefined> => {
    if (annotationOf(family, ON_DELETE) === 'Orphan') return release(family, provider, `${ON_DELETE} is Orphan`, tools);
    if (isDeleting(provider)) return 'it is being deleted';
    const needs = view.needsOn(provider).filter(({ by }) => by !== identityOf(provider));
    const outsider = needs.find(({ by, isByProvider }) => !isByProvider || remaining.has(by));
    if (outsider) return release(family, provider, `${outsider.revision} needs it`, tools);
    if (needs.length > 0 || (hasServices && !isService(provider))) return 'it goes after the members that need it';
    return setbacks.unlessRecent(family.metadata.name, provider.metadata.uid ?? '', () =>
      deleteIfUnused(family, provider, view, tools),
    );
  };
  for (const provider of leaving) {
    const reason = await step(provider);
    if (reason !== undefined) staying.set(provider.metadata.name, reason);
  }
  return staying;
}

/** The Provider stays as it is, and is no member any more. */
async function release(family: ProviderFamily, { metadata }: Provider, why: string, tools: Tools): Promise<undefined> {
  const { name, resourceVersion } = metadata;
  const marks = { labels: { [MEMBER_LABEL]: null }, annotations: { [MEMBERSHIP]: null } };
  await tools.watches.providers.patch(name, { metadata: { resourceVersion, ...marks } });
  tools.context.events.normal(family, 'MemberReleased', `Provider ${name} stays outside the family, because ${why}.`);
  return undefined;
}

async function deleteIfUnused(
  family: ProviderFamily,
  provider: Provider,
  view: View,
  { context: { kube, signal, events }, watches }: Tools,
): Promise<string | undefined> {
  const counts = await census(kube, watches.holdings(provider, view.revisionsOf(provider)), {
    atMost: MOST_COUNTED,
    signal,
  });
  const used = [...counts].flatMap(([name, amount]) => {
    if (typeof amount !== 'number') return `${name} (cannot be counted: ${amount.unknown})`;
    return amount === 0 ? [] : `${name} (${count(amount, 'object')}${amount === MOST_COUNTED ? ' or more' : ''})`;
  });
  if (used.length > 0) return `its removal waits for ${listOf(used.sort(), 3)}`;

  const { name, uid, resourceVersion } = provider.metadata;
  // Counting takes a while, in which the user may have put the service back.
  if (watches.families.get(family.metadata.name)?.metadata.generation !== family.metadata.generation) return undefined;
  await watches.providers.delete(name, { preconditions: { uid, resourceVersion } });
  events.normal(family, 'MemberDeleted', `Deleted Provider ${name}, whose kinds hold no objects.`);
  return undefined;
}
