// The package loop's side of a family's rollout: it reports its checks on the new revision, and waits for its step.
import { timestamp } from '../../../apis/conditions.ts';
import { hasRuntime } from '../../../apis/package-kinds.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { familyOf } from '../../model/rbac/membership.ts';
import { movesInSteps, readRolloutEntry, rolloutEntryEdit } from '../../model/rollout/members.ts';
import type { Upgrade } from '../../model/rollout/steps.ts';
import type { PhaseResult, ReconcileContext } from './context.ts';

/**
 * Enters an upgrade into its family's rollout, and returns a problem until its step has come. `problem` is the verdict of
 * the cutover checks. An upgrade that they hold leaves the rollout, so that it does not stop the other members. One that
 * only waits for a dependency runs its start check now, because no member moves before all have passed that.
 */
export async function waitForRolloutStep(
  context: ReconcileContext,
  upgrade: Upgrade,
  problem: Problem | undefined,
): Promise<PhaseResult> {
  const { state, ports } = context;
  const revision = context.fresh(upgrade.revision);
  if (!hasRuntime(revision) || problem?.reason === 'Installing') return {};
  const { haltedBy, startCheck: earlier } = readRolloutEntry(revision) ?? {};
  // A shared member that has gone back makes the solver report a conflict, of which the halt is the real cause.
  const stays =
    !problem || problem.reason === 'WaitingForDependencies' || (haltedBy && problem.reason === 'DependencyConflict');
  if (!stays || !movesInSteps(upgrade, state)) {
    await context.edit(rolloutEntryEdit(revision, undefined));
    return {};
  }

  const start = earlier === 'passed' ? {} : await ports.runtimes.checkStart(context.runtimeInput(revision));
  const startCheck = !start.problem ? 'passed' : start.problem.reason === 'Installing' ? 'running' : 'failed';
  const entry = { joinedAt: timestamp(ports.now()), ...readRolloutEntry(context.fresh(revision)), startCheck } as const;
  await context.edit(rolloutEntryEdit(context.fresh(revision), entry));
  if (start.problem) return start;

  if (entry.haltedBy !== undefined) {
    const message = `${revision.spec.image} is not rolled out, because ${entry.haltedBy}. Revert the change for the whole family: if only that Provider is set back, this one gets the release.`;
    return { problem: { reason: 'RolloutHalted', message } };
  }
  if (entry.step || problem) return {};
  const message = `waiting for its step in the rollout of family ${familyOf(revision)}`;
  return { problem: { reason: 'WaitingForRollout', message } };
}
