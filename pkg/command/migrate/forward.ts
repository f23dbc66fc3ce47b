// The steps of a direct migration from a monolith to its family.
import { CONFIG_MAPS } from '../../../apis/builtin.ts';
import { namesOf, referenceTo } from '../../../apis/kubernetes.ts';
import type { Migration, MigrationTrim } from '../../../apis/migration.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { waitForPolicyEffect, writePolicies } from '../../cluster/activation-policies.ts';
import { membersByLayer, memberName, monolithName } from '../../cluster/migration-journal.ts';
import { readClusterState } from '../../cluster/read.ts';
import type { TrialState } from '../../model/runtime/trial.ts';
import { refuse } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import {
  skipDependencyOnMonolith,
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
  inOrder,
  orRefuse,
  forEach,
  type Check,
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
  const { trim, runtimeConfig } = migration;
  const staging = membersByLayer(migration).map((members, layer) =>
    step(`stage-${layer}`, `Stage ${listOf(members.map(memberName), 3)}`, (session) =>
      pollUntil(session, (view) => stageProviders(view, members)),
    ),
  );
  const dependents = listOf(namesOf(migration.dependents.map((dependent) => dependent.package)), 3);
  const createRuntimeConfig = ({ kube }: StepSession) =>
    kube.metadata(RUNTIME_CONFIGS).apply(RUNTIME_CONFIGS.parse(runtimeConfig));
  const detachDependents = (session: StepSession) => pollUntil(session, skipDependencyOnMonolith);
  return [
    step('backup', 'Save a backup', backUp),
    ...(runtimeConfig ? [step('runtime-config', 'Create the runtime config', createRuntimeConfig)] : []),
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
async function backUp({ journal, ...session }: StepSession): Promise<void> {
  const ownerReferences = [referenceTo(journal.object)];
  const saved = await saveBackup(session, journal.migration, (chunk) =>
    session.kube.metadata(CONFIG_MAPS).apply({ ...chunk, metadata: { ...chunk.metadata, ownerReferences } }),
  );
  await journal.note(saved);
}

async function writeTrimPolicies(session: StepSession, { policies }: MigrationTrim): Promise<void> {
  await session.journal.assertUnchanged();
  await writePolicies(session.kube, await readClusterState(session), { policies, deleted: [] });
}

/** Waits until the manager has deleted the unused CRDs, and reports those that gained an object and stay. */
async function waitForTrim(session: StepSession, { removed }: MigrationTrim): Promise<void> {
  const report = (line: string) => session.report(`      ${line}`);
  const late = await waitForPolicyEffect(session, { added: [], removed }, { timeoutMs: session.timeoutMs, report });
  if (late.length > 0) report(`these gained an object meanwhile, and stay: ${listOf(late, 20)}`);
}

/** Stops the monolith, once the family is staged, provides every kind that has objects and passes the start check. */
async function deactivateMonolith(session: StepSession): Promise<void> {
  const { journal } = session;
  const monolith = monolithName(journal.migration);
  const allKindsProvided = orRefuse(`${monolith} was not deactivated`, checkKindsWithoutMember);
  const familyStarts = orRefuse(`${monolith} keeps running, because the family failed its start check`, (view) =>
    prepareToReplacePods(view, 'migrate'),
  );
  await pollUntil(session, inOrder(checkReadyToStopMonolith, allKindsProvided, familyStarts));
  // When a service is added to a family that runs, nothing stops.
  if (!journal.migration.healthyAt) await recordOutageStart(journal);
  await pollUntil(session, (view) => deactivateProvider(view, monolith));
}

/** Sets every member to Automatic, waits until all are running, and records the end of the outage. */
export async function activateFamily(session: StepSession): Promise<void> {
  const { journal } = session;
  await journal.note({ activated: true });
  const stopMonolith: Check = (view) => deactivateProvider(view, monolithName(view.migration));
  const startMembers = forEach(membersByLayer(journal.migration).flat(), (view, member) =>
    activateProvider(view, member, 'Automatic'),
  );
  await pollUntil(session, inOrder(stopMonolith, startMembers));
  await recordOutageEnd(journal, { healthyAt: new Date().toISOString() });
}

/** Waits until only the family runs and has passed its trial. Fails if an object of the inventory was lost. */
async function verifyFamily(session: StepSession): Promise<void> {
  await pollUntil(session, inOrder(checkOnlyFamilyRuns, orRefuse('The family runs, but', checkNoObjectLost)));
  await waitForTrial(session);
}

/** Waits until every member has passed its trial. Throws as soon as one has failed. */
function waitForTrial(session: StepSession): Promise<void> {
  const trials = new Map<string, TrialState>();
  const rollback = `xfam migrate ${monolithName(session.journal.migration)} --rollback`;
  return pollUntil({ ...session, timeoutMs: session.timeoutMs + session.settleMs }, async (view) => {
    const { undecided, failed } = await judgeFamily(view, trials);
    refuse(`The family does not work. Mend it and run this again, or go back with ${rollback}`, failed);
    return [...checkOnlyFamilyRuns(view), ...undecided];
  });
}

/** Deletes the monolith, once the family passes its trial again and nothing uses a kind that only the monolith has. */
async function deleteMonolith(session: StepSession): Promise<void> {
  const monolith = monolithName(session.journal.migration);
  // Missing objects are not checked again: users may have deleted some on purpose since the `verify` step.
  await waitForTrial(session);
  await pollUntil(
    session,
    orRefuse(`${monolith} was not deleted`, inOrder(checkKindsWithoutMember, checkCompositions)),
  );
  // Check the members in the same poll: if one were missing, its CRDs would be deleted with the monolith.
  const deleteProvider: Check = (view) => deleteInactiveProvider(view, view.state, monolith);
  await pollUntil(session, inOrder(checkReadyToStopMonolith, checkOnlyFamilyRuns, deleteProvider));
  await pollUntil(session, ({ state }) => checkDeleted(state, monolith));
}
