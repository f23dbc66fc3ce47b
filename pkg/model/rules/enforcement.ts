// Decides whether an ActivationRule holds a revision back, or scales its Deployment to zero.
import type { Expression, Selector, ActivationRule, RevisionState } from '../../../apis/activation-rule.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { annotationOf, COMMITTED_AT } from '../../../apis/metadata.ts';
import { hasRuntime } from '../../../apis/package-kinds.ts';
import type { Revision } from '../../../apis/revision.ts';
import { parseDuration } from '../../util/duration.ts';
import { listOf } from '../../util/text.ts';
import type { Assessment } from './requirement.ts';

/** A rule, with whether each of its requirements is met at the time `now`. */
export interface AssessedRule {
  readonly rule: ActivationRule;
  readonly assessments: readonly Assessment[];
  readonly now: Date;
}

/** The message that says which rules keep a new revision from taking over. Undefined if none does. */
export function describeHold(revision: Revision, rules: readonly AssessedRule[]): string | undefined {
  return describeRulesInState(revision, rules, false, 'Held', 'waits for');
}

/** The message that says which rules scale a running revision's Deployment to zero. Undefined if none does. */
export function describeSuspension(revision: Revision, rules: readonly AssessedRule[]): string | undefined {
  return describeRulesInState(revision, rules, true, 'Suspended', 'has scaled the runtime to zero, and waits for');
}

/** What one rule does to a revision that it selects. `committed` says whether the revision runs. */
export function stateOf(revision: Revision, committed: boolean, assessed: AssessedRule): RevisionState['state'] {
  const { enforcement, dryRun } = assessed.rule.spec;
  if (isSatisfied(assessed)) return 'Released';
  if (enforcement === 'BootstrapOnly' && (committed || isBootstrapped(revision, assessed.rule))) return 'Released';
  if (!committed) return dryRun ? 'WouldHold' : 'Held';
  if (!hasRuntime(revision)) return 'Released';
  if (graceLeftMs(assessed) > 0) return 'InGracePeriod';
  return dryRun ? 'WouldSuspend' : 'Suspended';
}

export function isSatisfied({ assessments }: AssessedRule): boolean {
  return assessments.every(({ met }) => met);
}

/**
 * Whether a BootstrapOnly rule is done with a revision: the rule has let it through, or it has run before. So no such
 * rule delays a rollback.
 */
export function isBootstrapped(revision: Revision, { status }: ActivationRule): boolean {
  const recorded = status?.revisions?.some(({ uid, bootstrapped }) => bootstrapped && uid === revision.metadata.uid);
  return recorded === true || annotationOf(revision, COMMITTED_AT) !== undefined;
}

/**
 * When the grace period began. A requirement that cannot be read neither starts nor ends it, so that a failed read
 * stops no pod.
 */
export function unmetSince(assessed: AssessedRule): string | undefined {
  if (isSatisfied(assessed)) return undefined;
  const unmet = assessed.assessments.some(({ met }) => met === false);
  return assessed.rule.status?.unmetSince ?? (unmet ? assessed.now.toISOString() : undefined);
}

/** The milliseconds left of the rule's grace period. Infinite while that period has not begun. */
export function graceLeftMs(assessed: AssessedRule): number {
  const since = unmetSince(assessed);
  if (since === undefined) return Infinity;
  return Date.parse(since) + (parseDuration(assessed.rule.spec.gracePeriod) ?? 0) - assessed.now.getTime();
}

export function describeUnmet({ assessments }: AssessedRule): string {
  return listOf(assessments.filter(({ met }) => !met).map(({ requirement, message }) => `${requirement} (${message})`));
}

function describeRulesInState(
  revision: Revision,
  rules: readonly AssessedRule[],
  committed: boolean,
  state: RevisionState['state'],
  verb: string,
): string | undefined {
  const sentences = rules
    .filter((assessed) => selects(assessed.rule.spec.selector, revision))
    .filter((assessed) => stateOf(revision, committed, assessed) === state)
    .map((assessed) => `ActivationRule ${assessed.rule.metadata.name} ${verb} ${describeUnmet(assessed)}.`);
  return sentences.length > 0 ? sentences.sort().join(' ') : undefined;
}

export function selects(selector: Selector, { metadata: { labels = {} } }: KubeObject): boolean {
  return toExpressions(selector).every((term) =>
    matchesValue(term, Object.hasOwn(labels, term.key) ? labels[term.key] : undefined),
  );
}

/**
 * Whether `wide` selects every object that `narrow` does. Terms are compared one by one, so a true case can be missed.
 */
export function covers(wide: Selector, narrow: Selector): boolean {
  return toExpressions(wide).every((term) =>
    toExpressions(narrow).some((own) => own.key === term.key && implies(own, term)),
  );
}

function toExpressions({ matchLabels = {}, matchExpressions = [] }: Selector): Expression[] {
  const labels = Object.entries(matchLabels).map(([key, value]): Expression => ({
    key,
    operator: 'In',
    values: [value],
  }));
  return [...labels, ...matchExpressions];
}

function matchesValue({ operator, values = [] }: Expression, value: string | undefined): boolean {
  if (operator === 'Exists' || operator === 'DoesNotExist') return (value !== undefined) === (operator === 'Exists');
  return (value !== undefined && values.includes(value)) === (operator === 'In');
}

/** Whether every label value that matches `own` also matches `term`. */
function implies(own: Expression, term: Expression): boolean {
  // It is enough to try each named value, a missing label, and one other value. No real label can be a space.
  const samples = [...(own.values ?? []), ...(term.values ?? []), undefined, ' '];
  return samples.every((value) => !matchesValue(own, value) || matchesValue(term, value));
}
