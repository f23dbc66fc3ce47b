// Enforces ActivationRules: tells the package loop which revisions are held or suspended, and writes each rule's
// status.
import { type ActivationRule, ACTIVATION_RULES } from '../../../apis/activation-rule.ts';
import { CRDS } from '../../../apis/builtin.ts';
import { conditionOf } from '../../../apis/conditions.ts';
import { isControlledBy, type KubeObject, isDeleting } from '../../../apis/kubernetes.ts';
import { packageKeyOf, REVISION_RESOURCES } from '../../../apis/package-kinds.ts';
import type { Revision } from '../../../apis/revision.ts';
import { convertsByWebhook } from '../../format/crd/spec.ts';
import { findRuleConflicts } from '../../model/rules/conflicts.ts';
import {
  selects,
  graceLeftMs,
  describeHold,
  describeSuspension,
  type AssessedRule,
} from '../../model/rules/enforcement.ts';
import { type RuleTarget, ruleStatus, listRuleTargets, type RuleFacts } from '../../model/rules/report.ts';
import { assess } from '../../model/rules/requirement.ts';
import { sameJson } from '../../util/hash.ts';
import type { Context } from '../context.ts';
import type { ActivationRules } from '../ports.ts';
import { watchRequirements } from './observer.ts';

const NO_RULES: ActivationRules = { hold: () => undefined, suspension: () => undefined, subscribe() {} };

/** The queue's only key. Rules can conflict with one another and are few, so one reconcile handles them all. */
const ALL = 'all';

/** The last answer that the package loop got about a revision, kept so that the loop is woken when it changes. */
interface Answer {
  readonly revision: Revision;
  readonly ask: typeof describeHold;
  readonly given: string | undefined;
}

export async function startActivationRules(context: Context): Promise<ActivationRules> {
  if (!context.gates.ActivationRules) return NO_RULES;
  const { cluster } = context;
  await cluster.watch([ACTIVATION_RULES, ...REVISION_RESOURCES, CRDS]);
  const [rules, findConverters] = [cluster.cacheOf(ACTIVATION_RULES), createConverterFinder(context)];
  const queue = context.queue('activationrules', reconcile);
  const observer = watchRequirements(context, () => queue.add(ALL));
  const answers = new Map<string, Answer>();
  const wakers: ((packageKey: string) => void)[] = [];

  const liveRules = () => rules.list().filter((rule) => !isDeleting(rule));
  const watchRequired = () => observer.watchOnly(liveRules().flatMap(({ spec }) => spec.requires));

  function assessedRules(): AssessedRule[] {
    const now = context.now();
    return liveRules().map((rule) => {
      const assessments = rule.spec.requires.map((requirement) => assess(requirement, observer.observe(requirement)));
      return { rule, assessments, now };
    });
  }

  async function reconcile() {
    await watchRequired();
    const current = assessedRules();
    const { revisions } = cluster.state;
    wakeChangedAnswers(current, revisions);
    const targets = current.length > 0 ? listRuleTargets(cluster.state) : [];
    const conflicts = findRuleConflicts(
      liveRules(),
      targets.map(({ revision }) => revision),
      context.namespace,
    );
    for (const assessed of current) {
      const converters = await findConverters(assessed.rule, targets);
      await writeStatus(assessed, {
        candidates: targets,
        converters,
        conflict: conflicts.get(assessed.rule.metadata.name),
      });
    }
    const graces = current.filter(({ rule }) => rule.spec.enforcement === 'Continuous').map(graceLeftMs);
    const soonest = Math.min(...graces.filter((left) => left > 0));
    return Number.isFinite(soonest) ? { retryAfterMs: soonest } : undefined;
  }

  function wakeChangedAnswers(current: readonly AssessedRule[], revisions: readonly Revision[]): void {
    const existing = new Set(revisions.map(({ metadata }) => metadata.uid));
    for (const [key, { revision, ask, given }] of answers) {
      if (existing.has(revision.metadata.uid) && ask(revision, current) === given) continue;
      answers.delete(key);
      for (const wake of wakers) wake(packageKeyOf(revision));
    }
  }

  async function writeStatus(assessed: AssessedRule, facts: RuleFacts): Promise<void> {
    const { rule } = assessed;
    const status = ruleStatus(assessed, facts);
    if (sameJson(status, rule.status)) return;
    recordConditionEvents(context, rule, await rules.update({ ...rule, status }, { subresource: 'status' }));
  }

  const recording = (ask: Answer['ask']) => (revision: Revision) => {
    const given = ask(revision, assessedRules());
    answers.set(`${revision.kind}/${revision.metadata.name}`, { revision, ask, given });
    return given;
  };

  rules.subscribe(() => queue.add(ALL));
  // With no rule, only the answers about a deleted revision need attention.
  cluster.subscribe(REVISION_RESOURCES, (after) => (!after || rules.list().length > 0) && queue.add(ALL));
  // Read the required objects before the first answer. Otherwise every restart would hold revisions for a moment.
  await watchRequired();
  queue.add(ALL);
  return {
    hold: recording(describeHold),
    suspension: recording(describeSuspension),
    subscribe: (wake) => void wakers.push(wake),
  };
}

function recordConditionEvents({ events }: Context, before: ActivationRule, after: ActivationRule): void {
  for (const { type, status, reason, message } of after.status?.conditions ?? []) {
    if (conditionOf(before, type)?.reason === reason) continue;
    const good = status === 'True' && type !== 'Warnings';
    if (!good) events.warning(after, reason, message ?? '');
    else if (type === 'Satisfied') events.normal(after, reason, 'Every requirement is met.');
  }
}

/**
 * Returns a function that lists those revisions' names for one rule. It reads each generation of a CRD at most once.
 */
export function createConverterFinder({ kube, cluster, signal }: Context) {
  const known = new Map<string, { readonly generation?: number; readonly convertsVersions: boolean }>();
  cluster.subscribe([CRDS], (after, before) => after ?? known.delete(before?.metadata.name ?? ''));

  async function convertsVersions({ metadata: { name, generation } }: KubeObject): Promise<boolean> {
    const seen = known.get(name);
    if (seen && seen.generation === generation) return seen.convertsVersions;
    const crd = await kube.objects(CRDS).get(name, { signal });
    const answer = crd !== undefined && convertsByWebhook(crd) && crd.spec.versions.length > 1;
    known.set(name, { generation, convertsVersions: answer });
    return answer;
  }

  async function servesConversion(revision: Revision): Promise<boolean> {
    for (const crd of cluster.state.crdsOf(packageKeyOf(revision)))
      if (isControlledBy(crd, revision) && (await convertsVersions(crd))) return true;
    return false;
  }

  return async ({ spec }: ActivationRule, targets: readonly RuleTarget[]): Promise<string[]> => {
    const names: string[] = [];
    for (const { revision, committed } of spec.enforcement === 'Continuous' ? targets : []) {
      if (committed && selects(spec.selector, revision) && (await servesConversion(revision)))
        names.push(revision.metadata.name);
    }
    return names;
  };
}
