// Plays the controllers through: which packages arrive, move and go, and what stops the others.
import { isDeleting } from '../../apis/kubernetes.ts';
import { keyOf, type Package } from '../../apis/package.ts';
import { automaticPackage } from '../solver/installations.ts';
import { componentsOf } from '../solver/graph.ts';
import type { Resolution } from '../solver/resolution.ts';
import type { Course, Examine } from './course.ts';
import { dependenciesOf, keyOfChange, resolveDependencies } from './dependencies.ts';
import { ofKind } from './kinds.ts';
import { withObstacles } from './obstacles.ts';
import { judgeRemovals, type Departure, type Removal } from './removals.ts';
import type { Scene } from './scene.ts';

export interface Forecast {
  /** Every package that is there afterwards. Dependencies come before their dependents. */
  readonly courses: readonly Course[];
  /** Those that are to go, held ones included. */
  readonly removals: readonly Removal[];
  readonly resolution: Resolution;
}

export async function forecast(scene: Scene, asked: readonly Departure[], examine: Examine): Promise<Forecast> {
  const packages = ofKind(scene.objects.values(), 'Provider', 'Configuration');
  const underWay = packages.filter(isDeleting).map((pkg): Departure => ({ pkg, reason: 'being deleted', by: 'user' }));
  const departures = new Map([...underWay, ...asked].map((departure) => [keyOf(departure.pkg), departure]));
  const held = new Map<string, Removal>();

  // A package that cannot go keeps its dependencies and its CRDs, so each new hold starts another round.
  for (;;) {
    const leaving = [...departures].flatMap(([key, departure]) => (held.has(key) ? [] : departure));
    const staying = packages.filter((pkg) => !departures.has(keyOf(pkg)) || held.has(keyOf(pkg)));
    const { courses, resolution } = await withDependencies(staying, scene, examine);
    const all = [...leaving, ...displaced(courses, resolution, scene).filter(({ pkg }) => !held.has(keyOf(pkg)))];
    const gone = new Set(all.map(({ pkg }) => keyOf(pkg)));
    const settled = withObstacles(
      courses.filter(({ key }) => !gone.has(key)),
      gone,
      resolution,
      scene,
    );
    const removals = await judgeRemovals(all, settled, resolution, scene);
    const stopped = removals.filter(({ hold }) => hold !== undefined);
    if (stopped.length === 0)
      return { courses: settled, removals: [...removals, ...[...held.values()].filter(isNews)], resolution };
    for (const removal of stopped) held.set(keyOf(removal.pkg), removal);
  }
}

/** xfam's own clean-up simply leaves a package that is still of use. */
function isNews({ by, hold }: Removal): boolean {
  return by === 'user' || (by === 'family' && hold?.code !== 'StillNeeded');
}

async function withDependencies(packages: readonly Package[], scene: Scene, examine: Examine) {
  const declared = await Promise.all(packages.map(examine));
  const resolution = await resolveDependencies(declared, scene);
  const automatic = await Promise.all(
    resolution.changes.map((change) => {
      const present = scene.cluster.owners.packageOf(keyOfChange(change));
      const pkg = automaticPackage(change);
      return examine(present && change.action === 'move' ? { ...pkg, metadata: present.metadata } : pkg);
    }),
  );
  const byKey = new Map([...declared, ...automatic].map((course) => [course.key, course]));
  const order = componentsOf([...byKey.keys()].sort(), (key) => dependenciesOf(key, resolution)).flat();
  return { courses: order.flatMap((key) => byKey.get(key) ?? []), resolution };
}

/** The dependencies that xfam removes by itself. */
function displaced(courses: readonly Course[], { outcomes, unneeded }: Resolution, { gates }: Scene): Departure[] {
  return courses.flatMap(({ key, pkg }): Departure[] => {
    const outcome = outcomes.get(key);
    if (outcome?.state === 'replaced')
      return [{ pkg, reason: `replaced by ${outcome.by.replace(/^.*\//, '')}`, by: 'solver' }];
    return gates.DependencyPruning && unneeded.includes(key) ? [{ pkg, reason: 'nothing needs it', by: 'solver' }] : [];
  });
}
