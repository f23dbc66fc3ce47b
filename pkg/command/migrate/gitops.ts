// Writes the phases of a GitOps migration to a folder, and checks whether a committed phase has taken effect.
import { mkdir, readdir, writeFile } from 'node:fs/promises';
import { join, relative, resolve, sep } from 'node:path';
import { type KubeObject, namesOf } from '../../../apis/kubernetes.ts';
import type { Migration } from '../../../apis/migration.ts';
import { isManual, keyOf, providerKey } from '../../../apis/package.ts';
import { packageNameOf, isActive } from '../../../apis/revision.ts';
import { memberName, monolithName, recordConfigMap } from '../../cluster/migration-journal.ts';
import { readClusterState } from '../../cluster/read.ts';
import { messageOf, UsageError, UserError } from '../../util/errors.ts';
import { toYamlStream } from '../../util/yaml/emit.ts';
import { readWebhookConfigurations } from './actions.ts';
import { saveBackup } from './backup.ts';
import {
  checkNoCrdLost,
  checkCompositions,
  checkNoObjectLost,
  checkKindsWithoutMember,
  checkOnlyFamilyRuns,
  checkReadyToStopMonolith,
  checkDeleted,
  checkStaged,
  checkStopped,
} from './checks.ts';
import { phaseManifests, type Phase, type PhaseRevisions, listPhases } from './phases.ts';
import type { MigrationPlan } from './plan.ts';
import { prepareToReplacePods, judgeFamily } from './runtimes.ts';
import { inOrder, type Check, type MigrationView, type Session } from './session.ts';
import { hasRevisionPerGeneration } from './survey.ts';

/** Throws if `folder` already has phases, or if the backup would be saved inside it and so be committed. */
export async function assertFolderUsable(folder: string, backupDir: string): Promise<void> {
  if (relative(resolve(folder), resolve(backupDir)).split(sep)[0] !== '..') {
    throw new UsageError(
      `The backup may hold secrets, and must not be committed. Give a --backup-dir outside ${folder}.`,
    );
  }
  const older = (await readdir(folder).catch(() => [])).find((name) => /^\d+-/.test(name));
  if (older) throw new UserError(`${join(folder, older)} exists. Remove the older phases, or choose another folder.`);
}

/**
 * Saves the backup and writes one folder of manifests for each phase. Each includes the migration record and the
 * inventory, so that `--verify` can read them from the cluster.
 */
export async function writePhases(session: Session, plan: MigrationPlan, folder: string): Promise<Migration> {
  const chunks: KubeObject[] = [];
  const saved = await saveBackup(session, plan.migration, async (chunk) => chunks.push(chunk));
  const migration = { ...plan.migration, ...saved };
  const record = [recordConfigMap(migration, session.namespace), ...chunks];
  try {
    for (const phase of listPhases(migration)) {
      const files = { ...phaseManifests(phase, migration, selectPhaseRevisions(plan)), 'record.yaml': record };
      await mkdir(join(folder, phase.name), { recursive: true });
      for (const [file, objects] of Object.entries(files).filter(([, all]) => all.length > 0)) {
        await writeFile(join(folder, phase.name, file), toYamlStream(objects), { flag: 'wx' });
      }
    }
  } catch (error) {
    throw new UserError(`The phases could not be written: ${messageOf(error)}.`, { cause: error });
  }
  return migration;
}

/**
 * Chooses the revisions whose `desiredState` the phases declare. The members' revisions are left out under Crossplane,
 * where their names are not known in advance, and when the monolith could not take its CRDs back, because going back a
 * phase must then not stop the family.
 */
function selectPhaseRevisions({ found, revisions, summary }: MigrationPlan): PhaseRevisions {
  // A revision without a UID is only planned, whatever its `desiredState`.
  const running = revisions.filter((revision) => revision.metadata.uid && isActive(revision));
  const canStop = summary.rollback.possibleAfterActivation && found.state.managerOf(keyOf(found.monolith)) === 'xfam';
  return {
    monolith: found.revision,
    members: canStop ? revisions : [],
    isHandedOver: !isActive(found.revision) && running.length > 0,
    runningMembers: hasRevisionPerGeneration(found.state, keyOf(found.monolith))
      ? running.map(packageNameOf)
      : undefined,
  };
}

/**
 * For the staging phases: checks that the monolith is active and the family is not. This matters after a user has gone
 * back from the activate phase. Passes if only the family is active, as when a service is being added.
 */
function checkFamilyNotActive({ state, migration }: MigrationView): string[] {
  const active = migration.members.flatMap((one) => state.revisionsOf(providerKey(memberName(one))).filter(isActive));
  const monolith = monolithName(migration);
  if (!state.revisionsOf(providerKey(monolith)).some(isActive))
    return active.length > 0 ? [] : [`${monolith} is not active`];
  const stop = `kubectl patch providerrevision ${namesOf(active).join(' ')} --type merge -p '{"spec":{"desiredState":""}}'`;
  return active.length > 0
    ? [`the family is still active. If the plan said that rollback is possible, stop it: ${stop}`]
    : [];
}

/** Checks that the monolith is Manual, except where that change of its spec would replace its revision and stop it. */
function checkMonolithManual({ state, migration }: MigrationView): string[] {
  const pkg = state.packageOf(providerKey(monolithName(migration)));
  return pkg && !isManual(pkg) && !hasRevisionPerGeneration(state, keyOf(pkg))
    ? [`${pkg.metadata.name} is not Manual`]
    : [];
}

/** Checks that the stopped monolith has no admission webhook left, which would reject every write to its kinds. */
async function checkWebhooksDeleted(view: MigrationView): Promise<string[]> {
  return (await readWebhookConfigurations(view, monolithName(view.migration))).map(
    ({ kind, metadata }) => `nothing serves the monolith's webhooks any more: kubectl delete ${kind} ${metadata.name}`,
  );
}

/** Lists the reasons why the phase after `phase` must not be committed yet. Writes only the start check's pods. */
export async function checkPhaseApplied(session: Session, migration: Migration, phase: Phase): Promise<string[]> {
  const state = await readClusterState(session);
  const view = { ...session, migration, state };
  const monolith = monolithName(migration);
  const staging = inOrder(
    checkMonolithManual,
    () => phase.members.flatMap((member) => checkStaged(state, member)),
    checkFamilyNotActive,
  );
  const trial = async () => Object.values(await judgeFamily(view)).flat();
  const nothingLeftBehind = inOrder(checkNoObjectLost, checkKindsWithoutMember, checkCompositions);
  const checks: Record<Phase['stage'], Check[]> = {
    staging: [staging],
    staged: [staging, checkReadyToStopMonolith, checkKindsWithoutMember, () => prepareToReplacePods(view, 'migrate')],
    deactivate: [checkReadyToStopMonolith, () => checkStopped(state, monolith), checkWebhooksDeleted],
    activate: [checkReadyToStopMonolith, checkOnlyFamilyRuns, nothingLeftBehind, trial],
    finalize: [() => checkDeleted(state, monolith), checkOnlyFamilyRuns, checkNoCrdLost],
  };
  return inOrder(...checks[phase.stage])(view);
}
