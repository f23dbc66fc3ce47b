// Carries a plan out: shows it, asks, writes in order, and waits.
import { idOf, isDeleting } from '../../../apis/kubernetes.ts';
import { isPackage } from '../../../apis/package-kinds.ts';
import type { Kube } from '../../client/kube/api.ts';
import { UserError } from '../../util/errors.ts';
import { sameJson } from '../../util/hash.ts';
import { count, listOf } from '../../util/text.ts';
import type { DeclaredChange } from './edits.ts';
import { isHeldOrFailing, noticesWithSeverity, type Plan } from './model.ts';
import type { Planned } from './plan.ts';
import { displayName } from './render/summary.ts';
import { readProgress, deploymentFingerprint, waitFor, type Goal } from './wait.ts';
import { StalePlanError, write } from './write.ts';

export interface Consent {
  readonly destroyObjects?: boolean;
  /** Go on although the plan breaks something. An answer to the question is consent too, and `--yes` is not. */
  readonly acceptBreaks?: boolean;
  /** Write although some packages will be held. */
  readonly keepGoing?: boolean;
}

export interface ApplyOptions extends Consent {
  readonly kube: Kube;
  readonly namespace: string;
  /** Plans against the cluster as it is now. */
  readonly plan: () => Promise<Planned>;
  readonly show: (plan: Plan) => void;
  /** Throws unless the user agrees. Absent when nobody is to be asked. */
  readonly ask?: () => Promise<void>;
  readonly progress: (line: string) => void;
  readonly wait: boolean;
  readonly timeoutMs: number;
}

const ATTEMPTS = 5;
const DONE = { create: 'created', update: 'updated', delete: 'deleted' };

/** Starts again, a few times at most, whenever the cluster changes between showing the plan and writing it. */
export async function apply(options: ApplyOptions): Promise<void> {
  let planned = await options.plan();
  for (let attempt = 1; ; attempt++) {
    options.show(planned.plan);
    const objection = findObjection(planned.plan, options);
    if (objection) throw new UserError(`Nothing ${attempt > 1 ? 'more ' : ''}was changed. ${objection}`);

    const fresh = await confirmAndReplan(planned, options);
    try {
      if (sameJson(fresh.plan, planned.plan)) return await executePlan(fresh, options);
      planned = fresh;
    } catch (error) {
      if (!(error instanceof StalePlanError)) throw error;
      options.progress(error.message);
      planned = await options.plan();
    }
    if (attempt === ATTEMPTS) throw new UserError('The cluster keeps changing. Find what else writes these objects.');
    options.progress('The cluster has changed since that plan. This is the plan now:\n');
  }
}

/** Why the plan may not be applied with the consent that the user has given. Undefined if it may. */
function findObjection(plan: Plan, consent: ApplyOptions): string | undefined {
  const unserved = plan.notices.find(({ code }) => code === 'NotServed');
  if (unserved) return 'The cluster does not serve these kinds.';
  if (noticesWithSeverity(plan, 'refusal').length > 0) return 'The plan is refused.';
  if (noticesWithSeverity(plan, 'destruction').length > 0 && !consent.destroyObjects) {
    return 'The plan destroys objects, and perhaps what they stand for in the cloud. If you mean that, add --destroy-objects.';
  }
  if (!consent.ask && !consent.acceptBreaks && plan.changed && plan.notices.some(({ harm }) => harm)) {
    return 'The plan breaks something: see the lines marked Breaks. If you mean that, add --accept-breaks.';
  }
  const held = noticesWithSeverity(plan, 'hold').length > 0 && !consent.keepGoing;
  return held ? 'Part of the plan is held. Mend that, or add --keep-going to apply the files all the same.' : undefined;
}

/** Asks the user, and then plans again, because the cluster may have changed while the question was open. */
async function confirmAndReplan(planned: Planned, { ask, plan }: ApplyOptions): Promise<Planned> {
  if (!ask || planned.plan.objects.length === 0) return planned;
  await ask();
  return plan();
}

