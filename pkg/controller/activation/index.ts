// Enforces ActivationRules: answers the package controller, and keeps each rule's status.
import { ACTIVATION_RULES, type ActivationRule } from '../../../apis/activation-rule.ts';
import { conditionOf } from '../../../apis/conditions.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { CONFIGURATION_REVISIONS, packageKeyOf, PROVIDER_REVISIONS, type Revision } from '../../../apis/revision.ts';
import { conflictsOf } from '../../activation/conflicts.ts';
import { graceLeftMs, holdOn, suspensionOf, type Standing } from '../../activation/enforcement.ts';
import { candidatesOf, ruleStatus, type RuleFacts } from '../../activation/report.ts';
import { assess } from '../../activation/requirement.ts';
import { sameJson } from '../../util/hash.ts';
import type { Context } from '../context.ts';
import type { ActivationRules } from '../ports.ts';
import { createConverters } from './converters.ts';
import { createObserver } from './observer.ts';

const NO_RULES: ActivationRules = { hold: () => undefined, suspension: () => undefined, subscribe() {} };

/** Rules bear on one another, and there are few, so one turn of the queue handles them all. */
const ALL = 'all';
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** What the package controller was last told of a revision. */
interface Answer {
  readonly revision: Revision;
  readonly ask: typeof holdOn;
  readonly given: string | undefined;
}

export async function startActivationRules(context: Context): Promise<ActivationRules> {
  if (!context.gates.ActivationRules) return NO_RULES;
  const [rules, providerRevisions, configurationRevisions, convertersUnder] = await Promise.all([
    context.caches.objects(ACTIVATION_RULES),
    context.caches.objects(PROVIDER_REVISIONS),
    context.caches.objects(CONFIGURATION_REVISIONS),
    createConverters(context),
  ]);
  const queue = context.queue('activationrules', reconcile);
  const observer = createObserver(context, () => queue.add(ALL));
  const answers = new Map<string, Answer>();
  const wakers: ((packageKey: string) => void)[] = [];

  const liveRules = () => rules.list().filter((rule) => !isDeleting(rule));
  const follow = () => observer.follow(liveRules().flatMap(({ spec }) => spec.requires));

  function standings(): Standing[] {
    const now = context.now();
    return liveRules().map((rule) => {
      const assessments = rule.spec.requires.map((requirement) => assess(requirement, observer.observe(requirement)));
      return { rule, assessments, now };
    });
  }

  async function reconcile() {
    await follow();
    const current = standings();
    const revisions = [...providerRevisions.list(), ...configurationRevisions.list()];
    reviewAnswers(current, revisions);
    const candidates = current.length > 0 ? candidatesOf(revisions) : [];
    const conflicts = conflictsOf(
      liveRules(),
      candidates.map(({ revision }) => revision),
      context.namespace,
    );
    for (const standing of current) {
      const converters = await convertersUnder(standing.rule, candidates);
      await report(standing, { candidates, converters, conflict: conflicts.get(standing.rule.metadata.name) });
    }
    const graces = current.filter(({ rule }) => rule.spec.enforcement === 'Continuous').map(graceLeftMs);
    const soonest = Math.min(...graces.filter((left) => left > 0));
    return Number.isFinite(soonest) ? { retryAfterMs: Math.min(soonest, LONGEST_TIMER_MS) } : undefined;
  }

  function reviewAnswers(current: readonly Standing[], revisions: readonly Revision[]): void {
    const existing = new Set(revisions.map(({ metadata }) => metadata.uid));
    for (const [key, { revision, ask, given }] of answers) {
      if (existing.has(revision.metadata.uid) && ask(revision, current) === given) continue;
      answers.delete(key);
      for (const wake of wakers) wake(packageKeyOf(revision));
    }
  }

  async function report(standing: Standing, facts: RuleFacts): Promise<void> {
    const { rule } = standing;
    const status = ruleStatus(standing, facts);
    if (sameJson(status, rule.status)) return;
    announce(context, rule, await rules.update({ ...rule, status }, { subresource: 'status' }));
  }

  const answer = (ask: Answer['ask']) => (revision: Revision) => {
    const given = ask(revision, standings());
    answers.set(`${revision.kind}/${revision.metadata.name}`, { revision, ask, given });
    return given;
  };

  for (const cache of [rules, providerRevisions, configurationRevisions]) cache.subscribe(() => queue.add(ALL));
  // The first answers must rest on what is there, or a restart would hold and release for nothing.
  await follow();
  queue.add(ALL);
  return { hold: answer(holdOn), suspension: answer(suspensionOf), subscribe: (wake) => void wakers.push(wake) };
}

function announce({ events }: Context, before: ActivationRule, after: ActivationRule): void {
  for (const { type, status, reason, message } of after.status?.conditions ?? []) {
    if (conditionOf(before, type)?.reason === reason) continue;
    const good = status === 'True' && type !== 'Warnings';
    if (!good) events.warning(after, reason, message ?? '');
    else if (type === 'Satisfied') events.normal(after, reason, 'Every requirement is met.');
  }
}
