// Which of a plan's new revisions an ActivationRule would keep waiting, as things stand.
import { ACTIVATION_RULES, type Requirement } from '../../../apis/activation-rule.ts';
import { describeHold } from '../../model/rules/enforcement.ts';
import { assess, type Observation } from '../../model/rules/requirement.ts';
import { messageOf } from '../../util/errors.ts';
import type { PlanContext } from './context.ts';
import type { Notice } from './model.ts';
import { desiredRevision, activatesNewRevision, type PackagePlan } from './package-plan.ts';

/**
 * Warns of each new revision that a rule would hold. It is no hold, since the required object may be about to appear.
 */
export async function ruleNotices(plans: readonly PackagePlan[], context: PlanContext): Promise<Notice[]> {
  const rules = context.state.list(ACTIVATION_RULES);
  const arriving = plans.filter(activatesNewRevision);
  if (rules.length === 0 || arriving.length === 0) return [];
  if (!context.gates.ActivationRules || arriving.every(({ key }) => context.state.managerOf(key) === 'crossplane')) {
    const message = 'ActivationRules hold nothing back unless xfam manages packages, with the gate ActivationRules on.';
    return [{ severity: 'note', code: 'RulesIgnored', message }];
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
    return message ? [{ severity: 'warning', code: 'WaitingForActivationRule', subject: plan.key, message }] : [];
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
