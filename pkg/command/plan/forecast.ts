// Simulates the controllers: which packages are installed, upgraded and removed, and which are held.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { keyOf, type Package } from '../../../apis/package.ts';
import { connectedComponents } from '../../model/solver/graph.ts';
import { automaticPackage } from '../../model/solver/installations.ts';
import { directDependencyKeys, type Resolution } from '../../model/solver/resolution.ts';
import { installationKey } from '../../model/solver/slot.ts';
import type { PlanContext } from './context.ts';
import { simulateCutovers } from './cutovers.ts';
import { resolveDependencies } from './dependencies.ts';
import type { PackagePlan } from './package-plan.ts';
import type { PlanPackage } from './plan-package.ts';
import { judgeRemovals, type RemovalRequest, type Removal } from './removals.ts';

export interface Forecast {
  /** Every package that is there afterwards. Dependencies come before their dependents. */
  readonly plans: readonly PackagePlan[];
  /** The packages whose removal was requested, including those whose removal is held. */
  readonly removals: readonly Removal[];
  readonly resolution: Resolution;
}

/**
 * Plans every package with its dependencies, and judges the removals that were `asked` for or are already under way.
 */
export async function forecast(
  context: PlanContext,
  asked: readonly RemovalRequest[],
  planPackage: PlanPackage,
): Promise<Forecast> {
  const packages = context.state.packages;
  const underWay = packages
    .filter(isDeleting)
    .map((pkg): RemovalRequest => ({ pkg, reason: 'being deleted', by: 'user', isDeletedByOtherTool: true }));
  const removalRequests = new Map([...underWay, ...asked].map((request) => [keyOf(request.pkg), request]));
  const held = new Map<string, Removal>();

  // A package that cannot go keeps its dependencies and its CRDs, so each new hold starts another round.
  for (;;) {
    const leaving = [...removalRequests].flatMap(([key, request]) => (held.has(key) ? [] : request));
    const staying = packages.filter((pkg) => !removalRequests.has(keyOf(pkg)) || held.has(keyOf(pkg)));
    const { plans, resolution } = await planWithDependencies(staying, context, planPackage);
    const all = [
      ...leaving,
      ...dependenciesToRemove(plans, resolution, context).filter(({ pkg }) => !held.has(keyOf(pkg))),
    ];
    const gone = new Set(all.map(({ pkg }) => keyOf(pkg)));
    const settled = await simulateCutovers(
      plans.filter(({ key }) => !gone.has(key)),
      gone,
      resolution,
      context,
    );
    const removals = await judgeRemovals(all, settled, resolution, context);
    const stopped = removals.filter(({ hold }) => hold !== undefined);
    if (stopped.length === 0)
      return {
        plans: settled,
        removals: [...removals, ...[...held.values()].filter(shouldReportHeldRemoval)],
        resolution,
      };
    for (const removal of stopped) held.set(keyOf(removal.pkg), removal);
  }
}

/** A held removal is reported if a user asked for it. xfam's own clean-up just keeps a package that is still needed. */
function shouldReportHeldRemoval({ by, hold }: Removal): boolean {
  return by === 'user' || (by === 'family' && hold?.code !== 'StillNeeded');
}

/** Plans `packages` and the dependencies that the solver adds or moves, sorted with dependencies first. */
async function planWithDependencies(packages: readonly Package[], context: PlanContext, planPackage: PlanPackage) {
  const declared = await Promise.all(packages.map(planPackage));
  const resolution = await resolveDependencies(declared, context);
  const automatic = await Promise.all(
    resolution.changes.map((change) => {
      const present = context.state.packageOf(installationKey(change));
      const pkg = automaticPackage(change);
      return planPackage(present && change.action === 'move' ? { ...pkg, metadata: present.metadata } : pkg);
    }),
  );
  const byKey = new Map([...declared, ...automatic].map((plan) => [plan.key, plan]));
  const order = connectedComponents([...byKey.keys()].sort(), (key) => directDependencyKeys(key, resolution)).flat();
  return { plans: order.flatMap((key) => byKey.get(key) ?? []), resolution };
}

/** The dependencies that xfam removes by itself: those that a declared package replaces, or that nothing needs. */
function dependenciesToRemove(
  plans: readonly PackagePlan[],
  { outcomes, unneeded }: Resolution,
  { gates }: PlanContext,
): RemovalRequest[] {
  return plans.flatMap(({ key, pkg }): RemovalRequest[] => {
    const outcome = outcomes.get(key);
    if (outcome?.state === 'replaced')
      return [{ pkg, reason: `replaced by ${outcome.by.replace(/^.*\//, '')}`, by: 'solver' }];
    return gates.DependencyPruning && unneeded.includes(key) ? [{ pkg, reason: 'nothing needs it', by: 'solver' }] : [];
  });
}
