// The steps from a monolith to its family.
import { setTimeout as sleep } from 'node:timers/promises';
import { CONFIG_MAPS } from '../../../apis/builtin.ts';
import { referenceTo } from '../../../apis/kubernetes.ts';
import type { Migration, MigrationTrim } from '../../../apis/migration.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { readClusterState } from '../../cluster/read.ts';
import { untilTrimmed, writePolicies } from '../../cluster/activation-policies.ts';
import { refuse } from '../../util/refusal.ts';
import { listOf } from '../../util/text.ts';
import { saveBackup } from './backup.ts';
import { unmetForFamily, unmetForHandover, lossProblems, strandedProblems, syncProblems } from './checks.ts';
import { unmetForRemoval } from './conditions.ts';
import { layersOf, memberName, monolithName, type Journal } from '../../cluster/migration-journal.ts';
import { detach, removeWebhooks, deleteProvider, stage, switchOff, switchOn } from './actions.ts';
import { outageBegins, outageEnds } from './outage.ts';
import { type MigrationStep, pollUntil, seconds, step, type StepSession } from './session.ts';

export const LAST_STEP = 'delete-monolith';

export function forwardSteps(migration: Migration, finalize: boolean): MigrationStep[] {
  const monolith = monolithName(migration);
  const { trim } = migration;
  const staging = layersOf(migration).map((members, layer) =>
    step(`stage-${layer}`, `Stage ${listOf(members.map(memberName), 3)}`, (session) =>
      pollUntil(session, (state) => stage(session.kube, state, members)),
    ),
  );
  const dependents = listOf(
    migration.dependents.map((dependent) => dependent.package.metadata.name),
    3,
  );
  return [
    step('backup', 'Save a backup', backUp),
    ...(migration.runtimeConfig ? [step('runtime-config', 'Create the runtime config', createRuntimeConfig)] : []),
    ...(trim ? [step('policies', 'Write the activation policies', (session) => chooseKinds(session, trim))] : []),
    ...staging,
    ...(dependents ? [step('detach', `Stop ${dependents} from asking for ${monolith}`, detachDependents)] : []),
    step('deactivate', `Verify co-ownership, and deactivate ${monolith}`, deactivate),
    step('activate', 'Activate the family', activate),
    ...(trim ? [step('trim', 'Wait until the unused CRDs have gone', (session) => awaitTrim(session, trim))] : []),
    step('verify', 'Verify health and object UIDs', verify),
    ...(finalize ? [step(LAST_STEP, `Check the objects once more, and delete ${monolith}`, deleteMonolith)] : []),
  ];
}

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

async function chooseKinds(session: StepSession, { policies }: MigrationTrim): Promise<void> {
  await session.assertInCharge();
  await writePolicies(session.kube, await readClusterState(session), { policies, deleted: [] });
}

async function awaitTrim(session: StepSession, { removed }: MigrationTrim): Promise<void> {
  const report = (line: string) => session.report(`      ${line}`);
  const late = await untilTrimmed(session, { added: [], removed }, { timeoutMs: session.timeoutMs, report });
  if (late.length > 0) report(`these gained an object meanwhile, and stay: ${listOf(late, 20)}`);
}

function detachDependents(session: StepSession, { migration }: Journal): Promise<void> {
  return pollUntil(session, (state) => detach(session.kube, state, migration));
}

async function deactivate(session: StepSession, journal: Journal): Promise<void> {
  const { migration } = journal;
  const monolith = monolithName(migration);
  await pollUntil(session, async (state) => {
    const unmet = unmetForHandover(state, migration);
    if (unmet.length === 0)
      refuse(`${monolith} was not deactivated`, await strandedProblems(session, state, migration));
    return unmet;
  });
  // When a service is added to a family that runs, nothing stops.
  if (!migration.healthyAt) await outageBegins(journal);
  await pollUntil(session, async (state) => {
    const unmet = await switchOff(session.kube, state, monolith);
    if (unmet.length === 0) await removeWebhooks(session.kube, state, monolith);
    return unmet;
  });
}

export async function activate(session: StepSession, journal: Journal): Promise<void> {
  await journal.note({ activated: true });
  const { migration } = journal;
  await pollUntil(session, async (state) => {
    const unmet = await switchOff(session.kube, state, monolithName(migration));
    if (unmet.length > 0) return unmet;
    for (const member of layersOf(migration).flat())
      unmet.push(...(await switchOn(session.kube, state, member, 'Automatic')));
    return unmet;
  });
  await outageEnds(journal, { healthyAt: new Date().toISOString() });
}

function verify(session: StepSession, { migration }: Journal): Promise<void> {
  return pollUntil(session, async (state) => {
    const unmet = unmetForFamily(state, migration);
    if (unmet.length === 0) refuse('The family runs, but', await lossProblems(session, state, migration));
    return unmet;
  });
}

async function deleteMonolith(session: StepSession, { migration }: Journal): Promise<void> {
  const monolith = monolithName(migration);
  const unsettled = Date.parse(migration.healthyAt ?? '') + session.settleMs - Date.now();
  if (unsettled > 0 && migration.inventory?.synced) {
    session.report(`      giving the family ${seconds(unsettled)} to reconcile the objects`);
    await sleep(unsettled);
  }
  // Objects that have gone since `verify` are ordinary deletions by now.
  await pollUntil(session, async (state) => {
    const unmet = unmetForFamily(state, migration);
    if (unmet.length > 0) return unmet;
    const unsynced = await syncProblems(session, migration);
    if (unsynced.length === 0) refuse(`${monolith} was not deleted`, await strandedProblems(session, state, migration));
    return unsynced;
  });
  await pollUntil(session, (state) => {
    // Were a member missing now, its CRDs would count as having no successor.
    const unmet = [...unmetForHandover(state, migration), ...unmetForFamily(state, migration)];
    return unmet.length > 0 ? unmet : deleteProvider(session.kube, state, monolith);
  });
  await pollUntil(session, (state) => unmetForRemoval(state, monolith));
}
