// The trial of a new runtime: after an upgrade, xfam watches the pod and the provider's resources, and decides whether
// the release is good or bad. The trial's state is stored on the revision, so that a restart of xfam continues it.
import { z } from 'zod';
import type { Deployment, Pod } from '../../../apis/builtin.ts';
import { isConditionTrue, timestamp } from '../../../apis/conditions.ts';
import {
  annotationOf,
  COMMITTED_AT,
  FALLBACK,
  parseJsonAnnotation,
  ROLLED_BACK,
  RUNTIME_DEADLINE,
  TRIAL,
  TRIAL_TOLERANCE,
  TRIAL_WAIT,
  CREATE_DEADLINE,
} from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import type { Package } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { parseDuration } from '../../util/duration.ts';
import { count } from '../../util/text.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { isAvailable } from './availability.ts';
import { latestStartTime, runtimeContainerStatus } from './pods.ts';
import { ResourceBaseline, type ResourceHealth, CREATE_DEADLINE_MS } from './resource-health.ts';

/** How long crashes or errors must last to fail a trial. */
const PERSISTENCE_MS = 30_000;
/** How long a runtime stays watched after it has passed. Upjet providers poll each resource every ten minutes. */
const WATCH_MS = 600_000;
/** A container with this many restarts is in a crash loop, even if it runs at the moment. */
const CRASH_LOOP_RESTARTS = 3;
/** A container that has run this long has recovered. A provider waits two minutes for its caches before it crashes. */
const RECOVERED_MS = 150_000;

/** The annotation `state.xfam.dev/trial`. */
export const TrialState = z.object({
  baseline: ResourceBaseline,
  /** When the runtime first counted as good. */
  passedAt: z.string().optional(),
  /** Since when the runtime has crashed or too many resources have failed, without a break. */
  failingSince: z.string().optional(),
  /** Why the runtime is bad. Removed if it recovers. */
  failure: z.string().optional(),
  /** The counts of the latest reading, for the metrics. */
  notSynced: z.number().optional(),
  regressed: z.number().optional(),
  /** Set on a revision that runs again after a rollback. It is watched only to learn whether the errors persist. */
  rolledBackAt: z.string().optional(),
});
export type TrialState = z.infer<typeof TrialState>;

export type TrialOutcome = 'good' | 'bad' | 'undecided';

export interface TrialSettings {
  /** How long a runtime with Synced resources must run before it can pass. */
  readonly waitMs: number;
  /** The share of the Synced resources that may fail, from 0 to 1. */
  readonly tolerance: number;
  /** How long the Deployment may take to become available. */
  readonly deadlineMs: number;
  /** How long the running pod is kept for its creates in flight. */
  readonly createDeadlineMs: number;
  /** A sentence for each annotation whose value is invalid. */
  readonly warnings: readonly string[];
}

/** Parses a percentage such as `5%` to a share from 0 to 1. */
export function parseTolerance(text: string): number | undefined {
  const percent = /^\d+(\.\d+)?%$/.test(text) ? Number.parseFloat(text) : Infinity;
  return percent <= 100 ? percent / 100 : undefined;
}

/** Reads a Provider's trial annotations. An invalid value gives the default and a warning. */
export function trialSettings(pkg: Package | undefined): TrialSettings {
  const warnings: string[] = [];
  const read = (key: string, parse: (text: string) => number | undefined, noun: string, standard: string) => {
    const text = annotationOf(pkg, key) ?? standard;
    if (parse(text) === undefined)
      warnings.push(`${key} is ${JSON.stringify(text)}, which is no ${noun}, so ${standard} applies.`);
    return parse(text) ?? parse(standard) ?? 0;
  };
  return {
    waitMs: read(TRIAL_WAIT, parseDuration, 'duration such as 5m', '30s'),
    tolerance: read(TRIAL_TOLERANCE, parseTolerance, 'percentage such as 10%', '5%'),
    deadlineMs: read(RUNTIME_DEADLINE, parseDuration, 'duration such as 5m', '10m'),
    createDeadlineMs: read(CREATE_DEADLINE, parseDuration, 'duration such as 5m', `${CREATE_DEADLINE_MS / 60_000}m`),
    warnings,
  };
}

