// What removing packages does to their CRDs and objects, and whether it may happen.
import { timestamp } from '../../../apis/conditions.ts';
import { namesOf } from '../../../apis/kubernetes.ts';
import { ON_DELETE } from '../../../apis/metadata.ts';
import { keyOf, type Package } from '../../../apis/package.ts';
import type { ObjectCounts } from '../../format/crd/counts.ts';
import { decideWith } from '../../model/lifecycle/facts.ts';
import {
  decideRemoval,
  deletionPolicyOf,
  type DeletionPolicy,
  type RemovalFacts,
  type RemovalVerdict,
} from '../../model/lifecycle/removal.ts';
import type { Resolution } from '../../model/solver/resolution.ts';
import { mapParallel } from '../../util/parallel.ts';
import { count, listOf } from '../../util/text.ts';
import { countIn, type PlanContext } from './context.ts';
import { crossplaneDeletionPolicy, identitiesIn } from './crossplane.ts';
import type { PackagePlan } from './package-plan.ts';

export interface Departure {
  readonly pkg: Package;
  readonly reason: string;
  /** Who deletes it. xfam's own controllers delete only what is empty, even beside Crossplane. */
  readonly by: 'user' | 'family' | 'solver';
  /** Another tool deletes it, or has, so nothing that `apply` would hold back stops it. */
  readonly isBeyondApply?: boolean;
  /** Why it is installed again afterwards, if it is. */
  readonly returns?: string;
}

export interface Removal extends Departure {
  readonly policy: DeletionPolicy;
  /** The CRDs that no other package takes, with what they hold. They go with it, unless the policy is Orphan. */
  readonly crds: ObjectCounts;
  /** Why it does not go. */
  readonly hold?: { readonly code: string; readonly message: string };
}

/** `plans` are those of the packages that stay. */
export async function judgeRemovals(
  departures: readonly Departure[],
  plans: readonly PackagePlan[],
  resolution: Resolution,
  context: PlanContext,
): Promise<Removal[]> {
  if (departures.length === 0) return [];
  // Packages that go together are no successors to each other.
  const deletionTimestamp = timestamp(new Date());
  const deleted = context.state.with(
    departures.map(({ pkg }) => ({ ...pkg, metadata: { ...pkg.metadata, deletionTimestamp } })),
  );
  // Only a deletion that waits gives a package of this same plan the time to take a CRD over.
  const inherited = plans.flatMap(({ problem, crds }) =>
    problem ? [] : crds.map(({ kind, name }) => `${kind}/${name}`),
  );
  const waited = deleted.with([], inherited);
  const { of: identityOf } = identitiesIn(deleted);
  const installs = resolution.changes.filter(({ action }) => action === 'install');

  return mapParallel(departures, 2, async (departure): Promise<Removal> => {
    const { pkg, by } = departure;
    const key = keyOf(pkg);
    const policy = deleted.isCrossplanes(key) ? crossplaneDeletionPolicy(by === 'user') : deletionPolicyOf(pkg);
    const state = policy === 'Delete' ? deleted : waited;
    const verdict = await decideWith<RemovalFacts, RemovalVerdict>(
      { counts: (crds) => countIn(context, crds) },
      (facts) => decideRemoval(key, by === 'user' ? policy : 'Protect', state, facts),
    );
    const names = namesOf(verdict.definitions.flatMap((live) => state.crdsDefinedBy(live)));
    const removal = {
      ...departure,
      policy,
      crds: new Map(names.map((name) => [name, verdict.nonEmpty.get(name) ?? 0])),
    };
    const held = (code: string, message: string) => ({ ...removal, hold: { code, message } });

    const need = installs.find(({ reference }) => identityOf(reference) === identityOf(pkg.spec.package));
    if (need && deleted.isCrossplanes(key) && departure.isBeyondApply) return { ...removal, returns: need.reason };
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
      `its removal waits for ${describeObjects(verdict.nonEmpty)}. Delete those first${ways}.`,
    );
  });
}

/** Such as `2 objects of buckets.example.org`. Undefined when all are known to be empty. */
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
