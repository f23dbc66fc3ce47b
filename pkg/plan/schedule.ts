// The order in which an apply writes, and what it then waits for.
import { keyOf } from '../../apis/package.ts';
import { automaticPackage } from '../solver/installations.ts';
import { groupBy } from '../util/collections.ts';
import { takesOver } from './course.ts';
import { dependenciesOf, keyOfChange } from './dependencies.ts';
import type { Edit } from './edits.ts';
import type { Forecast } from './forecast.ts';
import { DECLARED_KINDS, idOf, isPackage } from './kinds.ts';
import type { Scene } from './scene.ts';
import type { Goal } from './wait.ts';

export interface Schedule {
  /** Settings first, then each package after those that it depends on. */
  readonly waves: readonly (readonly Edit[])[];
  /** Dependents first, and settings last. */
  readonly deletions: readonly Edit[];
  readonly goals: readonly Goal[];
  /** Whether a package may have to go before the others can become healthy. */
  readonly pruneFirst: boolean;
}

export function scheduleOf(
  edits: readonly Edit[],
  forecast: Forecast,
  concerns: (key: string) => boolean,
  scene: Scene,
): Schedule {
  const { courses, removals, resolution } = forecast;
  const depths = new Map<string, number>();
  for (const { key } of courses) {
    depths.set(key, 1 + Math.max(0, ...dependenciesOf(key, resolution).map((other) => depths.get(other) ?? 0)));
  }
  // Left to the manager, a new dependency's version could turn on which of its dependents it sees first.
  const dependencies = resolution.changes
    .filter(
      (change) =>
        change.action === 'install' && concerns(keyOfChange(change)) && !scene.cluster.objects.has(keyOfChange(change)),
    )
    .map((change): Edit => ({ action: 'create', object: automaticPackage(change) }));
  const waveOf = ({ object }: Edit) =>
    object.kind === 'ProviderFamily' ? courses.length + 1 : (depths.get(idOf(object)) ?? 0);
  const writes = [...edits.filter(({ action }) => action !== 'delete'), ...dependencies];

  const held = new Set(removals.filter(({ hold }) => hold).map(({ pkg }) => keyOf(pkg)));
  const going = removals.filter(({ hold }) => !hold).map(({ pkg }) => pkg);
  const deletions = edits.filter(({ action, object }) => action === 'delete' && !held.has(idOf(object)));
  return {
    waves: [...groupBy(writes, waveOf)].sort(([a], [b]) => a - b).map(([, wave]) => wave),
    deletions: deletions.toSorted((a, b) => rankOf(b, scene) - rankOf(a, scene)),
    goals: [
      ...courses
        .filter(({ key, problem }) => concerns(key) && !problem)
        .map(({ key, pkg, heading }): Goal => ({
          id: key,
          state: heading === 'stage' ? 'staged' : 'healthy',
          reference: pkg.spec.package,
        })),
      ...going.filter((pkg) => concerns(keyOf(pkg))).map((pkg): Goal => ({ id: keyOf(pkg), state: 'gone' })),
    ],
    pruneFirst: standsInTheWay(forecast, scene),
  };
}

/** By kind and, among packages, by how many dependencies each has: a dependent has more than what it depends on. */
function rankOf({ object }: Edit, { cluster }: Scene): number {
  const entries = cluster.snapshot.lock?.packages ?? [];
  const revisions = isPackage(object) ? cluster.revisionsOf(idOf(object)) : [];
  const needs = revisions.map(
    ({ status, metadata }) =>
      status?.foundDependencies ?? entries.find(({ name }) => name === metadata.name)?.dependencies.length ?? 0,
  );
  return DECLARED_KINDS.findIndex(({ kind }) => kind === object.kind) * 1e6 + Math.max(0, ...needs);
}

/** A package that goes may hold the identity, a CRD or a dependency's version that an arriving one needs. */
function standsInTheWay({ courses, removals, resolution }: Forecast, { cluster, identities }: Scene): boolean {
  const going = removals.filter(({ hold, by }) => !hold && by === 'user').map(({ pkg }) => pkg);
  const crds = new Set(going.flatMap((pkg) => cluster.crdsOf(keyOf(pkg)).map(({ metadata }) => metadata.name)));
  const taken = new Set(going.map(({ spec }) => identities.of(spec.package)));
  const needed = new Set(courses.flatMap(({ key }) => dependenciesOf(key, resolution)));
  const isBlocked = ({ key, pkg, serving, crds: own }: (typeof courses)[number]) =>
    taken.has(identities.of(pkg.spec.package)) ||
    own.some(({ name }) => crds.has(name)) ||
    (serving !== undefined && needed.has(key));
  return going.length > 0 && courses.filter(takesOver).some(isBlocked);
}