/** The stored state of the revision's latest trial. One that xfam 0.1 began has a fallback and no baseline. */
export function readTrial(revision: Revision | undefined): TrialState | undefined {
  const stored = parseJsonAnnotation(revision, TRIAL, TrialState);
  if (stored || annotationOf(revision, FALLBACK) === undefined) return stored;
  const takenAt = annotationOf(revision, COMMITTED_AT) ?? '';
  return { baseline: { takenAt, synced: 0, crds: [], failing: [], moreFailing: 0 } };
}

/**
 * What is known so far of a revision that has taken over. `good` can still turn `bad` while the runtime is watched. A
 * revision that had no trial, such as a first install, is `good`.
 */
export function trialOutcome(revision: Revision): TrialOutcome {
  if (annotationOf(revision, ROLLED_BACK) !== undefined) return 'bad';
  const trial = readTrial(revision);
  if (!trial || trial.rolledBackAt !== undefined) return 'good';
  if (trial.failure !== undefined) return 'bad';
  return trial.passedAt !== undefined && trial.failingSince === undefined ? 'good' : 'undecided';
}

/** The package's latest revision that became Ready and was not rolled back, if that revision still exists. */
export function lastGoodRevision(key: string, state: ClusterState): Revision | undefined {
  const committed = state.committedRevision(key);
  if (!committed) return undefined;
  const hasWorked =
    readTrial(committed) !== undefined ||
    isConditionTrue(committed, 'RuntimeHealthy') ||
    state.deploymentsOf(committed).some(isAvailable);
  if (hasWorked && trialOutcome(committed) === 'good') return committed;
  return state.revisionsOf(key).find(({ metadata }) => metadata.name === annotationOf(committed, FALLBACK));
}

/**
 * The trial that `revision` gets when it takes over, with the revision to fall back on. There is none if no revision of
 * the package has worked, or if this is a return to the revision before the running one.
 */
export function startTrial(revision: Revision, baseline: ResourceBaseline, state: ClusterState) {
  const key = packageKeyOf(revision);
  const fallback = lastGoodRevision(key, state);
  const isGoingBack = annotationOf(state.committedRevision(key), FALLBACK) === revision.metadata.name;
  return fallback && !isGoingBack ? { fallback, trial: { baseline } } : {};
}

/** After a rollback for failing resources, the state with which the previous runtime's resources are read again. */
export function recheckAfterRollback(failed: Revision | undefined, now: Date): TrialState | undefined {
  const trial = annotationOf(failed, ROLLED_BACK) === undefined ? undefined : readTrial(failed);
  return trial?.regressed ? { baseline: trial.baseline, rolledBackAt: timestamp(now) } : undefined;
}

/** A sentence if the resources that failed a trial still fail under the revision that runs again. */
export function describePersistingErrors(running: Revision | undefined): string | undefined {
  const { rolledBackAt, failure, regressed } = readTrial(running) ?? {};
  if (rolledBackAt === undefined || failure === undefined || !regressed) return undefined;
  return `The errors persist under ${running?.spec.image}, so the release was not the cause.`;
}

/** Whether more than the tolerated share of the baseline's Synced resources have stopped being Synced. */
export function exceedsTolerance(health: ResourceHealth, baseline: ResourceBaseline, tolerance: number): boolean {
  return health.regressed > baseline.synced * tolerance;
}

/** Whether the runtime still needs watching. Once it does not, xfam reads no more of its resources. */
export function isTrialRunning(trial: TrialState, now: Date): boolean {
  const isWatchOver = (since: string) => now.getTime() - Date.parse(since) >= WATCH_MS;
  if (trial.rolledBackAt !== undefined) return !isWatchOver(trial.rolledBackAt);
  return trial.passedAt === undefined || trial.failingSince !== undefined || !isWatchOver(trial.passedAt);
}

export interface TrialObservation {
  readonly now: Date;
  readonly isAvailable: boolean;
  readonly deployment: Deployment | undefined;
  readonly pods: readonly Pod[];
  /** A reading against the trial's baseline. Not needed if the baseline has no Synced resource. */
  readonly health?: ResourceHealth;
}

export interface TrialVerdict {
  /** The state to store. Its `failure` is set if the runtime is bad, and its `passedAt` once it has passed. */
  readonly next: TrialState;
  /** Set if the runtime is bad because this pod crashes. */
  readonly crashingPod?: Pod;
  /** When the verdict can change although no watched object does. */
  readonly retryAfterMs?: number;
}

