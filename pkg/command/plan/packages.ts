// A forecast's packages, as a plan lists them.
import { annotationOf, DIGEST } from '../../../apis/metadata.ts';
import { keyOf } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { installationKey } from '../../model/solver/slot.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import type { PlanContext } from './context.ts';
import { crossplaneActivatesRegardless } from './crossplane.ts';
import type { Forecast } from './forecast.ts';
import type { PackageChange, PackageVersion } from './model.ts';
import type { PackagePlan } from './package-plan.ts';

/** Lists the packages that are added, moved or removed. `reasons` covers those that the files or a family declare. */
export function packageChanges(
  forecast: Forecast,
  reasons: ReadonlyMap<string, string>,
  isAffected: (key: string) => boolean,
  context: PlanContext,
): PackageChange[] {
  const solved = new Map(forecast.resolution.changes.map((change) => [installationKey(change), change.reason]));
  const arrivals = forecast.plans
    .filter((plan) => isListedAsChange(plan, context.state) && (isAffected(plan.key) || !plan.problem))
    .map((plan) =>
      toPackageChange(plan, solved.get(plan.key) ?? reasons.get(plan.key) ?? 'already under way', context),
    );
  const removalRequests = forecast.removals
    .filter(({ pkg, hold }) => isAffected(keyOf(pkg)) || !hold)
    .map(({ pkg, reason, hold }): PackageChange => {
      const from = revisionVersion(context.state.committedRevision(keyOf(pkg))) ?? { reference: pkg.spec.package };
      return {
        action: 'remove',
        kind: pkg.kind,
        name: pkg.metadata.name,
        from,
        reason,
        manager: context.state.managerOf(keyOf(pkg)),
        outcome: hold ? 'held' : 'proceeds',
      };
    });
  return [...arrivals, ...removalRequests];
}

/** False if spec.package is already running or staged, so that the plan has nothing to say about the package. */
function isListedAsChange(
  { key, action, pkg, committed, pending, problem }: PackagePlan,
  state: ClusterState,
): boolean {
  if (action === 'switch') return true;
  const revision = state.revisionsOf(key).find(({ metadata }) => metadata.name === pending?.revision.metadata.name);
  return (
    (action === 'stay' ? committed : revision)?.spec.image !== pkg.spec.package ||
    (action === 'stage' && problem !== undefined)
  );
}

function toPackageChange(plan: PackagePlan, reason: string, context: PlanContext): PackageChange {
  const { pkg, committed, action, check } = plan;
  const content = plan.pending?.content;
  const from = revisionVersion(committed);
  return {
    action: committed ? 'move' : 'add',
    kind: pkg.kind,
    name: pkg.metadata.name,
    from: from && action === 'stay' ? { ...from, digest: content?.digest } : from,
    to: { reference: pkg.spec.package, digest: content?.digest },
    reason,
    manager: context.state.managerOf(plan.key),
    outcome: changeOutcome(plan, context),
    reversible: committed && check?.preflight?.reversible,
  };
}

/** A change with a problem is `held` under xfam, and `fails` where Crossplane activates it regardless. */
function changeOutcome(plan: PackagePlan, context: PlanContext): PackageChange['outcome'] {
  const { problem, action } = plan;
  if (!problem) return action === 'stage' ? 'staged' : 'proceeds';
  return crossplaneActivatesRegardless(plan, context.state) ? 'fails' : 'held';
}

function revisionVersion(revision: Revision | undefined): PackageVersion | undefined {
  return revision && { reference: revision.spec.image, digest: annotationOf(revision, DIGEST) };
}
