// Writes the phases of a GitOps migration to a folder, and checks whether a committed phase has taken effect.
import { mkdir, readdir, writeFile } from 'node:fs/promises';
import { join, relative, resolve, sep } from 'node:path';
import { type KubeObject, namesOf } from '../../../apis/kubernetes.ts';
import type { Migration } from '../../../apis/migration.ts';
import { isManual, keyOf, providerKey } from '../../../apis/package.ts';
import { packageNameOf, isActive } from '../../../apis/revision.ts';
import { memberName, monolithName, recordConfigMap } from '../../cluster/migration-journal.ts';
import { readClusterState } from '../../cluster/read.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { messageOf, UsageError, UserError } from '../../util/errors.ts';
import { toYamlStream } from '../../util/yaml/emit.ts';
import { readWebhookConfigurations } from './actions.ts';
import { saveBackup } from './backup.ts';
import {
  checkCompositions,
  checkNoObjectLost,
  checkKindsWithoutMember,
  checkOnlyFamilyRuns,
  checkReadyToStopMonolith,
  findLostCrds,
  checkDeleted,
  checkRunning,
  checkStaged,
  checkStopped,
} from './checks.ts';
import { phaseManifests, type Phase, type PhaseRevisions, listPhases } from './phases.ts';
import type { MigrationPlan } from './plan.ts';
import { prepareToReplacePods, judgeFamily } from './runtimes.ts';
import type { Session } from './session.ts';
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
  const saved = await saveBackup(session, plan.migration, session.backupDir, async (chunk) => chunks.push(chunk));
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
  const canStop = summary.rollback.possibleAfterActivation && !found.state.isCrossplanes(keyOf(found.monolith));
  return {
    monolith: found.revision,
    members: canStop ? revisions : [],
    isHandedOver: !isActive(found.revision) && revisions.some(isActive),
    runningMembers: hasRevisionPerGeneration(found.state, keyOf(found.monolith))
      ? revisions.filter(isActive).map(packageNameOf)
      : undefined,
  };
}

/**
 * For the staging phases: checks that the monolith is active and the family is not. This matters after a user has gone
 * back from the activate phase. Passes if only the family is active, as when a service is being added.
 */
function checkFamilyNotActive(state: ClusterState, migration: Migration): string[] {
  const active = migration.members.flatMap((one) => state.revisionsOf(providerKey(memberName(one))).filter(isActive));
  const monolith = monolithName(migration);
  if (!state.revisionsOf(providerKey(monolith)).some(isActive))
    return active.length > 0 ? [] : [`${monolith} is not active`];
  const stop = `kubectl patch providerrevision ${namesOf(active).join(' ')} --type merge -p '{"spec":{"desiredState":""}}'`;
  return active.length > 0
    ? [`the family is still active. If the plan said that rollback is possible, stop it: ${stop}`]
    : [];
}

/** Lists the reasons why the phase after `phase` must not be committed yet. Its only writes are the start check's pods. */
export async function checkPhaseApplied(session: Session, migration: Migration, phase: Phase): Promise<string[]> {
  const state = await readClusterState(session);
  const monolith = monolithName(migration);
  const pkg = state.packageOf(providerKey(monolith));
  // Where a change of policy would replace the monolith's revision, the staging phases leave the policy alone.
  const automatic =
    pkg && !isManual(pkg) && !hasRevisionPerGeneration(state, keyOf(pkg)) ? [`${monolith} is not Manual`] : [];
  const orElse = async (unmet: string[], more: () => Promise<string[]>) => (unmet.length > 0 ? unmet : more());
  switch (phase.stage) {
    case 'staging':
      return [
        ...automatic,
        ...phase.members.flatMap((member) => checkStaged(state, member)),
        ...checkFamilyNotActive(state, migration),
      ];
    case 'staged':
      return orElse(
        [...automatic, ...checkReadyToStopMonolith(state, migration), ...checkFamilyNotActive(state, migration)],
        async () =>
          orElse(await checkKindsWithoutMember(session, state, migration), () =>
            prepareToReplacePods(session, { from: [monolith], to: migration.members.map(memberName) }),
          ),
      );
    case 'deactivate':
      return orElse([...checkReadyToStopMonolith(state, migration), ...checkStopped(state, monolith)], async () =>
        (await readWebhookConfigurations(session.kube, state, monolith)).map(
          ({ kind, metadata }) =>
            `nothing serves the monolith's webhooks any more: kubectl delete ${kind} ${metadata.name}`,
        ),
      );
    case 'activate':
      return orElse(
        [...checkReadyToStopMonolith(state, migration), ...checkOnlyFamilyRuns(state, migration)],
        async () => [
          ...(await checkNoObjectLost(session, state, migration)),
          ...Object.values(await judgeFamily(session, state, migration)).flat(),
          ...(await checkKindsWithoutMember(session, state, migration)),
          ...(await checkCompositions(session, state, migration)),
        ],
      );
    case 'finalize':
      return [
        ...checkDeleted(state, monolith),
        ...migration.members.flatMap((member) => checkRunning(state, member)),
        ...(migration.inventory ? findLostCrds(state, migration.inventory) : []).map(
          (name) => `the CRD ${name} was lost`,
        ),
      ];
  }
}