/** Decides whether a runtime on trial is good, bad or undecided. */
export function judgeTrial(trial: TrialState, settings: TrialSettings, observed: TrialObservation): TrialVerdict {
  const { now, pods, health } = observed;
  const { baseline, passedAt } = trial;
  const counted = { ...trial, ...(health && { notSynced: health.notSynced, regressed: health.regressed }) };

  const crashingPod = pods.find((pod) => isCrashing(pod, now));
  const symptom = crashingPod ? 'Its pod keeps crashing.' : health && describeRegression(health, baseline, settings);
  if (symptom) {
    // After a rollback, the previous runtime may need a while to reconcile every resource again.
    const isRecovering = trial.rolledBackAt !== undefined && (health?.regressed ?? 0) < (trial.regressed ?? 0);
    const failingSince = (isRecovering ? undefined : trial.failingSince) ?? timestamp(now);
    // Errors are confirmed only by a reading that began after they had lasted long enough.
    const seenAt = crashingPod || !health ? now.getTime() : Date.parse(health.baseline.takenAt);
    const msLeft = PERSISTENCE_MS - (seenAt - Date.parse(failingSince));
    if (msLeft > 0) return { next: { ...counted, failingSince, failure: undefined }, retryAfterMs: msLeft };
    return { next: { ...counted, failingSince, failure: symptom }, crashingPod };
  }

  const calm = { ...counted, failingSince: undefined, failure: undefined };
  // A pod that is evicted or rescheduled later says nothing about the release.
  if (passedAt !== undefined) return { next: calm };
  const since = availabilityChangedAt(observed) ?? Date.parse(baseline.takenAt);
  if (!observed.isAvailable) {
    const msLeft = settings.deadlineMs - (now.getTime() - since);
    if (msLeft > 0) return { next: calm, retryAfterMs: msLeft };
    return { next: { ...calm, failure: `Its Deployment was not available within ${settings.deadlineMs / 1000}s.` } };
  }
  const readAt = health ? Date.parse(health.baseline.takenAt) : 0;
  const msLeft = baseline.synced === 0 ? 0 : settings.waitMs - (readAt - Math.max(since, latestStartTime(pods)));
  return msLeft > 0 ? { next: calm, retryAfterMs: msLeft } : { next: { ...calm, passedAt: timestamp(now) } };
}

/** Whether the runtime container is down after a crash, or has crashed repeatedly and not run for long since. */
function isCrashing(pod: Pod, now: Date): boolean {
  const { restartCount = 0, state } = runtimeContainerStatus(pod) ?? {};
  if (pod.metadata.deletionTimestamp) return false;
  if (!state?.running) return restartCount > 0 || state?.terminated !== undefined;
  return restartCount >= CRASH_LOOP_RESTARTS && now.getTime() - latestStartTime([pod]) < RECOVERED_MS;
}

/** A sentence if too many resources have stopped being Synced, or can no longer be listed. */
function describeRegression(health: ResourceHealth, baseline: ResourceBaseline, { tolerance }: TrialSettings) {
  if (exceedsTolerance(health, baseline, tolerance)) {
    const share = `${health.regressed.toLocaleString('en-US')} of ${count(baseline.synced, 'Synced resource')}`;
    return `${share} stopped being Synced, most often with "${health.commonestError}".`;
  }
  // A list that is forbidden or throttled is no fault of the release.
  const [broken] = [...health.unreadable].filter(([, why]) => why.includes('conversion webhook'));
  return broken && tolerance < 1 ? `The objects of ${broken[0]} cannot be listed: ${broken[1]}.` : undefined;
}

/** When the Deployment was created, or last became available or unavailable. */
function availabilityChangedAt({ deployment, now }: TrialObservation): number | undefined {
  // Just after a sleeping or stopped provider is scaled up, the status still describes the time with no pod.
  const { observedGeneration = Infinity } = deployment?.status ?? {};
  if (observedGeneration < (deployment?.metadata.generation ?? 0)) return now.getTime();
  const available = deployment?.status?.conditions?.find(({ type }) => type === 'Available');
  const time = available?.lastTransitionTime ?? deployment?.metadata.creationTimestamp;
  return time ? new Date(time).getTime() : undefined;
}
