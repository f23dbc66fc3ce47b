// The steps of a direct migration from a monolith to its family.
import { CONFIG_MAPS } from '../../../apis/builtin.ts';
import { referenceTo } from '../../../apis/kubernetes.ts';
import type { Migration, MigrationTrim } from '../../../apis/migration.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { waitForPolicyEffect, writePolicies } from '../../cluster/activation-policies.ts';
import { membersByLayer, memberName, monolithName, type Journal } from '../../cluster/migration-journal.ts';
import { readClusterState } from '../../cluster/read.ts';
import type { TrialState } from '../../model/runtime/trial.ts';
import { refuse } from '../../util/refusal.ts';
import { listOf } from '../../util/text.ts';
import {
  skipDependencyOnMonolith,
  deleteWebhookConfigurations,
  deleteInactiveProvider,
  stageProviders,
  deactivateProvider,
  activateProvider,
} from './actions.ts';
import { saveBackup } from './backup.ts';
import {
  checkCompositions,
  checkOnlyFamilyRuns,
  checkReadyToStopMonolith,
  checkNoObjectLost,
  checkKindsWithoutMember,
  checkDeleted,
} from './checks.ts';
import { prepareToReplacePods, judgeFamily } from './runtimes.ts';
import {
  recordOutageStart,
  recordOutageEnd,
  type MigrationStep,
  pollUntil,
  step,
  type StepSession,
} from './session.ts';

export const LAST_STEP = 'delete-monolith';

/** Lists the steps in order. The step that deletes the monolith is included only with `finalize`. */
export function forwardSteps(migration: Migration, finalize: boolean): MigrationStep[] {
  const monolith = monolithName(migration);
  const { trim } = migration;
  const staging = membersByLayer(migration).map((members, layer) =>
    step(`stage-${layer}`, `Stage ${listOf(members.map(memberName), 3)}`, (session) =>
      pollUntil(session, (state) => stageProviders(session.kube, state, members)),
    ),
  );
  const dependents = listOf(
    migration.dependents.map((dependent) => dependent.package.metadata.name),
    3,
  );
  return [
    step('backup', 'Save a backup', backUp),
    ...(migration.runtimeConfig ? [step('runtime-config', 'Create the runtime config', createRuntimeConfig)] : []),
    ...(trim ? [step('policies', 'Write the activation policies', (session) => writeTrimPolicies(session, trim))] : []),
    ...staging,
    ...(dependents ? [step('detach', `Stop ${dependents} from depending on ${monolith}`, detachDependents)] : []),
    step('deactivate', `Verify co-ownership, and deactivate ${monolith}`, deactivateMonolith),
    step('activate', 'Activate the family', activateFamily),
    ...(trim ? [step('trim', 'Wait until the unused CRDs have gone', (session) => waitForTrim(session, trim))] : []),
    step('verify', 'Verify health and object UIDs', verifyFamily),
    ...(finalize ? [step(LAST_STEP, `Check the objects once more, and delete ${monolith}`, deleteMonolith)] : []),
  ];
}

/** Saves the backup, and stores the inventory in ConfigMaps that the migration record owns. */
async function backUp(session: StepSession, journal: Journal): Promise<void> {
  const ownerReferences = [referenceTo(journal.object)];
  const saved = await saveBackup(session, journal.migration, session.backupDir, (chunk) =>
    session.kube.metadata(CONFIG_MAPS).apply({ ...chunk, metadata: { ...chunk.metadata, ownerReferences } }),
  );
  await journal.note(saved);
}

async function createRuntimeConfig({ kube }: StepSession, { migration }: Journal): Promise<void> {
  await kube.metadata(RUNTIME_CONFIGS).apply(RUNTIME_CONFIGS.parse(migration.runtimeConfig));
}

async function writeTrimPolicies(session: StepSession, { policies }: MigrationTrim): Promise<void> {
  await session.assertNotTakenOver();
  await writePolicies(session.kube, await readClusterState(session), { policies, deleted: [] });
}

