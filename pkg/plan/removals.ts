// What removing packages does to their CRDs and objects, and whether it may happen.
import { ON_DELETE } from '../../apis/marks.ts';
import { keyOf, type Package } from '../../apis/package.ts';
import { census, type Population } from '../cluster/objects.ts';
import type { Owners } from '../crd/ownership.ts';
import { deletionPolicyOf, withoutHeir, type DeletionPolicy } from '../lifecycle/deletion.ts';
import type { Resolution } from '../solver/resolution.ts';
import { count, listOf } from '../util/text.ts';
import type { Course } from './course.ts';
import { isCrossplane, type Scene } from './scene.ts';

export interface Departure {
  readonly pkg: Package;
  readonly reason: string;
  /** Who deletes it. xfam's own controllers delete only what is empty, even beside Crossplane. */
  readonly by: 'user' | 'family' | 'solver';
}

export interface Removal extends Departure {
  readonly policy: DeletionPolicy;
  /** The CRDs that no other package takes, with what they hold. They go with it, unless the policy is Orphan. */
  readonly crds: ReadonlyMap<string, Population>;
  /** Why it does not go. */
  readonly hold?: { readonly code: string; readonly message: string };
}

/** `courses` are those of the packages that stay. */
export async function judgeRemovals(
  departures: readonly Departure[],
  courses: readonly Course[],
  resolution: Resolution,
  scene: Scene,
): Promise<Removal[]> {
  const { cluster, identities } = scene;
  const gone = new Set(departures.map(({ pkg }) => keyOf(pkg)));
  const owners: Owners = {
    ...cluster.owners,
    packageOf: (key) => (gone.has(key) ? undefined : cluster.owners.packageOf(key)),
  };
  const returning = new Map(
    resolution.changes
      .filter(({ action }) => action === 'install')
      .map((change) => [identities.of(change.reference), change]),
  );
  const inherited = new Set(courses.flatMap(({ problem, crds }) => (problem ? [] : crds.map(({ name }) => name))));

  const judged = departures.map((departure) => {
    const key = keyOf(departure.pkg);
    const policy = policyOf(departure, scene);
    // Only a deletion that waits gives a package of this same plan the time to become an heir.
    const isLeft = (name: string) => policy === 'Delete' || !inherited.has(name);
    const names = withoutHeir(cluster.crdsOf(key), key, owners).map(({ metadata }) => metadata.name);
    return { ...departure, policy, names: names.filter(isLeft) };
  });
  const counts = await countObjects(
    judged.flatMap(({ names }) => names),
    scene,
  );
  return judged.map(({ names, ...departure }) => {
    const crds = new Map(names.map((name) => [name, counts.get(name) ?? 0]));
    const need = returning.get(identities.of(departure.pkg.spec.package));
    if (need) {
      const message = `${need.reason}, so it would only be installed again. Remove its dependents with it, or keep it.`;
      return { ...departure, crds, hold: { code: 'StillNeeded', message } };
    }
    const objects = describeObjects(crds);
    const waits = departure.policy === 'Protect' || departure.by === 'family';
    if (!waits || objects === undefined) return { ...departure, crds };
    const ways =
      departure.by === 'family'
        ? `, or annotate the family ${ON_DELETE}=Orphan to keep the Provider`
        : `, or annotate the package ${ON_DELETE}=Orphan to keep them, or =Delete to destroy them`;
    return {
      ...departure,
      crds,
      hold: { code: 'DeletionWaiting', message: `its removal waits for ${objects}. Delete those first${ways}.` },
    };
  });
}

function policyOf({ pkg, by }: Departure, scene: Scene): DeletionPolicy {
  if (!isCrossplane(scene)) return deletionPolicyOf(pkg);
  return by === 'user' ? 'Delete' : 'Protect';
}

export async function countObjects(
  names: readonly string[],
  { cluster }: Scene,
): Promise<ReadonlyMap<string, Population>> {
  return cluster.kube ? census(cluster.kube, names) : new Map();
}

/** Such as `2 objects of buckets.example.org`. Undefined when all are known to be empty. */
export function describeObjects(crds: ReadonlyMap<string, Population>): string | undefined {
  const parts = [...crds]
    .filter(([, objects]) => objects !== 0)
    .map(([name, objects]) =>
      typeof objects === 'number'
        ? `${count(objects, 'object')} of ${name}`
        : `any objects of ${name} (${objects.unknown})`,
    );
  return parts.length > 0 ? listOf(parts, 3) : undefined;
}