/**
 * Writes each wave in order, then prunes, then waits for the goals. Throws if something is held or does not get ready.
 */
async function executePlan(planned: Planned, options: ApplyOptions): Promise<void> {
  const { kube, namespace, progress } = options;
  const deadline = Date.now() + options.timeoutMs;
  const goals = options.wait ? await withRolloutBaselines(planned, options) : planned.goals;
  const send = async (edit: DeclaredChange) => {
    await write(kube, edit);
    progress(`${edit.object.kind} ${edit.object.metadata.name} ${DONE[edit.action]}`);
  };
  const waitOrThrow = async (wanted: readonly Goal[], undone = '') => {
    const open = await waitFor(kube, wanted, { namespace, deadline, progress });
    if (open.length === 0) return;
    const cause = Date.now() >= deadline ? 'in time' : 'and will not be until somebody acts';
    const lines = open.map(({ id, text }) => `\n  ${displayName(id)}: ${text}`).join('');
    throw new UserError(
      `${open.length} of ${wanted.length} not ready ${cause}:${lines}\n${undone}Run xfam status for the next step.`,
    );
  };

  for (const [index, wave] of planned.waves.entries()) {
    for (const edit of wave) await send(edit);
    if (index < planned.awaitedWaves) {
      const written = new Set(wave.filter(({ object }) => isPackage(object)).map(({ object }) => idOf(object)));
      await waitOrThrow(
        goals.filter(({ id }) => written.has(id)),
        'Their dependents were not written. ',
      );
    }
  }
  const deletions = planned.deletions.filter(({ object }) => !isDeleting(object));
  if (deletions.length > 0) {
    // What replaces a package should work before that package goes.
    const first = goals.filter(({ state }) => state !== 'gone');
    if (options.wait && !planned.pruneFirst) await waitOrThrow(first, 'Nothing was pruned. ');
    if (planned.waves.length > 0) await assertPruneStillSafe(options);
    for (const edit of deletions) await send(edit);
  }
  if (options.wait) await waitOrThrow(goals);
  const failures = [
    ...noticesWithSeverity(planned.plan, 'hold').map(({ subject = '' }) => displayName(subject)),
    ...planned.plan.packages.filter(isHeldOrFailing).map(({ kind, name }) => displayName(`${kind}/${name}`)),
  ];
  if (failures.length > 0)
    throw new UserError(`As the plan says, this did not go through: ${listOf([...new Set(failures)])}.`);
  if (!options.wait) return;
  progress(`Done: ${count(planned.plan.objects.length, 'object')} written, and all is ready.`);
}

/**
 * Records the current Deployments in the goal of each Provider whose pods are to change. A Provider stays Healthy while
 * a new runtime config rolls out, so only its Deployment shows when that has finished.
 */
async function withRolloutBaselines({ goals, plan }: Planned, { kube, namespace }: ApplyOptions): Promise<Goal[]> {
  const rolling = new Set(
    plan.pods.filter(({ action }) => ['restart', 'scale'].includes(action)).map((pod) => pod.package),
  );
  if (rolling.size === 0) return [...goals];
  const state = await readProgress({ kube, namespace }, goals);
  return goals.map((goal) => ({
    ...goal,
    rollout: (rolling.has(goal.id) && deploymentFingerprint(goal.id, state)) || undefined,
  }));
}

/** Plans again just before pruning, and throws if the prune would now destroy objects that were created meanwhile. */
async function assertPruneStillSafe({ plan, destroyObjects }: ApplyOptions): Promise<void> {
  const [destruction] = destroyObjects ? [] : noticesWithSeverity((await plan()).plan, 'destruction');
  if (destruction) {
    throw new UserError(
      `Nothing was pruned. ${displayName(destruction.subject ?? '')}: ${destruction.message} If you mean that, add --destroy-objects.`,
    );
  }
}
