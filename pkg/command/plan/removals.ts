// What removing packages does to their CRDs and objects, and whether it may happen.
import { timestamp } from '../../../apis/conditions.ts';
import { crdNameOf } from '../../../apis/crd.ts';
import { namesOf } from '../../../apis/kubernetes.ts';
import { ON_DELETE } from '../../../apis/metadata.ts';
import { keyOf, type Package } from '../../../apis/package.ts';
import type { ObjectCounts } from '../../format/crd/counts.ts';
import { decideWith } from '../../model/lifecycle/facts.ts';
import {
  decideRemoval,
  readDeletionPolicy,
  type DeletionPolicy,
  type RemovalFacts,
  type RemovalVerdict,
} from '../../model/lifecycle/removal.ts';
import type { Resolution } from '../../model/solver/resolution.ts';
import { groupBy } from '../../util/collections.ts';
import { mapParallel } from '../../util/parallel.ts';
import { count, listOf } from '../../util/text.ts';
import { countStoredObjects, type PlanContext } from './context.ts';
import { crossplaneDeletionPolicy, effectiveIdentities } from './crossplane.ts';
import type { PackagePlan } from './package-plan.ts';

export interface RemovalRequest {
  readonly pkg: Package;
  readonly reason: string;
  /** Who deletes the package. The family controller and the solver delete it only if its CRDs are empty. */
  readonly by: 'user' | 'family' | 'solver';
  /** True if kubectl or a GitOps tool deletes the package, so that the checks of `apply` cannot stop the deletion. */
  readonly isDeletedByOtherTool?: boolean;
  /** Why the package is installed again afterwards, if it is. */
  readonly returns?: string;
}

export interface Removal extends RemovalRequest {
  readonly policy: DeletionPolicy;
  /**
   * The CRDs that no other package takes over, with their counts of objects. They are deleted unless the policy is
   * Orphan.
   */
  readonly crds: ObjectCounts;
  /** Why the package is not removed. */
  readonly hold?: { readonly code: string; readonly message: string };
}

/** Decides for each request whether the package is removed, and with which CRDs. `plans` has the packages that stay. */
export async function judgeRemovals(
  removalRequests: readonly RemovalRequest[],
  plans: readonly PackagePlan[],
  resolution: Resolution,
  context: PlanContext,
): Promise<Removal[]> {
  if (removalRequests.length === 0) return [];
  // Mark all of them as terminating, so that none counts as taking over another's CRDs.
  const deletionTimestamp = timestamp(new Date());
  const deleted = context.state.with(
    removalRequests.map(({ pkg }) => ({ ...pkg, metadata: { ...pkg.metadata, deletionTimestamp } })),
  );
  // A package of this plan can take a CRD over only if the deletion waits, which it does not under the policy Delete.
  const inherited = plans.flatMap(({ problem, crds }) =>
    problem ? [] : crds.map(({ kind, name }) => `${kind}/${name}`),
  );
  const waited = deleted.with([], inherited);
  const { of: identityOf } = effectiveIdentities(deleted);
  const installs = resolution.changes.filter(({ action }) => action === 'install');

  return mapParallel(removalRequests, 2, async (request): Promise<Removal> => {
    const { pkg, by } = request;
    const key = keyOf(pkg);
    const policy =
      deleted.managerOf(key) === 'crossplane' ? crossplaneDeletionPolicy(by === 'user') : readDeletionPolicy(pkg);
    const state = policy === 'Delete' ? deleted : waited;
    const verdict = await decideWith<RemovalFacts, RemovalVerdict>(
      { counts: (crds) => countRemaining(crds, policy === 'Protect' || by !== 'user', context) },
      (facts) => decideRemoval(key, by === 'user' ? policy : 'Protect', state, facts),
    );
    const names = namesOf(verdict.definitions.flatMap((live) => state.crdsDefinedBy(live)));
    const removal = {
      ...request,
      policy,
      crds: new Map(names.map((name) => [name, verdict.nonEmpty.get(name) ?? 0])),
    };
    const held = (code: string, message: string) => ({ ...removal, hold: { code, message } });

    const need = installs.find(({ reference }) => identityOf(reference) === identityOf(pkg.spec.package));
    if (need && deleted.managerOf(key) === 'crossplane' && request.isDeletedByOtherTool)
      return { ...removal, returns: need.reason };
    if (need) {
      const objects = by === 'user' && policy === 'Delete' ? describeObjects(verdict.nonEmpty) : undefined;
      const loss = objects ? `, and removing it would first destroy ${objects}` : '';
      const message = `${need.reason}, so it would only be installed again${loss}. Remove its dependents with it, or keep it.`;
      return held('StillNeeded', message);
    }
    if (verdict.paused) return held('Paused', `${verdict.paused.message}.`);
    if (verdict.outcome !== 'waits') return removal;
    const ways =
      by === 'family'
        ? `, or annotate the family ${ON_DELETE}=Orphan to keep the Provider`
        : `, or annotate the package ${ON_DELETE}=Orphan to keep them, or =Delete to destroy them`;
    return held(
      'DeletionWaiting',
      `its removal waits for ${describeObjects(verdict.nonEmpty)}. If this is a mistake, put its manifest back. Otherwise install a package that takes the CRDs over${ways}.`,
    );
  });
}

/**
 * Counts each CRD's objects. A deletion that `waits` outlasts the objects that the same commit prunes, so they do not
 * count.
 */
async function countRemaining(crds: readonly string[], waits: boolean, context: PlanContext): Promise<ObjectCounts> {
  const pruned = groupBy(waits ? context.pruned.objects : [], ({ resource }) => crdNameOf(resource));
  const counts = [...(await countStoredObjects(context, crds))];
  return new Map(
    counts.map(([crd, total]) => [
      crd,
      typeof total === 'number' ? Math.max(0, total - (pruned.get(crd)?.length ?? 0)) : total,
    ]),
  );
}

/** Words the counts as in `2 objects of buckets.example.org`. Undefined when every CRD is known to be empty. */
export function describeObjects(crds: ObjectCounts): string | undefined {
  const parts = [...crds]
    .filter(([, objects]) => objects !== 0)
    .map(([name, objects]) =>
      typeof objects === 'number'
        ? `${count(objects, 'object')} of ${name}`
        : `any objects of ${name} (${objects.unknown})`,
    );
  return parts.length > 0 ? listOf(parts, 3) : undefined;
}
