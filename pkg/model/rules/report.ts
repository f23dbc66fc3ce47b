// Computes an ActivationRule's status.
import type { RevisionState, RuleStatus } from '../../../apis/activation-rule.ts';
import { mergeConditions, type ConditionUpdate } from '../../../apis/conditions.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import type { Revision } from '../../../apis/revision.ts';
import { groupBy } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import type { Conflict } from './conflicts.ts';
import {
  describeUnmet,
  isBootstrapped,
  isSatisfied,
  stateOf,
  unmetSince,
  type AssessedRule,
  selects,
} from './enforcement.ts';

export interface RuleTarget {
  readonly revision: Revision;
  readonly committed: boolean;
}

export interface RuleFacts {
  readonly candidates: readonly RuleTarget[];
  readonly conflict: Conflict | undefined;
  /** The names of the selected revisions whose pods serve conversion webhooks. */
  readonly converters: readonly string[];
}

/** The revisions that rules apply to, sorted by name: each package's committed revision and its newest one. */
export function listRuleTargets(state: ClusterState): RuleTarget[] {
  const candidates = [...groupBy(state.revisions, packageKeyOf)].flatMap(([key, history]) => {
    const committed = state.committedRevision(key);
    const newest = Math.max(...history.map(({ spec }) => spec.revision));
    const current = history.filter((revision) => revision === committed || revision.spec.revision === newest);
    return current.map((revision) => ({ revision, committed: revision === committed }));
  });
  return candidates.sort((a, b) => (a.revision.metadata.name < b.revision.metadata.name ? -1 : 1));
}

export function ruleStatus(assessed: AssessedRule, facts: RuleFacts): RuleStatus {
  const { rule, assessments, now } = assessed;
  const { generation } = rule.metadata;
  const selected = facts.candidates.filter(({ revision }) => selects(rule.spec.selector, revision));
  const verdicts = [readyCondition(assessed, facts), satisfiedCondition(assessed), ...conversionWarning(facts)];
  return {
    observedGeneration: generation,
    conditions: mergeConditions(rule.status?.conditions, verdicts, { now, generation, owned: ['Warnings'] }),
    unmetSince: rule.spec.enforcement === 'Continuous' ? unmetSince(assessed) : undefined,
    requirements: assessments.map(({ requirement, met, message }) => ({ requirement, met: met === true, message })),
    revisions: selected.map((candidate) => revisionState(candidate, assessed)),
  };
}

function revisionState({ revision, committed }: RuleTarget, assessed: AssessedRule): RevisionState {
  const { name, uid } = revision.metadata;
  const passes = isSatisfied(assessed) && !assessed.rule.spec.dryRun;
  const bootstrapped = passes || committed || isBootstrapped(revision, assessed.rule);
  return { name, uid, state: stateOf(revision, committed, assessed), ...(bootstrapped && { bootstrapped }) };
}

function readyCondition({ rule }: AssessedRule, { conflict }: RuleFacts): ConditionUpdate {
  if (conflict) return { type: 'Ready', status: 'False', ...conflict };
  return { type: 'Ready', status: 'True', reason: rule.spec.dryRun ? 'DryRun' : 'Enforced' };
}

function satisfiedCondition(assessed: AssessedRule): ConditionUpdate {
  if (isSatisfied(assessed)) return { type: 'Satisfied', status: 'True', reason: 'RequirementsMet' };
  const message = `It waits for ${describeUnmet(assessed)}.`;
  return { type: 'Satisfied', status: 'False', reason: 'RequirementsUnmet', message };
}

function conversionWarning({ converters }: RuleFacts): ConditionUpdate[] {
  if (converters.length === 0) return [];
  const message =
    `The runtime of ${listOf(converters)} serves conversion webhooks. While it is scaled to zero, ` +
    'its objects can be read only in the version that they are stored in.';
  return [{ type: 'Warnings', status: 'True', reason: 'ServesConversion', message }];
}
