// Safeguards around replacing pods in a migration, with the decisions that the manager uses for an upgrade: the start
// check and the wait for creates before the old pods stop, and the trial after the new ones start.
import { namesOf } from '../../../apis/kubernetes.ts';
import { DIGEST } from '../../../apis/metadata.ts';
import { providerKey } from '../../../apis/package.ts';
import { memberNames, memberName, monolithName } from '../../cluster/migration-journal.ts';
import { readResourceHealth, waitForCreates } from '../../cluster/resource-health.ts';
import { type StartCheckTarget, waitForStartChecks } from '../../cluster/start-check.ts';
import { CREATE_DEADLINE_MS, describeCreates } from '../../model/runtime/resource-health.ts';
import { judgeTrial, trialSettings, type TrialState } from '../../model/runtime/trial.ts';
import { compareWithInventory, describeSample } from './inventory.ts';
import { type MigrationView, seconds } from './session.ts';

/**
 * Call before stopping the monolith or, in a rollback, the family. Runs the start check of the Providers that take
 * over, and returns the failures. If there are none, waits for the creates in flight, up to a deadline. Does nothing if
 * no pod would stop.
 */
export async function prepareToReplacePods(view: MigrationView, direction: 'migrate' | 'rollback'): Promise<string[]> {
  const { state, migration } = view;
  const [monolith, family] = [[monolithName(migration)], memberNames(migration)];
  const [from, to] = direction === 'migrate' ? [monolith, family] : [family, monolith];
  const replaces = from
    .flatMap((name) => state.deploymentsOf(state.committedRevision(providerKey(name))))
    .find(({ spec }) => spec?.replicas !== 0);
  if (!replaces) return [];

  const targets: StartCheckTarget[] = [];
  for (const name of view.accepted.includes('unchecked-start') ? [] : to) {
    const target = await startCheckTarget(view, name);
    if (target) targets.push({ ...target, replaces });
  }
  const problems = await waitForStartChecks(view, targets, state, view);
  if (problems.length > 0) {
    return [...problems.map(({ message }) => message), 'To skip the start check, add --accept unchecked-start.'];
  }

  // A provider without an available pod finishes no create.
  const isAvailable = (name: string) =>
    state.deploymentsOf(state.committedRevision(providerKey(name))).some(({ status }) => status?.availableReplicas);
  const crdNames = from.filter(isAvailable).flatMap((name) => namesOf(state.crdsOf(providerKey(name))));
  const health = await waitForCreates(view.kube, crdNames, {
    timeoutMs: Math.min(view.timeoutMs, CREATE_DEADLINE_MS),
    onWait: (creates) => view.report(`      waiting: ${creates}`),
  });
  if (health.creating.count > 0) view.report(`      warning: no longer waiting for ${describeCreates(health)}`);
  return [];
}

/** Returns a Provider with its current revision. Crossplane records no digest on a revision, so that is looked up. */
async function startCheckTarget({ source, state }: MigrationView, name: string): Promise<StartCheckTarget | undefined> {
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
  view: MigrationView,
  trials = new Map<string, TrialState>(),
): Promise<{ undecided: string[]; failed: string[] }> {
  const { state, migration } = view;
  const { inventory, members } = migration;
  const verdicts: { undecided: string[]; failed: string[] } = { undecided: [], failed: [] };
  const difference =
    inventory?.synced && !view.accepted.includes('unsynced-objects')
      ? await compareWithInventory(view, monolithName(migration), inventory, 'whole')
      : undefined;
  for (const member of members.filter(({ runs }) => runs)) {
    const name = memberName(member);
    const revision = state.currentRevision(providerKey(name));
    const crds = member.inherits.filter((crd) => difference?.byCrd.has(crd));
    const total = (field: 'synced' | 'regressed') =>
      crds.reduce((sum, crd) => sum + (difference?.byCrd.get(crd)?.[field] ?? 0), 0);
    // The inventory says exactly which objects regressed, so they are read again only to learn their commonest error.
    const reading = await readResourceHealth(view.kube, total('regressed') > 0 ? crds : []);
    const baseline = { ...reading.baseline, synced: total('synced') };
    const { next, retryAfterMs = 0 } = judgeTrial(
      { baseline, failingSince: trials.get(name)?.failingSince },
      { ...trialSettings(state.packageOf(providerKey(name))), waitMs: view.settleMs },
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
