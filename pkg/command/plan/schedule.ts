// The order in which an apply writes, and what it then waits for.
import { idOf } from '../../../apis/kubernetes.ts';
import { isPackage } from '../../../apis/package-kinds.ts';
import { FUNCTIONS, keyOf, type Package } from '../../../apis/package.ts';
import { DECLARED_KINDS } from '../../format/manifests/kinds.ts';
import { automaticPackage } from '../../model/solver/installations.ts';
import { directDependencyKeys } from '../../model/solver/resolution.ts';
import { installationKey } from '../../model/solver/slot.ts';
import { groupBy } from '../../util/collections.ts';
import type { PlanContext } from './context.ts';
import { effectiveIdentities } from './crossplane.ts';
import type { DeclaredChange } from './edits.ts';
import type { Forecast } from './forecast.ts';
import { activatesNewRevision } from './package-plan.ts';
import type { Goal } from './wait.ts';

export interface Schedule {
  /** Settings first, then each package after those that it depends on. */
  readonly waves: readonly (readonly DeclaredChange[])[];
  /**
   * How many of the first waves must be healthy before the next is written. Crossplane would install a second copy of a
   * dependency that is not yet in its Lock.
   */
  readonly awaitedWaves: number;
  /** Dependents first, and settings last. */
  readonly deletions: readonly DeclaredChange[];
  readonly goals: readonly Goal[];
  /** Whether a package may have to go before the others can become healthy. */
  readonly pruneFirst: boolean;
}

/** Orders the edits into waves and deletions, adds new dependencies as writes, and lists what to wait for. */
export function scheduleWrites(
  edits: readonly DeclaredChange[],
  forecast: Forecast,
  isAffected: (key: string) => boolean,
  context: PlanContext,
): Schedule {
  const { plans, removals, resolution } = forecast;
  const depths = new Map<string, number>();
  for (const { key } of plans) {
    depths.set(key, 1 + Math.max(0, ...directDependencyKeys(key, resolution).map((other) => depths.get(other) ?? 0)));
  }
  // Create new dependencies explicitly. The manager's choice of version could depend on which dependent it sees first.
  const dependencies = resolution.changes
    .filter(
      (change) =>
        change.action === 'install' &&
        isAffected(installationKey(change)) &&
        !context.before.packageOf(installationKey(change)),
    )
    .map((change): DeclaredChange => ({ action: 'create', object: automaticPackage(change) }));
  const waveOf = ({ object }: DeclaredChange) =>
    object.kind === 'ProviderFamily' ? plans.length + 1 : (depths.get(idOf(object)) ?? 0);
  // Crossplane serves Functions only at v1beta1 before 1.17.
  const apiVersion = `${FUNCTIONS.group}/${context.state.crossplaneTraits.functionVersion}`;
  const writes = [...edits.filter(({ action }) => action !== 'delete'), ...dependencies].map((edit) =>
    edit.object.kind === FUNCTIONS.kind ? { ...edit, object: { ...edit.object, apiVersion } } : edit,
  );

  // Only Crossplane runs Functions, so without Crossplane there is no point in waiting for one.
  const isManaged = (pkg: Package) =>
    pkg.kind !== 'Function' || context.state.managerOf('Configuration') === 'crossplane';
  const held = new Set(removals.filter(({ hold }) => hold).map(({ pkg }) => keyOf(pkg)));
  const going = removals.filter(({ hold }) => !hold).map(({ pkg }) => pkg);
  const deletions = edits.filter(({ action, object }) => action === 'delete' && !held.has(idOf(object)));
  const waves = [...groupBy(writes, waveOf)].sort(([a], [b]) => a - b).map(([, wave]) => wave);
  const isCrossplanes = ({ object }: DeclaredChange) =>
    context.state.manager === 'crossplane' &&
    (!isPackage(object) || context.state.managerOf(idOf(object)) === 'crossplane');
  return {
    waves,
    awaitedWaves: Math.max(
      0,
      waves.findLastIndex((wave) => wave.some(isCrossplanes)),
    ),
    deletions: deletions.toSorted((a, b) => deletionRank(b, context) - deletionRank(a, context)),
    goals: [
      ...plans
        .filter(({ key, pkg, problem }) => isAffected(key) && !problem && isManaged(pkg))
        .map(({ key, pkg, action }): Goal => ({
          id: key,
          state: action === 'stage' ? 'staged' : 'healthy',
          reference: pkg.spec.package,
        })),
      ...going.filter((pkg) => isAffected(keyOf(pkg))).map((pkg): Goal => ({ id: keyOf(pkg), state: 'gone' })),
    ],
    pruneFirst: removalBlocksArrival(forecast, context),
  };
}

/** Higher ranks are deleted first. Packages rank by their number of dependencies, so dependents go before those. */
function deletionRank({ object }: DeclaredChange, { before }: PlanContext): number {
  const revisions = isPackage(object) ? before.revisionsOf(idOf(object)) : [];
  const needs = revisions.map(
    (revision) => revision.status?.foundDependencies ?? before.dependenciesOf(revision).length,
  );
  return DECLARED_KINDS.findIndex(({ kind }) => kind === object.kind) * 1e6 + Math.max(0, ...needs);
}

/** Whether a package to be removed has the identity or a CRD of a new revision, or may pin a dependency that moves. */
function removalBlocksArrival({ plans, removals, resolution }: Forecast, { state }: PlanContext): boolean {
  const identities = effectiveIdentities(state);
  const going = removals.filter(({ hold, by }) => !hold && by === 'user').map(({ pkg }) => pkg);
  const crds = new Set(going.flatMap((pkg) => state.crdsOf(keyOf(pkg)).map(({ metadata }) => metadata.name)));
  const taken = new Set(going.map(({ spec }) => identities.of(spec.package)));
  const needed = new Set(plans.flatMap(({ key }) => directDependencyKeys(key, resolution)));
  const isBlocked = ({ key, pkg, committed, crds: own }: (typeof plans)[number]) =>
    taken.has(identities.of(pkg.spec.package)) ||
    own.some(({ name }) => crds.has(name)) ||
    (committed !== undefined && needed.has(key));
  return going.length > 0 && plans.filter(activatesNewRevision).some(isBlocked);
}
