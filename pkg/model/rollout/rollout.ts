// Decides how a family's rollout goes on: it starts the next step, halts, takes the members back, or ends. Whether one
// member's new runtime is good is the decision of pkg/model/runtime/trial.ts.
import { timestamp } from '../../../apis/conditions.ts';
import { annotationOf, FALLBACK, ROLLED_BACK } from '../../../apis/metadata.ts';
import { keyOf } from '../../../apis/package.ts';
import type { Edit } from '../lifecycle/edits.ts';
import { isTrialRunning, readTrial, trialOutcome } from '../runtime/trial.ts';
import { meets } from '../solver/requirement.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { type DependencyGraph, dependencyGraph } from '../state/dependents.ts';
import { packageHealthFromStatus } from '../state/health.ts';
import { type Rollout, type RolloutEntry, rolloutEntryEdit, type RolloutMember } from './members.ts';
import { nextStep, type RolloutStep, toStepMembers } from './steps.ts';

/** The longest that a rollout waits for another member's package to be fetched and checked. */
const GATHER_MS = 300_000;
/**
 * The pause after a failure is gone. A revert reaches the Providers one by one, and the others must not move on once the
 * failed one has been reverted.
 */
const RESUME_DELAY_MS = 10_000;
/** How often to look whether the last trial has ended. */
const WATCH_RECHECK_MS = 60_000;

export interface RolloutDecision {
  readonly edits: readonly Edit[];
  /** When the decision can change although no object does. */
  readonly retryAfterMs?: number;
}

/** `synced` has the number of Synced resources by Provider name. The decision asks for the numbers that it lacks. */
export function decideRollout(
  rollout: Rollout,
  state: ClusterState,
  now: Date,
  synced: ReadonlyMap<string, number>,
): RolloutDecision | { readonly needs: 'synced'; readonly members: readonly RolloutMember[] } {
  const { members, expected } = rollout;
  const failed = findFailedMember(rollout);
  if (failed) return { edits: haltRollout(rollout, failed, state) };
  const halted = members.filter(({ entry }) => entry.haltedBy ?? entry.rollBackFor);
  if (halted.length > 0) return resumeRollout(halted, now);

  const waiting = members.filter(({ entry, hasMoved }) => !entry.step && !hasMoved);
  const gatherMs = Math.min(...waiting.map(({ entry }) => Date.parse(entry.joinedAt))) + GATHER_MS - now.getTime();
  if (waiting.length > 0 && expected.length > 0 && gatherMs > 0) return { edits: [], retryAfterMs: gatherMs };
  const isChecking = ({ pkg, entry }: RolloutMember) =>
    entry.startCheck === 'running' && packageHealthFromStatus(pkg, state).stage !== 'waiting';
  if (members.some((member) => isChecking(member) || isMoving(member, state))) return { edits: [] };

  const movable = withoutBlockedMembers(
    waiting.filter(({ entry }) => entry.startCheck === 'passed'),
    state,
  );
  if (movable.length === 0) return endRollout(rollout, state, now);
  const uncounted = movable.filter(({ name }) => !synced.has(name));
  if (uncounted.length > 0 && members.length > 1) return { needs: 'synced', members: uncounted };
  const proven = members.filter(({ revision, hasMoved }) => {
    const trial = readTrial(revision);
    return hasMoved && trial?.passedAt !== undefined && trial.baseline.synced > 0;
  });
  const { kind, members: names } = nextStep(toStepMembers(movable, synced, state), proven.length);
  const step = { number: (currentStep(rollout)?.number ?? 0) + 1, kind };
  return { edits: movable.flatMap((member) => (names.includes(member.name) ? amend(member, { step }) : [])) };
}

/** The latest step that has started. Undefined while the members are being checked. */
export function currentStep({ members }: Rollout): (RolloutStep & { readonly number: number }) | undefined {
  const [latest] = members.flatMap(({ entry }) => entry.step ?? []).sort((a, b) => b.number - a.number);
  return (
    latest && {
      ...latest,
      members: members.filter(({ entry }) => entry.step?.number === latest.number).map(({ name }) => name),
    }
  );
}

/** A member that was rolled back for its own failure or, if there is none, that fails its trial or its start check. */
export function findFailedMember({ members }: Rollout): RolloutMember | undefined {
  const own = members.filter(({ entry }) => entry.rollBackFor === undefined);
  return (
    own.find(({ revision }) => annotationOf(revision, ROLLED_BACK) !== undefined) ??
    own.find(({ entry, revision, hasMoved }) =>
      hasMoved ? trialOutcome(revision) === 'bad' : entry.startCheck === 'failed',
    )
  );
}

