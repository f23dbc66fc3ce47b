// Safeguards around replacing pods in a migration, with the decisions that the manager uses for an upgrade: the start
// check and the wait for creates before the old pods stop, and the trial after the new ones start.
import { namesOf } from '../../../apis/kubernetes.ts';
import { DIGEST } from '../../../apis/metadata.ts';
import type { Migration } from '../../../apis/migration.ts';
import { providerKey } from '../../../apis/package.ts';
import { memberName, monolithName } from '../../cluster/migration-journal.ts';
import { readClusterState } from '../../cluster/read.ts';
import { readResourceHealth, waitForCreates } from '../../cluster/resource-health.ts';
import { type StartCheckTarget, waitForStartChecks } from '../../cluster/start-check.ts';
import { CREATE_DEADLINE_MS, describeCreates } from '../../model/runtime/resource-health.ts';
import { judgeTrial, trialSettings, type TrialState } from '../../model/runtime/trial.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { compareWithInventory, describeSample } from './inventory.ts';
import { seconds, type Session } from './session.ts';

/**
 * Call before stopping the Providers `from` in favour of `to`. Runs the start check of each Provider in `to`, and returns
 * the failures. If there are none, waits for the creates in flight, up to a deadline. Does nothing if no pod would stop.
 */
export async function prepareToReplacePods(
  session: Session,
  { from, to }: { readonly from: readonly string[]; readonly to: readonly string[] },
): Promise<string[]> {
  const state = await readClusterState(session);
  const replaces = from
    .flatMap((name) => state.deploymentsOf(state.committedRevision(providerKey(name))))
    .find(({ spec }) => spec?.replicas !== 0);
  if (!replaces) return [];

  const targets: StartCheckTarget[] = [];
  for (const name of session.accepted.includes('unchecked-start') ? [] : to) {
    const target = await startCheckTarget(session, state, name);
    if (target) targets.push({ ...target, replaces });
  }
  const problems = await waitForStartChecks(session, targets, state, session);
  if (problems.length > 0) {
    return [...problems.map(({ message }) => message), 'To skip the start check, add --accept unchecked-start.'];
  }

  const crdNames = from.flatMap((name) => namesOf(state.crdsOf(providerKey(name))));
  const health = await waitForCreates(session.kube, crdNames, {
    timeoutMs: Math.min(session.timeoutMs, CREATE_DEADLINE_MS),
    onWait: (creates) => session.report(`      waiting: ${creates}`),
  });
  if (health.creating.count > 0) session.report(`      warning: no longer waiting for ${describeCreates(health)}`);
  return [];
}

/** Returns a Provider with its current revision. Crossplane records no digest on a revision, so that is looked up. */
async function startCheckTarget(
  { source }: Session,
  state: ClusterState,
  name: string,
): Promise<StartCheckTarget | undefined> {
  const [pkg, revision] = [state.packageOf(providerKey(name)), state.currentRevision(providerKey(name))];
  if (!pkg || !revision) return undefined;
  const { metadata, spec } = revision;
  if (metadata.annotations?.[DIGEST]) return { pkg, revision };
  const pullSecrets = spec.packagePullSecrets?.map((secret) => secret.name);
  const digest = await source.resolve(spec.image, { pullSecrets }).catch(() => undefined);
  const annotations = { ...metadata.annotations, ...(digest && { [DIGEST]: digest }) };
  return { pkg, revision: { ...revision, metadata: { ...metadata, annotations } } };
}

/**
 * Judges each running member as the manager judges an upgrade, with the inventory as the baseline and `--settle` as the
 * waiting time. `trials` carries each member's trial from one call to the next. Returns the members that have not passed
 * yet, and those that have failed because their pod keeps crashing or too many of their objects stopped being Synced.
 */
export async function judgeFamily(
  session: Session,
  state: ClusterState,
  migration: Migration,
  trials = new Map<string, TrialState>(),
): Promise<{ undecided: string[]; failed: string[] }> {
  const { inventory, members } = migration;
  const verdicts: { undecided: string[]; failed: string[] } = { undecided: [], failed: [] };
  const difference =
    inventory?.synced && !session.accepted.includes('unsynced-objects')
      ? await compareWithInventory(session, monolithName(migration), inventory, 'whole')
      : undefined;
  for (const member of members.filter(({ runs }) => runs)) {
    const name = memberName(member);
    const revision = state.currentRevision(providerKey(name));
    const crds = member.inherits.filter((crd) => difference?.byCrd.has(crd));
    const total = (field: 'synced' | 'regressed') =>
      crds.reduce((sum, crd) => sum + (difference?.byCrd.get(crd)?.[field] ?? 0), 0);
    // The inventory says exactly which objects regressed, so they are read again only to learn their commonest error.
    const reading = await readResourceHealth(session.kube, total('regressed') > 0 ? crds : []);
    const baseline = { ...reading.baseline, synced: total('synced') };
    const { next, retryAfterMs = 0 } = judgeTrial(
      { baseline, failingSince: trials.get(name)?.failingSince },
      { ...trialSettings(state.packageOf(providerKey(name))), waitMs: session.settleMs },
      {
        now: new Date(),
        isAvailable: true,
        deployment: state.deploymentsOf(revision)[0],
        pods: revision ? state.podsOf(revision) : [],
        health: { ...reading, regressed: total('regressed') },
      },
    );
    trials.set(name, next);
    const unsynced =
      difference &&
      total('regressed') > 0 &&
      `Objects are no longer Synced (${describeSample(difference.unsynced)}). To go on regardless, add --accept unsynced-objects.`;
    if (next.failure) verdicts.failed.push(`${name}: ${next.failure} ${unsynced || ''}`.trim());
    else if (next.failingSince) verdicts.undecided.push(`${name}: ${unsynced || 'Its pod is crashing.'}`);
    else if (!next.passedAt)
      verdicts.undecided.push(`${name} has ${seconds(retryAfterMs)} more to reconcile its objects`);
  }
  return verdicts;
}
