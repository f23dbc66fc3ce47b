// Shows the steps in which the upgraded members of each family will move.
import { readResourceHealth } from '../../cluster/resource-health.ts';
import { familyOf } from '../../model/rbac/membership.ts';
import { movesInSteps, rolloutKey } from '../../model/rollout/members.ts';
import { describeStep } from '../../model/rollout/progress.ts';
import { orderSteps, toStepMembers } from '../../model/rollout/steps.ts';
import { versionLabel } from '../../model/solver/requirement.ts';
import { groupBy } from '../../util/collections.ts';
import { mapParallel } from '../../util/parallel.ts';
import type { PlanContext } from './context.ts';
import type { Notice } from './model.ts';
import { activatesNewRevision, type PackagePlan } from './package-plan.ts';

/** A note for each family of which several members move to the same tag. */
export async function rolloutNotices(plans: readonly PackagePlan[], { kube, state }: PlanContext): Promise<Notice[]> {
  const upgrades = plans
    .filter(activatesNewRevision)
    .flatMap(({ pending, committed }) =>
      pending && committed && movesInSteps(pending, state) ? { ...pending, committed } : [],
    );
  const rollouts = groupBy(
    upgrades,
    ({ pkg, revision }) => `${familyOf(revision)} ${rolloutKey(pkg.spec.package, state)}`,
  );
  const notices: Notice[] = [];
  for (const together of rollouts.values()) {
    const [first, second] = together;
    if (!kube || !first || !second) continue;
    const synced = await mapParallel(together, 4, async ({ pkg, committed }) => {
      const health = await readResourceHealth(kube, state.crdNamesOf(committed));
      return [pkg.metadata.name, health.synced] as const;
    });
    const steps = orderSteps(toStepMembers(together, new Map(synced), state));
    const order = steps.map((step, at) => `${at + 1}. ${describeStep(step, 10)}`).join('; ');
    const message = `Family ${familyOf(first.revision)} moves to ${versionLabel(first.pkg.spec.package)} in steps: ${order}. If a member fails, the rollout stops and the others go back.`;
    notices.push({ severity: 'note', code: 'RolloutOrder', message });
  }
  return notices;
}
