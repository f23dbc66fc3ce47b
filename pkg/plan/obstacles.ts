// What stops a package because of its neighbours: the solver's verdict, a rival, a dependency that is itself held.
import { isDeleting } from '../../apis/kubernetes.ts';
import type { Problem } from '../../apis/reasons.ts';
import { contestsOver, ownershipProblem } from '../lifecycle/admission.ts';
import { edgesOf, outcomeProblem, waitingFor } from '../lifecycle/dependencies.ts';
import type { Edge, Resolution } from '../solver/resolution.ts';
import { listOf } from '../util/text.ts';
import { takesOver, type Course } from './course.ts';
import { runtimeProblem } from './pods.ts';
import { isCrossplane, type Scene } from './scene.ts';

type Courses = ReadonlyMap<string, Course>;

/** `gone` are the keys of the packages that leave. Keeps the order of `courses`. */
export function withObstacles(
  courses: readonly Course[],
  gone: ReadonlySet<string>,
  resolution: Resolution,
  scene: Scene,
): Course[] {
  const settled = new Map(courses.map((course) => [course.key, course]));
  // One hold can cause another, in either direction of a dependency.
  for (let moved = true; moved;) {
    moved = false;
    const claims = new Map<string, string>();
    for (const course of [...settled.values()].filter(({ problem }) => !problem)) {
      const outcome = resolution.outcomes.get(course.key) ?? { state: 'unknown' };
      const problem =
        outcomeProblem(outcome) ??
        (course.heading === 'switch'
          ? (contested(course, settled, gone, scene) ??
            claimedFirst(course, claims) ??
            waitingFor(edgesOf(outcome).filter((edge) => !isMet(edge, settled))) ??
            terminating(course, scene) ??
            misconfigured(course, scene))
          : undefined);
      if (problem) settled.set(course.key, { ...course, problem });
      else if (course.heading === 'switch') for (const { name } of course.crds) claims.set(name, course.key);
      moved ||= problem !== undefined;
    }
  }
  return [...settled.values()];
}

function contested(
  { key, crds }: Course,
  courses: Courses,
  gone: ReadonlySet<string>,
  { cluster }: Scene,
): Problem | undefined {
  const yields = (rivalKey: string, crd: string) => {
    const rival = courses.get(rivalKey);
    return (
      gone.has(rivalKey) || (rival !== undefined && takesOver(rival) && !rival.crds.some(({ name }) => name === crd))
    );
  };
  const contests = contestsOver(
    crds.map(({ name }) => cluster.crds.get(name)),
    key,
    cluster.owners,
  );
  const lasting = contests.filter(
    ({ packageKey, live }) => packageKey === undefined || !yields(packageKey, live.metadata.name),
  );
  return ownershipProblem(lasting, cluster.owners);
}

function claimedFirst({ crds }: Course, claims: ReadonlyMap<string, string>): Problem | undefined {
  const names = crds.map(({ name }) => name).filter((name) => claims.has(name));
  const rivals = [...new Set(names.flatMap((name) => claims.get(name) ?? []))];
  if (names.length === 0) return undefined;
  const message = `${listOf(rivals)} would install ${listOf(names, 3)} too, and only the quicker one could. Leave one of them out.`;
  return { reason: 'OwnershipConflict', message };
}

/** As for the controller, a dependency that has a revision at the right version counts, healthy or not. */
function isMet({ key, reference }: Edge, courses: Courses): boolean {
  const dependency = courses.get(key);
  if (!dependency) return false;
  const { serving, pkg, content, problem, heading } = dependency;
  if (serving?.spec.image === reference) return true;
  return pkg.spec.package === reference && (serving ? !problem && heading !== 'stage' : content !== undefined);
}

function terminating({ crds }: Course, { cluster }: Scene): Problem | undefined {
  const names = crds
    .flatMap(({ name }) => cluster.crds.get(name) ?? [])
    .filter(isDeleting)
    .map(({ metadata }) => metadata.name);
  return names.length > 0
    ? { reason: 'CRDTerminating', message: `the API server is deleting ${listOf(names, 3)}.` }
    : undefined;
}

/** xfam stops no running pod for a successor that it cannot start. */
function misconfigured(course: Course, scene: Scene): Problem | undefined {
  return course.serving && !isCrossplane(scene) ? runtimeProblem(course, scene) : undefined;
}
