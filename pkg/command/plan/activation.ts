// Notices on when new revisions are activated: the ActivationRules that hold them, and the order of a family's rollout.
import { ACTIVATION_RULES, type Requirement } from '../../../apis/activation-rule.ts';
import { readResourceHealth } from '../../cluster/resource-health.ts';
import { familyOf } from '../../model/rbac/membership.ts';
import { movesInSteps, rolloutKey } from '../../model/rollout/members.ts';
import { describeStep } from '../../model/rollout/progress.ts';
import { orderSteps, toStepMembers } from '../../model/rollout/steps.ts';
import { describeHold } from '../../model/rules/enforcement.ts';
import { assess, type Observation } from '../../model/rules/requirement.ts';
import { versionLabel } from '../../model/solver/requirement.ts';
import { groupBy } from '../../util/collections.ts';
import { messageOf } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import type { PlanContext } from './context.ts';
import { Notice } from './model.ts';
import { activatesNewRevision, type PackagePlan, desiredRevision, objectsListedByChecks } from './package-plan.ts';

const CONCURRENCY = 8;

/**
 * Warns of each new revision that a rule would hold. It is no hold, since the required object may be about to appear.
 */
export async function ruleNotices(plans: readonly PackagePlan[], context: PlanContext): Promise<Notice[]> {
  const rules = context.state.list(ACTIVATION_RULES);
  const arriving = plans.filter(activatesNewRevision);
  if (rules.length === 0 || arriving.length === 0) return [];
  if (!context.gates.ActivationRules || arriving.every(({ key }) => context.state.managerOf(key) === 'crossplane')) {
    const message = 'ActivationRules hold nothing back unless xfam manages packages, with the gate ActivationRules on.';
    return [Notice.note('RulesIgnored', message)];
  }
  const assessed = async (requirement: Requirement) =>
    assess(requirement, await readRequiredObject(requirement, context));
  const assessedRules = await Promise.all(
    rules.map(async (rule) => ({
      rule,
      assessments: await Promise.all(rule.spec.requires.map(assessed)),
      now: new Date(),
    })),
  );
  return arriving.flatMap((plan): Notice[] => {
    const revision = desiredRevision(plan);
    const message = revision && describeHold(revision, assessedRules);
    return message ? [Notice.warning('WaitingForActivationRule', message, plan.key)] : [];
  });
}

/** Reads the object that an ActivationRule requires. A failed read is a result, and is not thrown. */
async function readRequiredObject(
  { apiVersion, kind, name, namespace }: Requirement,
  context: PlanContext,
): Promise<Observation> {
  const { kube } = context;
  try {
    const resource = (await kube?.discover(apiVersion))?.find((served) => served.kind === kind);
    const object = resource && (await kube?.objects(resource).get(name, { namespace: namespace ?? context.namespace }));
    return object ? { state: 'found', object } : { state: 'missing', why: 'it does not exist' };
  } catch (error) {
    return { state: 'unknown', why: `it cannot be read: ${messageOf(error)}` };
  }
}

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
  const listed = objectsListedByChecks(plans);
  const notices: Notice[] = [];
  for (const together of rollouts.values()) {
    const [first, second] = together;
    if (!kube || !first || !second) continue;
    const synced = await mapParallel(together, CONCURRENCY, async ({ pkg, committed }) => {
      const crds = state.crdNamesOf(committed);
      const health = await readResourceHealth(
        kube,
        crds.filter((name) => !listed.has(name)),
      );
      const total = crds.reduce((sum, name) => sum + (listed.get(name)?.synced ?? 0), health.synced);
      return [pkg.metadata.name, total] as const;
    });
    const steps = orderSteps(toStepMembers(together, new Map(synced), state));
    const order = steps.map((step, at) => `${at + 1}. ${describeStep(step, 10)}`).join('; ');
    const message = `Family ${familyOf(first.revision)} moves to ${versionLabel(first.pkg.spec.package)} in steps: ${order}. If a member fails, the rollout stops and the others go back.`;
    notices.push(Notice.note('RolloutOrder', message));
  }
  return notices;
}
