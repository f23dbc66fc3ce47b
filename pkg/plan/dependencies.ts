// Resolves dependencies as the cluster's manager would.
import { dependencyName } from '../../apis/names.ts';
import type { Dependency } from '../../apis/package-meta.ts';
import { packageKey } from '../../apis/package.ts';
import { catalogOf } from '../cluster/catalog.ts';
import { isDigest, sourceOf, tryParseReference, withVersion } from '../oci/reference.ts';
import { releaseVersionOf, satisfies } from '../solver/constraint.ts';
import { installationsOf } from '../solver/installations.ts';
import type { Catalog, Change, Installation, Release, Resolution } from '../solver/resolution.ts';
import { resolveCluster } from '../solver/resolve.ts';
import type { Course } from './course.ts';
import { isCrossplane, type Scene } from './scene.ts';

export async function resolveDependencies(courses: readonly Course[], scene: Scene): Promise<Resolution> {
  const { revisions, lock } = scene.cluster.snapshot;
  const byPackage = new Map(courses.map((course) => [course.pkg, course]));
  const installations = installationsOf([...byPackage.keys()], revisions, lock, (pkg, running) =>
    wantedBy(byPackage.get(pkg), running),
  );
  const { identities, gates } = scene;
  const catalog = catalogOf(scene.source);
  if (!isCrossplane(scene))
    return resolveCluster({ installations, identities, moveDependencies: gates.DependencyUpgrades }, catalog);

  const picks = await pickGreedily(installations, catalog);
  const all = [...installations, ...picks.map(({ installation }) => installation)];
  const resolution = await resolveCluster({ installations: all, identities, moveDependencies: false }, catalog);
  return { ...resolution, changes: picks.map(({ change }) => change).reverse(), unneeded: [] };
}

/** Dependencies are not moved for a release that cannot be installed anyway. */
function wantedBy(course: Course | undefined, running: Release | undefined): Release | undefined {
  if (!course || course.problem) return undefined;
  const { pkg, content } = course;
  return content
    ? { reference: pkg.spec.package, digest: content.digest, dependencies: content.meta.dependencies }
    : running;
}

/** Crossplane gives a missing dependency the highest tag that its first dependent takes, and never goes back on it. */
async function pickGreedily(installations: readonly Installation[], catalog: Catalog) {
  const picks: { change: Change; installation: Installation }[] = [];
  const sources = new Set(installations.map(({ reference }) => sourceOf(reference)));
  const queue = [...installations];
  for (const dependent of queue) {
    for (const dependency of dependent.skipDependencyResolution ? [] : (dependent.wanted?.dependencies ?? [])) {
      const { kind, package: source, constraint } = dependency;
      if (kind === 'Function' || sources.has(source)) continue;
      sources.add(source);
      // The solver meets the same failure, and explains it.
      const wanted = await highestRelease(dependency, catalog).catch(() => undefined);
      if (!wanted) continue;
      const name = dependencyName(tryParseReference(source)?.repository ?? source);
      const common = { kind, name, reference: wanted.reference, pullSecrets: [] };
      const installation = { ...common, createdAt: '9999', automatic: false, skipDependencyResolution: false, wanted };
      picks.push({
        installation,
        change: { ...common, action: 'install', reason: `${dependent.name} needs ${constraint}` },
      });
      queue.push(installation);
    }
  }
  return picks;
}

async function highestRelease({ package: source, constraint }: Dependency, catalog: Catalog) {
  if (isDigest(constraint)) return catalog.release(withVersion(source, constraint), []);
  const fitting = (await catalog.tags(source, [])).flatMap((tag) => {
    const version = releaseVersionOf(tag);
    return version && satisfies(tag, constraint) ? [{ tag, version }] : [];
  });
  const [highest] = fitting.sort((a, b) => b.version.compare(a.version));
  return highest && catalog.release(withVersion(source, highest.tag), []);
}

/** The keys of the packages that `key` depends on directly. */
export function dependenciesOf(key: string, { outcomes }: Resolution): string[] {
  const outcome = outcomes.get(key);
  return outcome?.state === 'resolved' ? outcome.edges.map((edge) => edge.key) : [];
}

export function keyOfChange({ kind, name }: Change): string {
  return packageKey(kind, name);
}
