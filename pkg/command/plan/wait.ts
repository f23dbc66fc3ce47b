// Waits until packages and families reach the state that the plan predicted.
import { CRDS, type Deployment } from '../../../apis/builtin.ts';
import { FAMILIES } from '../../../apis/family.ts';
import { PACKAGE_RESOURCES, REVISION_RESOURCES } from '../../../apis/package-kinds.ts';
import { FUNCTIONS, nameInKey } from '../../../apis/package.ts';
import type { Kube } from '../../client/kube/api.ts';
import { withFunctions } from '../../cluster/functions.ts';
import { poll } from '../../cluster/poll.ts';
import { readClusterState, type ClusterClient } from '../../cluster/read.ts';
import { isRolledOut } from '../../model/runtime/availability.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { familyHealthFromStatus, packageHealthFromStatus } from '../../model/state/health.ts';
import { displayName } from './render/summary.ts';

/** The state that a package or a family must reach. */
export interface Goal {
  readonly id: string;
  readonly state: 'healthy' | 'staged' | 'gone';
  /** For a package: its spec.package. */
  readonly reference?: string;
  /** For a provider whose pods are to change: its Deployments as they were, from `deploymentFingerprint`. */
  readonly rollout?: string;
}

export interface GoalStatus {
  readonly id: string;
  /** `stuck`: it will not move until somebody acts. */
  readonly stage: 'done' | 'moving' | 'stuck';
  readonly text: string;
}

export interface WaitOptions {
  readonly namespace: string;
  /** In milliseconds since the epoch. */
  readonly deadline: number;
  readonly progress: (line: string) => void;
}

/** A condition may be out of date just after a write, so a goal counts as stuck only after this long without change. */
const STUCK_AFTER_MS = 8000;

/** Reads the packages, revisions and families that `goalStatus` needs. */
export async function readProgress(client: ClusterClient, goals: readonly Goal[]): Promise<ClusterState> {
  const hasFunctions = goals.some(({ id }) => id.startsWith(`${FUNCTIONS.kind}/`));
  const state = await readClusterState(client, [
    ...PACKAGE_RESOURCES,
    ...REVISION_RESOURCES,
    FAMILIES,
    ...(hasFunctions ? [CRDS] : []),
  ]);
  return hasFunctions ? (await withFunctions(client.kube, state)).state : state;
}

/** Resolves to the goals that were not reached: none, unless time ran out or they are stuck. */
export async function waitFor(
  kube: Kube,
  goals: readonly Goal[],
  { namespace, deadline, progress }: WaitOptions,
): Promise<GoalStatus[]> {
  if (goals.length === 0) return [];
  const told = new Map<string, string>();
  let open: GoalStatus[] = goals.map(({ id }) => ({ id, stage: 'moving', text: 'the API server does not answer' }));
  let lastChangeAt = Date.now();
  await poll(deadline - Date.now(), async () => {
    const state = await readProgress({ kube, namespace }, goals);
    const statuses = goals.map((goal) => ({ id: goal.id, ...goalStatus(goal, state) }));
    open = statuses.filter(({ stage }) => stage !== 'done');
    for (const { id, text } of statuses.filter((status) => told.get(status.id) !== status.text)) {
      told.set(id, text);
      lastChangeAt = Date.now();
      progress(`[${goals.length - open.length}/${goals.length}] ${displayName(id)}: ${text}`);
    }
    return (
      open.length === 0 || (open.every(({ stage }) => stage === 'stuck') && Date.now() - lastChangeAt > STUCK_AFTER_MS)
    );
  });
  return open;
}

/** Changes whenever the spec of one of the package's Deployments does. Empty where it has none. */
export function deploymentFingerprint(key: string, state: ClusterState): string {
  return packageDeployments(key, state)
    .map(({ metadata }) => `${metadata.uid}/${metadata.generation}`)
    .join();
}

function packageDeployments(key: string, state: ClusterState): Deployment[] {
  return state.revisionsOf(key).flatMap((revision) => state.deploymentsOf(revision));
}

/** Whether a goal is reached, in progress or stuck, with the text to show the user. */
export function goalStatus(goal: Goal, state: ClusterState): Omit<GoalStatus, 'id'> {
  const family = goal.id.startsWith(`${FAMILIES.kind}/`) ? state.get(FAMILIES, nameInKey(goal.id)) : undefined;
  const pkg = family ? undefined : state.packageOf(goal.id);
  const health = pkg ? packageHealthFromStatus(pkg, state) : family && familyHealthFromStatus(family);
  if (!health) return goal.state === 'gone' ? { stage: 'done', text: 'removed' } : inProgress('not created yet');
  const text = health.state === 'Pending' ? 'waiting for the package manager' : `${health.state}: ${health.message}`;
  if (goal.state === 'gone') return inProgress(health.state === 'DeletionWaiting' ? text : 'being removed');
  if (pkg && pkg.spec.package !== goal.reference) return inProgress(`at ${pkg.spec.package}, to be ${goal.reference}`);
  if (health.state === 'Staged' && goal.state === 'staged') return { stage: 'done', text: 'staged' };
  if (health.state !== 'Available') {
    // Crossplane reports Unhealthy, with no reason, during a normal install too, so that state is not stuck.
    const isStuck =
      (health.stage === 'stalled' && health.state !== 'Unhealthy') || ['Paused', 'Stopped'].includes(health.state);
    return { stage: isStuck ? 'stuck' : 'moving', text };
  }
  const isRolling =
    goal.rollout !== undefined &&
    (goal.rollout === deploymentFingerprint(goal.id, state) || !packageDeployments(goal.id, state).every(isRolledOut));
  return isRolling ? inProgress('its pods are being replaced') : { stage: 'done', text: 'healthy' };
}

function inProgress(text: string): Omit<GoalStatus, 'id'> {
  return { stage: 'moving', text };
}
