// The steps of a direct migration from a monolith to its family.
import { setTimeout as sleep } from 'node:timers/promises';
import { CONFIG_MAPS } from '../../../apis/builtin.ts';
import { referenceTo } from '../../../apis/kubernetes.ts';
import type { Migration, MigrationTrim } from '../../../apis/migration.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { waitForPolicyEffect, writePolicies } from '../../cluster/activation-policies.ts';
import { membersByLayer, memberName, monolithName, type Journal } from '../../cluster/migration-journal.ts';
import { readClusterState } from '../../cluster/read.ts';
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
  checkOnlyFamilyRuns,
  checkReadyToStopMonolith,
  checkNoObjectLost,
  checkKindsWithoutMember,
  checkStillSynced,
  checkDeleted,
} from './checks.ts';
import {
  recordOutageStart,
  recordOutageEnd,
  type MigrationStep,
  pollUntil,
  seconds,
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

/** Stops the monolith, once the family is staged and a member provides every kind that has objects. */
async function deactivateMonolith(session: StepSession, journal: Journal): Promise<void> {
  const { migration } = journal;
  const monolith = monolithName(migration);
  await pollUntil(session, async (state) => {
    const unmet = checkReadyToStopMonolith(state, migration);
    if (unmet.length === 0)
      refuse(`${monolith} was not deactivated`, await checkKindsWithoutMember(session, state, migration));
    return unmet;
  });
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

/** Waits until only the family runs, and fails if an object of the inventory was lost. */
function verifyFamily(session: StepSession, { migration }: Journal): Promise<void> {
  return pollUntil(session, async (state) => {
    const unmet = checkOnlyFamilyRuns(state, migration);
    if (unmet.length === 0) refuse('The family runs, but', await checkNoObjectLost(session, state, migration));
    return unmet;
  });
}

/** Deletes the monolith, once the family has had `--settle` to reconcile and the objects are still Synced. */
async function deleteMonolith(session: StepSession, { migration }: Journal): Promise<void> {
  const monolith = monolithName(migration);
  const unsettled = Date.parse(migration.healthyAt ?? '') + session.settleMs - Date.now();
  if (unsettled > 0 && migration.inventory?.synced) {
    session.report(`      giving the family ${seconds(unsettled)} to reconcile the objects`);
    await sleep(unsettled);
  }
  // Missing objects are not checked again: users may have deleted some on purpose since the `verify` step.
  await pollUntil(session, async (state) => {
    const unmet = checkOnlyFamilyRuns(state, migration);
    if (unmet.length > 0) return unmet;
    const unsynced = await checkStillSynced(session, migration);
    if (unsynced.length === 0)
      refuse(`${monolith} was not deleted`, await checkKindsWithoutMember(session, state, migration));
    return unsynced;
  });
  await pollUntil(session, (state) => {
    // Check the members in the same poll: if one were missing, its CRDs would be deleted with the monolith.
    const unmet = [...checkReadyToStopMonolith(state, migration), ...checkOnlyFamilyRuns(state, migration)];
    return unmet.length > 0 ? unmet : deleteInactiveProvider(session.kube, state, monolith);
  });
  await pollUntil(session, (state) => checkDeleted(state, monolith));
}
