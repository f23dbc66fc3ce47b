// A forecast's packages, as a plan lists them.
import { annotationOf, DIGEST } from '../../apis/marks.ts';
import { keyOf } from '../../apis/package.ts';
import { servingRevision, type Revision } from '../../apis/revision.ts';
import { isTriedAnyway, type Course } from './course.ts';
import { keyOfChange } from './dependencies.ts';
import type { Forecast } from './forecast.ts';
import type { PackageChange, Version } from './model.ts';
import type { Scene } from './scene.ts';

/** `reasons` has one for each package that the files declare, directly or through a family. */
export function packageChanges(
  forecast: Forecast,
  reasons: ReadonlyMap<string, string>,
  concerns: (key: string) => boolean,
  scene: Scene,
): PackageChange[] {
  const solved = new Map(forecast.resolution.changes.map((change) => [keyOfChange(change), change.reason]));
  const arrivals = forecast.courses
    .filter((course) => moves(course) && (concerns(course.key) || !course.problem))
    .map((course) => changeOf(course, solved.get(course.key) ?? reasons.get(course.key) ?? 'already under way', scene));
  const departures = forecast.removals
    .filter(({ pkg, hold }) => concerns(keyOf(pkg)) || !hold)
    .map(({ pkg, reason, hold }): PackageChange => {
      const from = versionOf(servingRevision(scene.cluster.revisionsOf(keyOf(pkg)))) ?? { reference: pkg.spec.package };
      return {
        action: 'remove',
        kind: pkg.kind,
        name: pkg.metadata.name,
        from,
        reason,
        outcome: hold ? 'held' : 'proceeds',
      };
    });
  return [...arrivals, ...departures];
}

function moves({ heading, pkg, serving, revision, problem }: Course): boolean {
  if (heading === 'switch') return true;
  return (
    (heading === 'stay' ? serving : revision)?.spec.image !== pkg.spec.package ||
    (heading === 'stage' && problem !== undefined)
  );
}

function changeOf(course: Course, reason: string, scene: Scene): PackageChange {
  const { pkg, serving, content, heading, check } = course;
  const from = versionOf(serving);
  return {
    action: serving ? 'move' : 'add',
    kind: pkg.kind,
    name: pkg.metadata.name,
    from: from && heading === 'stay' ? { ...from, digest: content?.digest } : from,
    to: { reference: pkg.spec.package, digest: content?.digest },
    reason,
    outcome: outcomeOf(course, scene),
    reversible: serving && check?.reversible,
  };
}

function outcomeOf(course: Course, scene: Scene): PackageChange['outcome'] {
  const { problem, heading } = course;
  if (!problem) return heading === 'stage' ? 'staged' : 'proceeds';
  return isTriedAnyway(course, scene) ? 'fails' : 'held';
}

function versionOf(revision: Revision | undefined): Version | undefined {
  return revision && { reference: revision.spec.image, digest: annotationOf(revision, DIGEST) };
}
