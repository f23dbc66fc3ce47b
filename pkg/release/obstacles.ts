// What Crossplane would do harm with, or do differently, if it took over now.
import { conditionOf } from '../../apis/conditions.ts';
import { isDeleting } from '../../apis/kubernetes.ts';
import { ON_DELETE } from '../../apis/marks.ts';
import { keyOf, type Package } from '../../apis/package.ts';
import type { Reason } from '../../apis/reasons.ts';
import { isActive, packageKeyOf, packageNameOf, servingRevision } from '../../apis/revision.ts';
import type { Scene } from '../cluster/scene.ts';
import { isManual } from '../lifecycle/revisions.ts';
import { hasNothingToRun } from '../runtime/settings.ts';
import type { Stop } from '../runtime/stops.ts';
import { groupBy } from '../util/collections.ts';
import { listOf } from '../util/text.ts';

/** Where xfam holds something back that Crossplane would go through with. */
const HELD: readonly Reason[] = [
  'UpgradeHeld',
  'RolledBack',
  'WaitingForActivationRule',
  'CRDTerminating',
  'DuplicatePackage',
];

export function obstacles(scene: Scene, stops: readonly Stop[]): string[] {
  const orphans = scene.revisions.filter((revision) => !scene.packageOf(packageKeyOf(revision)));
  const sources = groupBy(scene.lock?.packages ?? [], ({ source }) => source);
  return [
    ...scene.packages.flatMap((pkg) => obstacleIn(scene, pkg) ?? []),
    ...scene.revisions
      .filter(isDeleting)
      .map(({ metadata }) => `Revision ${metadata.name} is being deleted. Let xfam finish that.`),
    ...orphans
      .filter(isActive)
      .map(
        (revision) =>
          `Revision ${revision.metadata.name} has lost its package. Create ${packageNameOf(revision)} again.`,
      ),
    ...[...sources].flatMap(([source, entries]) =>
      entries.length > 1
        ? [`The Lock lists ${source} twice, which stops Crossplane from resolving anything. Run xfam doctor.`]
        : [],
    ),
    ...stops.map(
      ({ scope, name }) => `The ${scope} ${name} is stopped, and Crossplane would start it. Run xfam resume.`,
    ),
  ];
}

/** Judged from the objects as well as from the status, which a stopped xfam no longer updates. */
function obstacleIn(scene: Scene, pkg: Package): string | undefined {
  const subject = `${pkg.kind} ${pkg.metadata.name}`;
  if (isDeleting(pkg)) {
    return `The deletion of ${subject} waits, and would take its objects along. Let xfam finish it, or set ${ON_DELETE} to Orphan.`;
  }
  const ready = conditionOf(pkg, 'Ready');
  const why = ready?.status === 'False' && ready.message ? ` (${ready.message})` : '';
  const serving = servingRevision(scene.revisionsOf(keyOf(pkg)));
  if (serving && serving.spec.image !== pkg.spec.package) {
    const state = isManual(pkg)
      ? 'is staged, and Crossplane would stop the old revision'
      : 'is held, and Crossplane would go through with it';
    return `The upgrade of ${subject} ${state}. Finish it, or set spec.package back to ${serving.spec.image}.${why}`;
  }
  return HELD.some((reason) => reason === ready?.reason)
    ? `xfam holds ${subject} back, and Crossplane would not.${why}`
    : undefined;
}

export function warnings(scene: Scene): string[] {
  const entries = scene.lock?.packages ?? [];
  const sources = new Set(entries.map(({ source }) => source));
  const unmatched = new Set(
    entries
      .flatMap(({ dependencies }) => dependencies.map((needed) => needed.package))
      .filter((one) => !sources.has(one)),
  );
  const idle = scene.revisions.filter(
    (revision) => revision.kind === 'ProviderRevision' && isActive(revision) && hasNothingToRun(revision),
  );
  return [
    ...(unmatched.size > 0
      ? [
          `Crossplane will install ${listOf([...unmatched])}: it knows no aliases, and finds no package of that very spelling.`,
        ]
      : []),
    ...(idle.length > 0
      ? [`Crossplane will start a pod for ${listOf(idle.map(packageNameOf))}, although there is nothing to run.`]
      : []),
  ];
}
