// What an ActivationRule does to a revision.
import type { ActivationRule, RevisionState } from '../../../apis/activation-rule.ts';
import { annotationOf, COMMITTED_AT } from '../../../apis/metadata.ts';
import { hasRuntime } from '../../../apis/package-kinds.ts';
import type { Revision } from '../../../apis/revision.ts';
import { parseDuration } from '../../util/duration.ts';
import { listOf } from '../../util/text.ts';
import type { Assessment } from './requirement.ts';
import { selects } from './selector.ts';

/** A rule, with how its requirements stand at one moment. */
export interface AssessedRule {
  readonly rule: ActivationRule;
  readonly assessments: readonly Assessment[];
  readonly now: Date;
}

/** Why a revision that is not serving yet must wait, if it must. */
export function holdOn(revision: Revision, rules: readonly AssessedRule[]): string | undefined {
  return reasons(revision, rules, false, 'Held', 'waits for');
}

/** Why a committed revision's runtime must be scaled to zero, if it must. */
export function suspensionOf(revision: Revision, rules: readonly AssessedRule[]): string | undefined {
  return reasons(revision, rules, true, 'Suspended', 'has scaled the runtime to zero, and waits for');
}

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

/** A revision that has taken over before is past its bootstrap, so that no rule stands in the way of a rollback. */
export function isBootstrapped(revision: Revision, { status }: ActivationRule): boolean {
  const recorded = status?.revisions?.some(({ uid, bootstrapped }) => bootstrapped && uid === revision.metadata.uid);
  return recorded === true || annotationOf(revision, COMMITTED_AT) !== undefined;
}

/** Not being able to tell neither starts the grace period nor ends it: xfam's own blindness stops no runtime. */
export function unmetSince(assessed: AssessedRule): string | undefined {
  if (isSatisfied(assessed)) return undefined;
  const unmet = assessed.assessments.some(({ met }) => met === false);
  return assessed.rule.status?.unmetSince ?? (unmet ? assessed.now.toISOString() : undefined);
}

/** Infinite while the grace period has not begun. */
export function graceLeftMs(assessed: AssessedRule): number {
  const since = unmetSince(assessed);
  if (since === undefined) return Infinity;
  return Date.parse(since) + (parseDuration(assessed.rule.spec.gracePeriod) ?? 0) - assessed.now.getTime();
}

export function describeUnmet({ assessments }: AssessedRule): string {
  return listOf(assessments.filter(({ met }) => !met).map(({ requirement, message }) => `${requirement} (${message})`));
}

function reasons(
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