/** Waits until the manager has deleted the unused CRDs, and reports those that gained an object and stay. */
async function waitForTrim(session: StepSession, { removed }: MigrationTrim): Promise<void> {
  const report = (line: string) => session.report(`      ${line}`);
  const late = await waitForPolicyEffect(session, { added: [], removed }, { timeoutMs: session.timeoutMs, report });
  if (late.length > 0) report(`these gained an object meanwhile, and stay: ${listOf(late, 20)}`);
}

function detachDependents(session: StepSession, { migration }: Journal): Promise<void> {
  return pollUntil(session, (state) => skipDependencyOnMonolith(session.kube, state, migration));
}

/** Stops the monolith, once the family is staged, provides every kind that has objects and passes the start check. */
async function deactivateMonolith(session: StepSession, journal: Journal): Promise<void> {
  const { migration } = journal;
  const monolith = monolithName(migration);
  await pollUntil(session, async (state) => {
    const unmet = checkReadyToStopMonolith(state, migration);
    if (unmet.length === 0)
      refuse(`${monolith} was not deactivated`, await checkKindsWithoutMember(session, state, migration));
    return unmet;
  });
  const pods = { from: [monolith], to: migration.members.map(memberName) };
  refuse(
    `${monolith} keeps running, because the family failed its start check`,
    await prepareToReplacePods(session, pods),
  );
  // When a service is added to a family that runs, nothing stops.
  if (!migration.healthyAt) await recordOutageStart(journal);
  await pollUntil(session, async (state) => {
    const unmet = await deactivateProvider(session.kube, state, monolith);
    if (unmet.length === 0) await deleteWebhookConfigurations(session.kube, state, monolith);
    return unmet;
  });
}

/** Sets every member to Automatic, waits until all are running, and records the end of the outage. */
export async function activateFamily(session: StepSession, journal: Journal): Promise<void> {
  await journal.note({ activated: true });
  const { migration } = journal;
  await pollUntil(session, async (state) => {
    const unmet = await deactivateProvider(session.kube, state, monolithName(migration));
    if (unmet.length > 0) return unmet;
    for (const member of membersByLayer(migration).flat())
      unmet.push(...(await activateProvider(session.kube, state, member, 'Automatic')));
    return unmet;
  });
  await recordOutageEnd(journal, { healthyAt: new Date().toISOString() });
}

/** Waits until only the family runs and has passed its trial. Fails if an object of the inventory was lost. */
async function verifyFamily(session: StepSession, { migration }: Journal): Promise<void> {
  await pollUntil(session, async (state) => {
    const unmet = checkOnlyFamilyRuns(state, migration);
    if (unmet.length === 0) refuse('The family runs, but', await checkNoObjectLost(session, state, migration));
    return unmet;
  });
  await waitForTrial(session, migration);
}

/** Waits until every member has passed its trial. Throws as soon as one has failed. */
function waitForTrial(session: StepSession, migration: Migration): Promise<void> {
  const trials = new Map<string, TrialState>();
  return pollUntil({ ...session, timeoutMs: session.timeoutMs + session.settleMs }, async (state) => {
    const { undecided, failed } = await judgeFamily(session, state, migration, trials);
    const monolith = monolithName(migration);
    refuse(
      `The family does not work. Mend it and run this again, or go back with xfam migrate ${monolith} --rollback`,
      failed,
    );
    return [...checkOnlyFamilyRuns(state, migration), ...undecided];
  });
}

/** Deletes the monolith, once the family passes its trial again and nothing uses a kind that only the monolith has. */
async function deleteMonolith(session: StepSession, { migration }: Journal): Promise<void> {
  const monolith = monolithName(migration);
  // Missing objects are not checked again: users may have deleted some on purpose since the `verify` step.
  await waitForTrial(session, migration);
  const current = await readClusterState(session);
  refuse(`${monolith} was not deleted`, [
    ...(await checkKindsWithoutMember(session, current, migration)),
    ...(await checkCompositions(session, current, migration)),
  ]);
  await pollUntil(session, (state) => {
    // Check the members in the same poll: if one were missing, its CRDs would be deleted with the monolith.
    const unmet = [...checkReadyToStopMonolith(state, migration), ...checkOnlyFamilyRuns(state, migration)];
    return unmet.length > 0 ? unmet : deleteInactiveProvider(session, state, monolith);
  });
  await pollUntil(session, (state) => checkDeleted(state, monolith));
}
