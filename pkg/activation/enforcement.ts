// What an ActivationRule does to a revision.
import type { ActivationRule, RevisionState } from '../../apis/activation-rule.ts';
import { ADMITTED, annotationOf } from '../../apis/marks.ts';
import type { Revision } from '../../apis/revision.ts';
import { parseDuration } from '../util/duration.ts';
import { listOf } from '../util/text.ts';
import type { Assessment } from './requirement.ts';
import { selects } from './selector.ts';

/** A rule, with how its requirements stand at one moment. */
export interface Standing {
  readonly rule: ActivationRule;
  readonly assessments: readonly Assessment[];
  readonly now: Date;
}

/** Why a revision that is not serving yet must wait, if it must. */
export function holdOn(revision: Revision, standings: readonly Standing[]): string | undefined {
  return reasons(revision, standings, false, 'Held', 'waits for');
}

/** Why a serving revision's runtime must be scaled to zero, if it must. */
export function suspensionOf(revision: Revision, standings: readonly Standing[]): string | undefined {
  return reasons(revision, standings, true, 'Suspended', 'has scaled the runtime to zero, and waits for');
}

export function stateOf(revision: Revision, serving: boolean, standing: Standing): RevisionState['state'] {
  const { enforcement, dryRun } = standing.rule.spec;
  if (isSatisfied(standing)) return 'Released';
  if (enforcement === 'BootstrapOnly' && (serving || isBootstrapped(revision, standing.rule))) return 'Released';
  if (!serving) return dryRun ? 'WouldHold' : 'Held';
  if (revision.kind !== 'ProviderRevision') return 'Released';
  if (graceLeftMs(standing) > 0) return 'InGracePeriod';
  return dryRun ? 'WouldSuspend' : 'Suspended';
}

export function isSatisfied({ assessments }: Standing): boolean {
  return assessments.every(({ met }) => met);
}

/** A revision that has taken over before is past its bootstrap, so that no rule stands in the way of a rollback. */
export function isBootstrapped(revision: Revision, { status }: ActivationRule): boolean {
  const recorded = status?.revisions?.some(({ uid, bootstrapped }) => bootstrapped && uid === revision.metadata.uid);
  return recorded === true || annotationOf(revision, ADMITTED) !== undefined;
}

/** Not being able to tell neither starts the grace period nor ends it: xfam's own blindness stops no runtime. */
export function unmetSince(standing: Standing): string | undefined {
  if (isSatisfied(standing)) return undefined;
  const unmet = standing.assessments.some(({ met }) => met === false);
  return standing.rule.status?.unmetSince ?? (unmet ? standing.now.toISOString() : undefined);
}

/** Infinite while the grace period has not begun. */
export function graceLeftMs(standing: Standing): number {
  const since = unmetSince(standing);
  if (since === undefined) return Infinity;
  return Date.parse(since) + (parseDuration(standing.rule.spec.gracePeriod) ?? 0) - standing.now.getTime();
}

export function describeUnmet({ assessments }: Standing): string {
  return listOf(assessments.filter(({ met }) => !met).map(({ requirement, message }) => `${requirement} (${message})`));
}

function reasons(
  revision: Revision,
  standings: readonly Standing[],
  serving: boolean,
  state: RevisionState['state'],
  verb: string,
): string | undefined {
  const sentences = standings
    .filter((standing) => selects(standing.rule.spec.selector, revision))
    .filter((standing) => stateOf(revision, serving, standing) === state)
    .map((standing) => `ActivationRule ${standing.rule.metadata.name} ${verb} ${describeUnmet(standing)}.`);
  return sentences.length > 0 ? sentences.sort().join(' ') : undefined;
}
