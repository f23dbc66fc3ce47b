// The steps from a monolith to its family.
import { setTimeout as sleep } from 'node:timers/promises';
import { CONFIG_MAPS } from '../../apis/builtin.ts';
import { referenceTo } from '../../apis/kubernetes.ts';
import type { Migration } from '../../apis/migration.ts';
import { RUNTIME_CONFIGS } from '../../apis/runtime-config.ts';
import { refuse } from '../util/refusal.ts';
import { listOf } from '../util/text.ts';
import { saveBackup } from './backup.ts';
import { familyGaps, handoverGaps, lossProblems, strandedProblems, syncProblems } from './checks.ts';
import { removalGaps } from './gaps.ts';
import { layersOf, memberName, monolithName, type Journal } from './journal.ts';
import { detach, removeWebhooks, retire, stage, switchOff, switchOn } from './moves.ts';
import { outageBegins, outageEnds } from './outage.ts';
import { seconds, settle, step, type Session, type Step } from './session.ts';

export const LAST_STEP = 'delete-monolith';

export function forwardSteps(migration: Migration, finalize: boolean): Step[] {
  const monolith = monolithName(migration);
  const staging = layersOf(migration).map((members, layer) =>
    step(`stage-${layer}`, `Stage ${listOf(members.map(memberName), 3)}`, (session) =>
      settle(session, (scene) => stage(session.kube, scene, members)),
    ),
  );
  const dependents = listOf(
    migration.dependents.map((dependent) => dependent.package.metadata.name),
    3,
  );
  return [
    step('backup', 'Save a backup', backUp),
    ...(migration.runtimeConfig ? [step('runtime-config', 'Create the runtime config', createRuntimeConfig)] : []),
    ...staging,
    ...(dependents ? [step('detach', `Stop ${dependents} from asking for ${monolith}`, detachDependents)] : []),
    step('deactivate', `Verify co-ownership, and deactivate ${monolith}`, deactivate),
    step('activate', 'Activate the family', activate),
    step('verify', 'Verify health and object UIDs', verify),
    ...(finalize ? [step(LAST_STEP, `Check the objects once more, and delete ${monolith}`, deleteMonolith)] : []),
  ];
}

async function backUp(session: Session, journal: Journal): Promise<void> {
  const ownerReferences = [referenceTo(journal.object)];
  const saved = await saveBackup(session, journal.migration, session.backupDir, (chunk) =>
    session.kube.metadata(CONFIG_MAPS).apply({ ...chunk, metadata: { ...chunk.metadata, ownerReferences } }),
  );
  await journal.note(saved);
}

async function createRuntimeConfig({ kube }: Session, { migration }: Journal): Promise<void> {
  await kube.metadata(RUNTIME_CONFIGS).apply(RUNTIME_CONFIGS.parse(migration.runtimeConfig));
}

function detachDependents(session: Session, { migration }: Journal): Promise<void> {
  return settle(session, async (scene) => {
    const gaps = [];
    for (const dependent of migration.dependents) gaps.push(...(await detach(session.kube, scene, dependent)));
    return gaps;
  });
}

async function deactivate(session: Session, journal: Journal): Promise<void> {
  const { migration } = journal;
  const monolith = monolithName(migration);
  await settle(session, async (scene) => {
    const gaps = handoverGaps(scene, migration);
    if (gaps.length === 0) refuse(`${monolith} was not deactivated`, await strandedProblems(session, scene, migration));
    return gaps;
  });
  // When a service is added to a family that runs, nothing stops.
  if (!migration.healthyAt) await outageBegins(journal);
  await settle(session, async (scene) => {
    const gaps = await switchOff(session.kube, scene, monolith);
    if (gaps.length === 0) await removeWebhooks(session.kube, scene, monolith);
    return gaps;
  });
}

export async function activate(session: Session, journal: Journal): Promise<void> {
  await journal.note({ activated: true });
  const { migration } = journal;
  await settle(session, async (scene) => {
    const gaps = await switchOff(session.kube, scene, monolithName(migration));
    if (gaps.length > 0) return gaps;
    for (const member of layersOf(migration).flat())
      gaps.push(...(await switchOn(session.kube, scene, member, 'Automatic')));
    return gaps;
  });
  await outageEnds(journal, { healthyAt: new Date().toISOString() });
}

function verify(session: Session, { migration }: Journal): Promise<void> {
  return settle(session, async (scene) => {
    const gaps = familyGaps(scene, migration);
    if (gaps.length === 0) refuse('The family runs, but', await lossProblems(session, scene, migration));
    return gaps;
  });
}

async function deleteMonolith(session: Session, { migration }: Journal): Promise<void> {
  const monolith = monolithName(migration);
  const unsettled = Date.parse(migration.healthyAt ?? '') + session.settleMs - Date.now();
  if (unsettled > 0 && migration.inventory?.synced) {
    session.report(`      giving the family ${seconds(unsettled)} to reconcile the objects`);
    await sleep(unsettled);
  }
  // Objects that have gone since `verify` are ordinary deletions by now.
  await settle(session, async (scene) => {
    const gaps = familyGaps(scene, migration);
    if (gaps.length > 0) return gaps;
    const unsynced = await syncProblems(session, migration);
    if (unsynced.length === 0) refuse(`${monolith} was not deleted`, await strandedProblems(session, scene, migration));
    return unsynced;
  });
  await settle(session, (scene) => {
    // Were a member missing now, its CRDs would count as having no heir.
    const gaps = [...handoverGaps(scene, migration), ...familyGaps(scene, migration)];
    return gaps.length > 0 ? gaps : retire(session.kube, scene, monolith);
  });
  await settle(session, (scene) => removalGaps(scene, monolith));
}
