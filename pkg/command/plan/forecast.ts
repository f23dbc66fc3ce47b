// Plays the controllers through: which packages arrive, move and go, and what stops the others.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { keyOf, type Package } from '../../../apis/package.ts';
import { releaseOf } from '../../model/lifecycle/dependencies.ts';
import { catalogOf } from '../../model/solver/catalog.ts';
import { componentsOf } from '../../model/solver/graph.ts';
import { automaticPackage, installationsOf } from '../../model/solver/installations.ts';
import { dependencyKeysOf, type Resolution } from '../../model/solver/resolution.ts';
import { resolveCluster } from '../../model/solver/resolve.ts';
import { keyOfInstallation } from '../../model/solver/slot.ts';
import type { PlanContext } from './context.ts';
import { isCrossplaneAlone, resolveAsCrossplane } from './crossplane.ts';
import { playCutovers } from './cutovers.ts';
import type { PackagePlan } from './package-plan.ts';
import type { PlanPackage } from './plan-package.ts';
import { judgeRemovals, type Departure, type Removal } from './removals.ts';
import { resolveBeside } from './shared-resolution.ts';

export interface Forecast {
  /** Every package that is there afterwards. Dependencies come before their dependents. */
  readonly plans: readonly PackagePlan[];
  /** Those that are to go, held ones included. */
  readonly removals: readonly Removal[];
  readonly resolution: Resolution;
}

export async function forecast(
  context: PlanContext,
  asked: readonly Departure[],
  planPackage: PlanPackage,
): Promise<Forecast> {
  const packages = context.state.packages;
  const underWay = packages
    .filter(isDeleting)
    .map((pkg): Departure => ({ pkg, reason: 'being deleted', by: 'user', isBeyondApply: true }));
  const departures = new Map([...underWay, ...asked].map((departure) => [keyOf(departure.pkg), departure]));
  const held = new Map<string, Removal>();

  // A package that cannot go keeps its dependencies and its CRDs, so each new hold starts another round.
  for (;;) {
    const leaving = [...departures].flatMap(([key, departure]) => (held.has(key) ? [] : departure));
    const staying = packages.filter((pkg) => !departures.has(keyOf(pkg)) || held.has(keyOf(pkg)));
    const { plans, resolution } = await withDependencies(staying, context, planPackage);
    const all = [...leaving, ...displaced(plans, resolution, context).filter(({ pkg }) => !held.has(keyOf(pkg)))];
    const gone = new Set(all.map(({ pkg }) => keyOf(pkg)));
    const settled = await playCutovers(
      plans.filter(({ key }) => !gone.has(key)),
      gone,
      resolution,
      context,
    );
    const removals = await judgeRemovals(all, settled, resolution, context);
    const stopped = removals.filter(({ hold }) => hold !== undefined);
    if (stopped.length === 0)
      return { plans: settled, removals: [...removals, ...[...held.values()].filter(isNews)], resolution };
    for (const removal of stopped) held.set(keyOf(removal.pkg), removal);
  }
}

/** xfam's own clean-up simply leaves a package that is still of use. */
function isNews({ by, hold }: Removal): boolean {
  return by === 'user' || (by === 'family' && hold?.code !== 'StillNeeded');
}

async function withDependencies(packages: readonly Package[], context: PlanContext, planPackage: PlanPackage) {
  const declared = await Promise.all(packages.map(planPackage));
  const resolution = await resolveDependencies(declared, context);
  const automatic = await Promise.all(
    resolution.changes.map((change) => {
      const present = context.state.packageOf(keyOfInstallation(change));
      const pkg = automaticPackage(change);
      return planPackage(present && change.action === 'move' ? { ...pkg, metadata: present.metadata } : pkg);
    }),
  );
  const byKey = new Map([...declared, ...automatic].map((plan) => [plan.key, plan]));
  const order = componentsOf([...byKey.keys()].sort(), (key) => dependencyKeysOf(key, resolution)).flat();
  return { plans: order.flatMap((key) => byKey.get(key) ?? []), resolution };
}

function resolveDependencies(
  plans: readonly PackagePlan[],
  { state, source, gates, kube, functions }: PlanContext,
): Promise<Resolution> {
  const byPackage = new Map(plans.map((plan) => [plan.pkg, plan]));
  const installations = installationsOf([...byPackage.keys()], state, (pkg, running) => {
    const plan = byPackage.get(pkg);
    // Dependencies are not moved for a release that cannot be installed anyway.
    if (!plan || plan.problem) return undefined;
    return plan.pending ? releaseOf(plan.pending) : running;
  });
  const catalog = catalogOf(source);
  // Only Crossplane installs Functions. A plan without a cluster includes them, so that --pin lists them.
  const includeFunctions = functions === undefined && (state.manager === 'crossplane' || !kube);
  if (isCrossplaneAlone(state)) return resolveAsCrossplane(installations, catalog, includeFunctions);
  const input = {
    installations,
    identities: state.identities,
    moveDependencies: gates.DependencyUpgrades,
    includeFunctions,
  };
  return state.manager === 'crossplane' ? resolveBeside(input, state, catalog) : resolveCluster(input, catalog);
}

/** The dependencies that xfam removes by itself. */
function displaced(
  plans: readonly PackagePlan[],
  { outcomes, unneeded }: Resolution,
  { gates }: PlanContext,
): Departure[] {
  return plans.flatMap(({ key, pkg }): Departure[] => {
    const outcome = outcomes.get(key);
    if (outcome?.state === 'replaced')
      return [{ pkg, reason: `replaced by ${outcome.by.replace(/^.*\//, '')}`, by: 'solver' }];
    return gates.DependencyPruning && unneeded.includes(key) ? [{ pkg, reason: 'nothing needs it', by: 'solver' }] : [];
  });
}
