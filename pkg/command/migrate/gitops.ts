// Writes the phases of a migration to a folder, and tells when one of them has taken effect.
import { mkdir, readdir, writeFile } from 'node:fs/promises';
import { join, relative, resolve, sep } from 'node:path';
import { type KubeObject, namesOf } from '../../../apis/kubernetes.ts';
import type { Migration } from '../../../apis/migration.ts';
import { isManual, keyOf, providerKey } from '../../../apis/package.ts';
import { isActive } from '../../../apis/revision.ts';
import { readClusterState } from '../../cluster/read.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { messageOf, UsageError, UserError } from '../../util/errors.ts';
import { toYamlStream } from '../../util/yaml/emit.ts';
import { webhooksOf } from './actions.ts';
import { saveBackup } from './backup.ts';
import { lossProblems, strandedProblems, syncProblems, unmetForFamily, unmetForHandover } from './checks.ts';
import { lostCrds, unmetForRemoval, unmetForRunning, unmetForStaging, unmetForStopping } from './conditions.ts';
import { memberName, monolithName, recordObject } from '../../cluster/migration-journal.ts';
import { manifestsOf, type Phase, type PhaseRevisions, phasesOf } from './phases.ts';
import type { MigrationPlan } from './plan.ts';
import { seconds, type Session } from './session.ts';

/** Refuses a folder in which phases would mix with older ones, or in which the backup would be committed. */
export async function checkFolder(folder: string, backupDir: string): Promise<void> {
  if (relative(resolve(folder), resolve(backupDir)).split(sep)[0] !== '..') {
    throw new UsageError(
      `The backup may hold secrets, and must not be committed. Give a --backup-dir outside ${folder}.`,
    );
  }
  const older = (await readdir(folder).catch(() => [])).find((name) => /^\d+-/.test(name));
  if (older) throw new UserError(`${join(folder, older)} exists. Remove the older phases, or choose another folder.`);
}

/** The record and the inventory are among the manifests, so that `--verify` needs nothing but the cluster. */
export async function writePhases(session: Session, plan: MigrationPlan, folder: string): Promise<Migration> {
  const chunks: KubeObject[] = [];
  const saved = await saveBackup(session, plan.migration, session.backupDir, async (chunk) => chunks.push(chunk));
  const migration = { ...plan.migration, ...saved };
  const record = [recordObject(migration, session.namespace), ...chunks];
  try {
    for (const phase of phasesOf(migration)) {
      const files = { ...manifestsOf(phase, migration, revisionsOf(plan)), 'record.yaml': record };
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
 * Crossplane's names for revisions cannot be foretold. And a family is not to be stopped for a monolith that cannot
 * take its CRDs back.
 */
function revisionsOf({ found, revisions, summary }: MigrationPlan): PhaseRevisions {
  const canStop = summary.rollback.possibleAfterActivation && !found.state.isCrossplanes(keyOf(found.monolith));
  return {
    monolith: found.revision,
    members: canStop ? revisions : [],
    isHandedOver: !isActive(found.revision) && revisions.some(isActive),
  };
}

/** After going back from the activation. */
function unmetForReturn(state: ClusterState, migration: Migration): string[] {
  const active = migration.members.flatMap((one) => state.revisionsOf(providerKey(memberName(one))).filter(isActive));
  const monolith = monolithName(migration);
  if (!state.revisionsOf(providerKey(monolith)).some(isActive))
    return active.length > 0 ? [] : [`${monolith} is not active`];
  const stop = `kubectl patch providerrevision ${namesOf(active).join(' ')} --type merge -p '{"spec":{"desiredState":""}}'`;
  return active.length > 0
    ? [`the family is still active. If the plan said that rollback is possible, stop it: ${stop}`]
    : [];
}

/** Why the next phase is not safe yet. Only reads. */
export async function unmetForPhase(session: Session, migration: Migration, phase: Phase): Promise<string[]> {
  const state = await readClusterState(session);
  const monolith = monolithName(migration);
  const pkg = state.packageOf(providerKey(monolith));
  const automatic = pkg && !isManual(pkg) ? [`${monolith} is not Manual`] : [];
  const orElse = async (unmet: string[], more: () => Promise<string[]>) => (unmet.length > 0 ? unmet : more());
  switch (phase.stage) {
    case 'staging':
      return [
        ...automatic,
        ...phase.members.flatMap((member) => unmetForStaging(state, member)),
        ...unmetForReturn(state, migration),
      ];
    case 'staged':
      return orElse([...automatic, ...unmetForHandover(state, migration), ...unmetForReturn(state, migration)], () =>
        strandedProblems(session, state, migration),
      );
    case 'deactivate':
      return orElse([...unmetForHandover(state, migration), ...unmetForStopping(state, monolith)], async () =>
        (await webhooksOf(session.kube, state, monolith)).map(
          ({ kind, metadata }) =>
            `nothing serves the monolith's webhooks any more: kubectl delete ${kind} ${metadata.name}`,
        ),
      );
    case 'activate':
      return orElse([...unmetForHandover(state, migration), ...unmetForFamily(state, migration)], async () => [
        ...(await lossProblems(session, state, migration)),
        ...(await syncProblems(session, migration)),
        ...(await strandedProblems(session, state, migration)),
        ...unmetForSettling(session, state, migration),
      ]);
    case 'finalize':
      return [
        ...unmetForRemoval(state, monolith),
        ...migration.members.flatMap((member) => unmetForRunning(state, member)),
        ...(migration.inventory ? lostCrds(state, migration.inventory) : []).map((name) => `the CRD ${name} was lost`),
      ];
  }
}

function unmetForSettling({ settleMs }: Session, state: ClusterState, { members, inventory }: Migration): string[] {
  const conditions = members.flatMap(
    (member) => state.packageOf(providerKey(memberName(member)))?.status?.conditions ?? [],
  );
  const left =
    Math.max(...conditions.map(({ lastTransitionTime }) => Date.parse(lastTransitionTime))) + settleMs - Date.now();
  return inventory?.synced && settleMs > 0 && left > 0
    ? [`the family has ${seconds(left)} more to reconcile the objects`]
    : [];
}
