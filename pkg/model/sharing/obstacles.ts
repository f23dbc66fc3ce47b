// Finds what prevents a hand-back, because Crossplane would do harm, and what Crossplane would only do differently.
import { CONFIG_MAPS } from '../../../apis/builtin.ts';
import { conditionOf } from '../../../apis/conditions.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { isAnchored, isPaused, hasProtectionFinalizer, ON_DELETE } from '../../../apis/metadata.ts';
import { hasRuntime, packageKeyOf } from '../../../apis/package-kinds.ts';
import { isManual, keyOf, type Package } from '../../../apis/package.ts';
import type { Reason } from '../../../apis/reasons.ts';
import { isActive, packageNameOf } from '../../../apis/revision.ts';
import { groupBy } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import { hasFixedNames, hasNothingToRun } from '../runtime/settings.ts';
import { type Stop, stopApplies, STOPS, parseStops } from '../runtime/stops.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { keptAccountObstacle } from './kept-account.ts';
import { inheritedConfigToName, lockEntriesAfterHandback } from './unmark.ts';

/** The reasons for which xfam holds a package back, and Crossplane would go ahead. */
const HELD: readonly Reason[] = [
  'UpgradeHeld',
  'RolledBack',
  'WaitingForActivationRule',
  'CRDTerminating',
  'DuplicatePackage',
];

/** One sentence for each thing that prevents handing every package back to Crossplane. */
export function obstacles(state: ClusterState, stops: readonly Stop[]): string[] {
  const keys = new Set([...state.packages.map(keyOf), ...state.revisions.map(packageKeyOf)]);
  const hasFinalizerOrAnchor = (key: string) => {
    const pkg = state.packageOf(key);
    return pkg ? hasProtectionFinalizer(pkg) : state.revisionsOf(key).some(isAnchored);
  };
  const sources = groupBy(state.lock?.packages ?? [], ({ source }) => source);
  return [
    ...[...keys]
      .filter((key) => state.managerOf(key) === 'xfam' || hasFinalizerOrAnchor(key))
      .flatMap((key) => handbackObstacles(key, state, [])),
    ...[...sources].flatMap(([source, entries]) =>
      entries.length > 1
        ? [`The Lock lists ${source} twice, which stops Crossplane from resolving anything. Run xfam doctor.`]
        : [],
    ),
    ...stops.map(stopObstacle),
  ];
}

/** One sentence for each thing that prevents handing package `key` back to Crossplane. */
export function handbackObstacles(
  key: string,
  state: ClusterState,
  stops: readonly Stop[] = parseStops(state.get(CONFIG_MAPS, STOPS)),
): string[] {
  const [pkg, revisions] = [state.packageOf(key), state.revisionsOf(key)];
  return [
    (pkg && pendingChangeObstacle(state, pkg)) ?? [],
    (pkg && keptAccountObstacle(state, pkg)) ?? [],
    (pkg && configObstacle(state, pkg)) ?? [],
    revisions
      .filter(isDeleting)
      .map(({ metadata }) => `Revision ${metadata.name} is being deleted. Let xfam finish that.`),
    (pkg ? [] : revisions)
      .filter(isActive)
      .map((it) => `Revision ${it.metadata.name} has lost its package. Create ${packageNameOf(it)} again.`),
    stops.filter((stop) => revisions.some((revision) => stopApplies(stop, revision, pkg))).map(stopObstacle),
  ].flat();
}

/**
 * A dependency inherits its dependent's runtime config without the fixed names and image. Crossplane can only apply a
 * config whole.
 */
function configObstacle(state: ClusterState, pkg: Package): string | undefined {
  const config = inheritedConfigToName(pkg, state);
  if (!config || !hasFixedNames(config)) return undefined;
  return `Provider ${pkg.metadata.name} inherits DeploymentRuntimeConfig ${config.metadata.name} without its names and its image, which Crossplane cannot do. Set spec.runtimeConfigRef to a config of its own.`;
}

function stopObstacle({ scope, name }: Stop): string {
  return `The ${scope} ${name} is stopped, and Crossplane would start it. Run xfam resume.`;
}

/**
 * A waiting deletion or a held upgrade. It is read from the objects too, as a stopped xfam no longer updates the
 * status.
 */
function pendingChangeObstacle(state: ClusterState, pkg: Package): string | undefined {
  const subject = `${pkg.kind} ${pkg.metadata.name}`;
  if (isDeleting(pkg)) {
    return `The deletion of ${subject} waits, and would take its objects along. Let xfam finish it, or set ${ON_DELETE} to Orphan.`;
  }
  // A paused package stays paused after the hand-back, so Crossplane carries nothing out.
  if (isPaused(pkg)) return undefined;
  const ready = conditionOf(pkg, 'Ready');
  const why = ready?.status === 'False' && ready.message ? ` (${ready.message})` : '';
  const committed = state.committedRevision(keyOf(pkg));
  if (committed && committed.spec.image !== pkg.spec.package) {
    const outlook = isManual(pkg)
      ? 'is staged, and Crossplane would stop the old revision'
      : 'is held, and Crossplane would go through with it';
    return `The upgrade of ${subject} ${outlook}. Finish it, or set spec.package back to ${committed.spec.image}.${why}`;
  }
  return HELD.some((reason) => reason === ready?.reason)
    ? `xfam holds ${subject} back, and Crossplane would not.${why}`
    : undefined;
}

/** What Crossplane will do differently after a hand-back of every package. None of this prevents it. */
export function warnings(state: ClusterState): string[] {
  const entries = lockEntriesAfterHandback(state, () => true);
  const sources = new Set(entries.map(({ source }) => source));
  const unmatched = new Set(
    entries
      .flatMap(({ dependencies }) => dependencies.map((needed) => needed.package))
      .filter((one) => !sources.has(one)),
  );
  const idle = state.revisions.filter(
    (revision) => hasRuntime(revision) && isActive(revision) && hasNothingToRun(revision),
  );
  return [
    ...(unmatched.size > 0
      ? [
          `Crossplane will install ${listOf([...unmatched])}: it knows no aliases, and finds no package of exactly that name.`,
        ]
      : []),
    ...(idle.length > 0
      ? [`Crossplane will start a pod for ${listOf(idle.map(packageNameOf))}, although there is nothing to run.`]
      : []),
  ];
}