/** Stops the members that have not moved. If `failed` was rolled back, those that have moved are taken back too. */
function haltRollout({ members }: Rollout, failed: RolloutMember, state: ClusterState): Edit[] {
  const isRolledBack = annotationOf(failed.revision, ROLLED_BACK) !== undefined;
  const what = isRolledBack ? 'was rolled back' : failed.hasMoved ? 'failed its trial' : 'failed its start check';
  const cause = `Provider ${failed.name} of the same family ${what} at ${failed.pkg.spec.package}`;
  const graph = dependencyGraph(state, (revision) => !revision.spec.skipDependencyResolution);
  return members.flatMap((member) => {
    const { entry, revision, hasMoved } = member;
    if (entry.rollBackFor !== undefined) return amend(member, { resumeAt: undefined });
    if (member === failed || annotationOf(revision, ROLLED_BACK) !== undefined) return [];
    if (!hasMoved) return amend(member, { haltedBy: cause, step: undefined, resumeAt: undefined });
    const followsBack = isRolledBack && trialOutcome(revision) !== 'bad' && canGoBackNow(member, graph, state);
    return followsBack ? amend(member, { rollBackFor: cause }) : [];
  });
}

/** True if the member has a previous revision that every running dependent accepts. So services go back first. */
function canGoBackNow({ pkg, revision }: RolloutMember, graph: DependencyGraph, state: ClusterState): boolean {
  const previous = state
    .revisionsOf(keyOf(pkg))
    .find(({ metadata }) => metadata.name === annotationOf(revision, FALLBACK));
  const running = graph
    .dependentsOf(pkg)
    .filter((edge) => edge.revision === state.committedRevision(edge.dependentKey));
  return (
    previous !== undefined &&
    running.every(({ constraint }) => meets(previous.spec.image, constraint) || !meets(revision.spec.image, constraint))
  );
}

/** Lets halted members go on, RESUME_DELAY_MS after the failure has gone. */
function resumeRollout(halted: readonly RolloutMember[], now: Date): RolloutDecision {
  const [resumeAt = timestamp(new Date(now.getTime() + RESUME_DELAY_MS))] = halted.flatMap(
    ({ entry }) => entry.resumeAt ?? [],
  );
  const msLeft = Date.parse(resumeAt) - now.getTime();
  if (msLeft > 0) return { edits: halted.flatMap((member) => amend(member, { resumeAt })), retryAfterMs: msLeft };
  const resume = (member: RolloutMember) => {
    const { startCheck, step } = member.entry;
    const entry = { joinedAt: timestamp(now), startCheck, step: member.hasMoved ? step : undefined };
    return rolloutEntryEdit(member.revision, entry) ?? [];
  };
  return { edits: halted.flatMap(resume) };
}

/** True from the start of the member's step until its new runtime has passed. */
function isMoving({ pkg, revision, entry, hasMoved }: RolloutMember, state: ClusterState): boolean {
  const { stage, state: reason } = packageHealthFromStatus(pkg, state);
  // A member that a last check holds back is left behind. The other two reasons remain from before the rollout resumed.
  if (!hasMoved)
    return entry.step !== undefined && (stage === 'progressing' || ['RolloutHalted', 'RolledBack'].includes(reason));
  if (hasNoPodOnPurpose({ pkg, revision }, state)) return false;
  return readTrial(revision) ? trialOutcome(revision) !== 'good' : stage !== 'ready';
}

/** True for a provider that is stopped, suspended, idle or asleep. Its trial stays undecided until it runs. */
function hasNoPodOnPurpose({ pkg, revision }: Pick<RolloutMember, 'pkg' | 'revision'>, state: ClusterState): boolean {
  const { stage, state: reason } = packageHealthFromStatus(pkg, state);
  const isIntended = stage === 'ready' || reason === 'Stopped' || reason === 'WaitingForActivationRule';
  return isIntended && state.deploymentsOf(revision).every(({ spec }) => spec?.replicas === 0);
}

/** Leaves out each member with a dependency that is neither at a version that it accepts nor about to move there. */
function withoutBlockedMembers(waiting: readonly RolloutMember[], state: ClusterState): readonly RolloutMember[] {
  const revisions = new Set(waiting.map(({ revision }) => revision));
  const graph = dependencyGraph(
    state,
    (revision) => revisions.has(revision) && !revision.spec.skipDependencyResolution,
  );
  const keys = new Set(waiting.map(({ pkg }) => keyOf(pkg)));
  const movable = waiting.filter(({ pkg }) =>
    graph.dependenciesOf(keyOf(pkg)).every(({ dependencyKey: key, constraint }) => {
      return key === undefined || keys.has(key) || meets(state.currentRevision(key)?.spec.image ?? '', constraint);
    }),
  );
  return movable.length === waiting.length ? movable : withoutBlockedMembers(movable, state);
}

/** Removes the entries of the members that have moved, once no trial is running that could still take them back. */
function endRollout({ members }: Rollout, state: ClusterState, now: Date): RolloutDecision {
  const moved = members.filter(({ hasMoved }) => hasMoved);
  const isWatched = (member: RolloutMember) => {
    const trial = readTrial(member.revision);
    return trial !== undefined && isTrialRunning(trial, now) && !hasNoPodOnPurpose(member, state);
  };
  if (moved.some(isWatched)) return { edits: [], retryAfterMs: WATCH_RECHECK_MS };
  return { edits: moved.flatMap(({ revision }) => rolloutEntryEdit(revision, undefined) ?? []) };
}

/** The write, if one is needed, that changes these fields of the member's entry. */
function amend({ revision, entry }: RolloutMember, fields: Partial<RolloutEntry>): Edit[] {
  return [rolloutEntryEdit(revision, { ...entry, ...fields }) ?? []].flat();
}
