// Follows packages until they are what a plan said they would be.
import { DEPLOYMENTS, type Deployment } from '../../apis/builtin.ts';
import { conditionOf, type Condition } from '../../apis/conditions.ts';
import { FAMILIES, type ProviderFamily } from '../../apis/family.ts';
import { CONFIGURATIONS, PROVIDERS, type Package } from '../../apis/package.ts';
import { isReason, REASONS } from '../../apis/reasons.ts';
import { listIfServed } from '../cluster/snapshot.ts';
import type { Kube } from '../kube/api.ts';
import { ApiError, UnreachableError } from '../kube/errors.ts';
import { pause } from '../kube/timing.ts';
import { PROVIDER_LABEL } from '../runtime/deployment.ts';
import { groupBy } from '../util/collections.ts';
import { idOf } from './kinds.ts';
import { nameIn } from './render/summary.ts';

/** What a package or a family must come to. */
export interface Goal {
  readonly id: string;
  readonly state: 'healthy' | 'staged' | 'gone';
  /** For a package: its spec.package. */
  readonly reference?: string;
  /** For a provider whose pods are to change: its Deployments as they were, from `rolloutOf`. */
  readonly rollout?: string;
}

export interface Standing {
  readonly id: string;
  /** `stuck`: it will not move until somebody acts. */
  readonly stage: 'done' | 'moving' | 'stuck';
  readonly text: string;
}

export interface WaitOptions {
  readonly namespace: string;
  /** As from `Date.now`. */
  readonly deadline: number;
  readonly progress: (line: string) => void;
}

/** A condition may still speak of the moment before the last write, so being stuck counts only once it has lasted. */
const STUCK_AFTER_MS = 8000;
const [FIRST_LOOK_MS, SLOWEST_LOOK_MS] = [200, 2000];

/** Resolves to the goals that were not reached: none, unless time ran out or they are stuck. */
export async function waitFor(kube: Kube, goals: readonly Goal[], options: WaitOptions): Promise<Standing[]> {
  const told = new Map<string, string>();
  let open: Standing[] = goals.map(({ id }) => ({ id, stage: 'moving', text: 'the API server does not answer' }));
  let lastNews = Date.now();
  for (let interval = FIRST_LOOK_MS; open.length > 0; interval = Math.min(interval * 1.2, SLOWEST_LOOK_MS)) {
    const standings = await look(kube, goals, options.namespace);
    open = standings?.filter(({ stage }) => stage !== 'done') ?? open;
    for (const { id, text } of standings?.filter((standing) => told.get(standing.id) !== standing.text) ?? []) {
      told.set(id, text);
      lastNews = Date.now();
      options.progress(`[${goals.length - open.length}/${goals.length}] ${nameIn(id)}: ${text}`);
    }
    const isStuck = open.every(({ stage }) => stage === 'stuck') && Date.now() - lastNews > STUCK_AFTER_MS;
    if (open.length === 0 || isStuck || Date.now() >= options.deadline) break;
    await pause(interval);
  }
  return open;
}

/** Undefined while the API server cannot answer, as happens when it takes in many CRDs. */
async function look(kube: Kube, goals: readonly Goal[], namespace: string): Promise<Standing[] | undefined> {
  const asked = (kind: string) => goals.some(({ id }) => id.startsWith(`${kind}/`));
  try {
    const [deployments, ...lists] = await Promise.all([
      goals.some(({ rollout }) => rollout !== undefined) ? deploymentsIn(kube, namespace) : undefined,
      asked(PROVIDERS.kind) ? listIfServed(kube.objects(PROVIDERS)) : [],
      asked(CONFIGURATIONS.kind) ? listIfServed(kube.objects(CONFIGURATIONS)) : [],
      asked(FAMILIES.kind) ? listIfServed(kube.objects(FAMILIES)) : [],
    ]);
    const objects = new Map(lists.flat().map((object) => [idOf(object), object]));
    return goals.map((goal) => ({ id: goal.id, ...standingOf(goal, objects.get(goal.id), deployments?.get(goal.id)) }));
  } catch (error) {
    if (error instanceof UnreachableError || (error instanceof ApiError && error.status >= 429)) return undefined;
    throw error;
  }
}

/** By package key. */
export async function deploymentsIn(kube: Kube, namespace: string): Promise<Map<string, Deployment[]>> {
  const deployments = await kube.objects(DEPLOYMENTS).list({ namespace });
  return groupBy(deployments, ({ spec }) => `Provider/${spec?.selector.matchLabels?.[PROVIDER_LABEL]}`);
}

/** Changes whenever the spec of one of `deployments` does. */
export function rolloutOf(deployments: readonly Deployment[] = []): string {
  return deployments.map(({ metadata }) => `${metadata.uid}/${metadata.generation}`).join();
}

type Verdict = Omit<Standing, 'id'>;

function standingOf(
  goal: Goal,
  object: Package | ProviderFamily | undefined,
  deployments: readonly Deployment[] = [],
): Verdict {
  if (!object) return goal.state === 'gone' ? { stage: 'done', text: 'removed' } : moving('not created yet');
  const current = (type: string) => {
    const condition = conditionOf(object, type);
    const generation = condition?.observedGeneration ?? object.metadata.generation;
    return generation === object.metadata.generation ? condition : undefined;
  };
  const ready = current('Ready');
  if (goal.state === 'gone')
    return ready?.reason === 'DeletionWaiting' ? moving(describe(ready)) : moving('being removed');
  if (object.kind !== 'ProviderFamily') {
    if (object.spec.package !== goal.reference) return moving(`at ${object.spec.package}, to be ${goal.reference}`);
    if (!ready && object.status?.currentIdentifier !== goal.reference) return moving(describe(current('Installed')));
  }
  if (goal.state === 'staged' && (ready?.reason === 'Staged' || (!ready && current('Healthy')?.status === 'True'))) {
    return { stage: 'done', text: 'staged' };
  }
  // Crossplane sets no Ready condition.
  const conditions = conditionOf(object, 'Ready')
    ? [ready]
    : [current('Healthy'), ...(object.kind === 'ProviderFamily' ? [] : [current('Installed')])];
  const failing = conditions.filter((condition) => condition?.status !== 'True');
  if (failing.length > 0)
    return { stage: isStuck(ready, current('Stalled')) ? 'stuck' : 'moving', text: describe(failing[0]) };
  const rolling =
    goal.rollout !== undefined && (goal.rollout === rolloutOf(deployments) || !deployments.every(isRolledOut));
  return rolling ? moving('its pods are being replaced') : { stage: 'done', text: 'healthy' };
}

function isStuck(ready: Condition | undefined, stalled: Condition | undefined): boolean {
  if (stalled?.status === 'True') return true;
  return (
    isReason(ready?.reason) &&
    (REASONS[ready.reason].stage === 'stalled' || ['Paused', 'Stopped'].includes(ready.reason))
  );
}

function isRolledOut({ metadata, spec, status }: Deployment): boolean {
  const { observedGeneration = 0, replicas = 0, updatedReplicas = 0, availableReplicas = 0 } = status ?? {};
  const wanted = spec?.replicas ?? 1;
  return observedGeneration >= (metadata.generation ?? 0) && updatedReplicas >= replicas && availableReplicas >= wanted;
}

function moving(text: string): Verdict {
  return { stage: 'moving', text };
}

function describe(condition: Condition | undefined): string {
  if (!condition || condition.status === 'True') return 'waiting for the package manager';
  return condition.message ? `${condition.reason}: ${condition.message}` : condition.reason;
}
