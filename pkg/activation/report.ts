// An ActivationRule's status.
import type { RevisionState, RuleStatus } from '../../apis/activation-rule.ts';
import { mergeConditions, type Verdict } from '../../apis/conditions.ts';
import { packageKeyOf, servingRevision, type Revision } from '../../apis/revision.ts';
import { groupBy } from '../util/collections.ts';
import { listOf } from '../util/text.ts';
import type { Conflict } from './conflicts.ts';
import { describeUnmet, isBootstrapped, isSatisfied, stateOf, unmetSince, type Standing } from './enforcement.ts';
import { selects } from './selector.ts';

export interface Candidate {
  readonly revision: Revision;
  readonly serving: boolean;
}

export interface RuleFacts {
  readonly candidates: readonly Candidate[];
  readonly conflict: Conflict | undefined;
  /** The selected revisions whose runtimes serve conversion. */
  readonly converters: readonly string[];
}

/** The revisions that rules bear on, by name: of each package, the one that serves and the newest. */
export function candidatesOf(revisions: readonly Revision[]): Candidate[] {
  const candidates = [...groupBy(revisions, packageKeyOf).values()].flatMap((history) => {
    const serving = servingRevision(history);
    const newest = Math.max(...history.map(({ spec }) => spec.revision));
    const current = history.filter((revision) => revision === serving || revision.spec.revision === newest);
    return current.map((revision) => ({ revision, serving: revision === serving }));
  });
  return candidates.sort((a, b) => (a.revision.metadata.name < b.revision.metadata.name ? -1 : 1));
}

export function ruleStatus(standing: Standing, facts: RuleFacts): RuleStatus {
  const { rule, assessments, now } = standing;
  const { generation } = rule.metadata;
  const selected = facts.candidates.filter(({ revision }) => selects(rule.spec.selector, revision));
  const verdicts = [readiness(standing, facts), satisfaction(standing), ...warnings(facts)];
  return {
    observedGeneration: generation,
    conditions: mergeConditions(rule.status?.conditions, verdicts, { now, generation, owned: ['Warnings'] }),
    unmetSince: rule.spec.enforcement === 'Continuous' ? unmetSince(standing) : undefined,
    requirements: assessments.map(({ requirement, met, message }) => ({ requirement, met: met === true, message })),
    revisions: selected.map((candidate) => revisionState(candidate, standing)),
  };
}

function revisionState({ revision, serving }: Candidate, standing: Standing): RevisionState {
  const { name, uid } = revision.metadata;
  const passes = isSatisfied(standing) && !standing.rule.spec.dryRun;
  const bootstrapped = passes || serving || isBootstrapped(revision, standing.rule);
  return { name, uid, state: stateOf(revision, serving, standing), ...(bootstrapped && { bootstrapped }) };
}

function readiness({ rule }: Standing, { conflict }: RuleFacts): Verdict {
  if (conflict) return { type: 'Ready', status: 'False', ...conflict };
  return { type: 'Ready', status: 'True', reason: rule.spec.dryRun ? 'DryRun' : 'Enforced' };
}

function satisfaction(standing: Standing): Verdict {
  if (isSatisfied(standing)) return { type: 'Satisfied', status: 'True', reason: 'RequirementsMet' };
  const message = `It waits for ${describeUnmet(standing)}.`;
  return { type: 'Satisfied', status: 'False', reason: 'RequirementsUnmet', message };
}

function warnings({ converters }: RuleFacts): Verdict[] {
  if (converters.length === 0) return [];
  const message =
    `The runtime of ${listOf(converters)} serves conversion webhooks. While it is scaled to zero, ` +
    'its objects can be read only in the version that they are stored in.';
  return [{ type: 'Warnings', status: 'True', reason: 'ServesConversion', message }];
}
