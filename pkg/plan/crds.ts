// What a forecast means for the cluster's CRDs.
import { keyOf } from '../../apis/package.ts';
import { splitCrdName } from '../../apis/crd.ts';
import type { Population } from '../cluster/objects.ts';
import { heirsOf, rivalOf } from '../crd/ownership.ts';
import { controllerOf } from '../../apis/kubernetes.ts';
import { takesOver, type Course } from './course.ts';
import type { Forecast } from './forecast.ts';
import type { CrdChange, SchemaChange } from './model.ts';
import { countObjects } from './removals.ts';
import { isCrossplane, type Scene } from './scene.ts';

export async function crdChanges({ courses, removals }: Forecast, scene: Scene): Promise<CrdChange[]> {
  const { cluster, gates } = scene;
  const installing = courses.filter((course) => takesOver(course) || (course.heading === 'stay' && !course.problem));
  const shipped = new Set(installing.flatMap(({ crds }) => crds.map(({ name }) => name)));
  const dropped = courses
    .filter(takesOver)
    .flatMap((course) => droppedBy(course, scene).filter(({ name }) => !shipped.has(name)));
  const spare = (gates.KindPruning && !isCrossplane(scene) ? installing : []).flatMap(({ key, unrequested }) =>
    unrequested.map((name) => ({ name, package: key })),
  );
  const counts = await countObjects(
    [...dropped, ...spare].map(({ name }) => name),
    scene,
  );

  const removed: CrdChange[] = [
    ...removals
      .filter(({ hold }) => !hold)
      .flatMap(({ pkg, crds, policy }) =>
        [...crds].map(([name, objects]): CrdChange => ({
          action: policy === 'Orphan' ? 'keep' : 'remove',
          name,
          package: keyOf(pkg),
          objects: amountOf(objects),
        })),
      ),
    ...spare
      .filter(({ name }) => counts.get(name) === 0)
      .map((crd): CrdChange => ({ action: 'remove', ...crd, objects: 0 })),
  ];
  const gone = new Set(removed.filter(({ action }) => action === 'remove').map(({ name }) => name));
  const exists = (name: string) => cluster.crds.has(name) && !gone.has(name);
  return [
    ...installing.flatMap((course) => writtenBy(course, exists, gone, scene)),
    ...dropped.map((crd): CrdChange => ({ action: 'keep', ...crd, objects: amountOf(counts.get(crd.name) ?? 0) })),
    ...new Map(removed.map((change) => [change.name, change])).values(),
  ];
}

function writtenBy(
  course: Course,
  exists: (name: string) => boolean,
  gone: ReadonlySet<string>,
  { cluster }: Scene,
): CrdChange[] {
  const { key, crds, check, unrequested } = course;
  const changed = new Set(check?.crds.filter(({ change }) => change === 'changed').map(({ name }) => name));
  const own = new Set(
    cluster
      .crdsOf(key)
      .filter((crd) => !rivalOf(crd, key, cluster.owners))
      .map(({ metadata }) => metadata.name),
  );
  const actionOn = (name: string) =>
    !exists(name) ? 'add' : changed.has(name) ? 'change' : own.has(name) ? undefined : 'handover';
  return crds
    .map(({ name }) => name)
    .filter((name) => !gone.has(name) || !unrequested.includes(name))
    .sort(byGroup)
    .flatMap((name): CrdChange[] => {
      const action = actionOn(name);
      return action ? [{ action, name, package: key }] : [];
    });
}

/** The CRDs that its serving revision controls and its next one lacks. They stay for as long as the package does. */
function droppedBy({ key, serving }: Course, { cluster }: Scene) {
  return cluster
    .crdsOf(key)
    .filter(
      (crd) =>
        serving && controllerOf(crd)?.uid === serving.metadata.uid && heirsOf(crd, key, cluster.owners).length === 0,
    )
    .map(({ metadata }) => ({ name: metadata.name, package: key }));
}

function amountOf(objects: Population): number | 'unknown' {
  return typeof objects === 'number' ? objects : 'unknown';
}

function byGroup(a: string, b: string): number {
  return splitCrdName(a).group.localeCompare(splitCrdName(b).group) || a.localeCompare(b);
}

/** Of held and staged packages too: these are what a user has to weigh. */
export function schemaChanges({ courses }: Forecast): SchemaChange[] {
  return courses.flatMap(({ key, check }) =>
    (check?.crds ?? []).flatMap(({ name, changes }) =>
      changes.map(({ code, impact, versions, field, description, touched }) => ({
        package: key,
        crd: name,
        field,
        code,
        impact,
        versions,
        description,
        touched,
      })),
    ),
  );
}
