// Reads what each revision may be granted, and says when that may have changed.
import { MRDS } from '../../../apis/activation-policy.ts';
import { ALIASES } from '../../../apis/alias.ts';
import { CRDS } from '../../../apis/builtin.ts';
import { ownersOf, type KubeObject } from '../../../apis/kubernetes.ts';
import { labelOf } from '../../../apis/marks.ts';
import { packageNameOf, type ProviderRevision } from '../../../apis/revision.ts';
import { accountsOf, type Workload } from '../../rbac/accounts.ts';
import { grantableKinds, revisionRoleNames, type Grantee } from '../../rbac/revision.ts';
import { REVISION_LABEL } from '../../runtime/deployment.ts';
import { identities } from '../../solver/identity.ts';
import type { Context } from '../context.ts';
import { onSpecChange, ownerUids, watchWorkloads } from '../runtime/watches.ts';
import type { RoleStore } from './store.ts';

export type Observer = Awaited<ReturnType<typeof observeRevisions>>;

/** Each is given a revision's name. */
interface Changes {
  /** It gained or lost a kind. These come in bursts. */
  readonly kinds: (name: string) => void;
  readonly other: (name: string) => void;
  /** Aliases or mirrors changed, and with them who belongs to which family. */
  readonly publishers: () => void;
}

export async function observeRevisions(context: Context, store: RoleStore) {
  const { caches } = context;
  const [workloads, crds, mrds, aliases] = await Promise.all([
    watchWorkloads(context),
    caches.metadata(CRDS),
    caches.metadata(MRDS),
    caches.objects(ALIASES),
  ]);
  const { revisions, imageConfigs } = workloads;
  const siblingsOf = (revision: ProviderRevision) => workloads.revisionsOfPackage(packageNameOf(revision));
  const definitions = {
    crd: (name: string) => crds.get(name),
    crdsOwnedBy: crds.index(ownerUids),
    mrdsOwnedBy: mrds.index(ownerUids),
  };
  const workload: Workload = {
    ...workloads,
    hasPods: (revision) => workloads.podsOf(revision).length > 0,
    isBound: ({ metadata }) => Boolean(store.binding(revisionRoleNames(metadata.name).system)?.subjects?.length),
  };

  function subscribe(changes: Changes): void {
    const everyRevision = () => revisions.list().forEach(({ metadata }) => changes.other(metadata.name));
    revisions.subscribe((after, before) => {
      const revision = after ?? before;
      if (revision) [revision, ...siblingsOf(revision)].forEach(({ metadata }) => changes.other(metadata.name));
    });
    crds.subscribe((after, before) => {
      const mrd = mrds.get((after ?? before)?.metadata.name ?? '');
      [...changedOwners(after, before), ...revisionOwners(mrd)].forEach((name) => changes.kinds(name));
    });
    mrds.subscribe((after, before) => changedOwners(after, before).forEach((name) => changes.kinds(name)));
    workloads.deployments.subscribe((after, before) => {
      [...revisionOwners(after), ...revisionOwners(before)].forEach((name) => changes.other(name));
    });
    workloads.pods.subscribe((after, before) => {
      if (!after || !before) changes.other(labelOf(after ?? before, REVISION_LABEL) ?? '');
    });
    onSpecChange(workloads.runtimeConfigs, everyRevision);
    onSpecChange(imageConfigs, everyRevision);
    onSpecChange(imageConfigs, changes.publishers);
    onSpecChange(aliases, changes.publishers);
  }

  return {
    revisions,
    siblingsOf,
    subscribe,
    publishers: () => identities(aliases.list(), imageConfigs.list()),
    granteeOf: (revision: ProviderRevision): Grantee => ({
      revision,
      kinds: grantableKinds(revision, definitions),
      accounts: accountsOf(revision, siblingsOf(revision), workload),
    }),
  };
}

function revisionOwners(object: KubeObject | undefined): string[] {
  return object ? ownersOf(object).flatMap(({ kind, name }) => (kind === 'ProviderRevision' ? name : [])) : [];
}

/** The revisions that own one of the two states and not the other. */
function changedOwners(after: KubeObject | undefined, before: KubeObject | undefined): string[] {
  const only = (one: KubeObject | undefined, other: KubeObject | undefined) =>
    (one ? ownersOf(one) : []).filter(
      ({ kind, uid }) => kind === 'ProviderRevision' && !(other && ownerUids(other).includes(uid)),
    );
  return [...only(after, before), ...only(before, after)].map(({ name }) => name);
}
