// Writes the phases of a migration to a folder, and tells when one of them has taken effect.
import { mkdir, readdir, writeFile } from 'node:fs/promises';
import { join, relative, resolve, sep } from 'node:path';
import { stringify } from 'yaml';
import type { KubeObject } from '../../apis/kubernetes.ts';
import type { Migration } from '../../apis/migration.ts';
import { look, providerKey, type Scene } from '../cluster/scene.ts';
import { isManual } from '../lifecycle/revisions.ts';
import { messageOf, UsageError, UserError } from '../util/errors.ts';
import { saveBackup } from './backup.ts';
import { familyGaps, handoverGaps, lossProblems, strandedProblems, syncProblems } from './checks.ts';
import { lostCrds, removalGaps, servingGaps, stagingGaps, stoppingGaps } from './gaps.ts';
import { memberName, monolithName, recordObject } from './journal.ts';
import { webhooksOf } from './moves.ts';
import { manifestsOf, phasesOf, type Phase } from './phases.ts';
import type { Plan } from './plan.ts';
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
export async function writePhases(session: Session, plan: Plan, folder: string): Promise<Migration> {
  const chunks: KubeObject[] = [];
  const saved = await saveBackup(session, plan.migration, session.backupDir, async (chunk) => chunks.push(chunk));
  const migration = { ...plan.migration, ...saved };
  const record = [recordObject(migration, session.namespace), ...chunks];
  try {
    for (const phase of phasesOf(migration)) {
      const files = { ...manifestsOf(phase, migration, plan.found.revision), 'record.yaml': record };
      await mkdir(join(folder, phase.name), { recursive: true });
      for (const [file, objects] of Object.entries(files).filter(([, all]) => all.length > 0)) {
        const documents = objects.map((object) =>
          stringify(object, { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 }),
        );
        await writeFile(join(folder, phase.name, file), documents.join('---\n'), { flag: 'wx' });
      }
    }
  } catch (error) {
    throw new UserError(`The phases could not be written: ${messageOf(error)}.`, { cause: error });
  }
  return migration;
}

/** Why the next phase is not safe yet. Only reads. */
export async function phaseGaps(session: Session, migration: Migration, phase: Phase): Promise<string[]> {
  const scene = await look(session);
  const monolith = monolithName(migration);
  const pkg = scene.packageOf(providerKey(monolith));
  const automatic = pkg && !isManual(pkg) ? [`${monolith} is not Manual`] : [];
  const orElse = async (gaps: string[], more: () => Promise<string[]>) => (gaps.length > 0 ? gaps : more());
  switch (phase.stage) {
    case 'staging':
      return [...automatic, ...phase.members.flatMap((member) => stagingGaps(scene, member))];
    case 'staged':
      return orElse([...automatic, ...handoverGaps(scene, migration)], () =>
        strandedProblems(session, scene, migration),
      );
    case 'deactivate':
      return orElse([...handoverGaps(scene, migration), ...stoppingGaps(scene, monolith)], async () =>
        (await webhooksOf(session.kube, scene, monolith)).map(
          ({ kind, metadata }) =>
            `nothing serves the monolith's webhooks any more: kubectl delete ${kind} ${metadata.name}`,
        ),
      );
    case 'activate':
      return orElse([...handoverGaps(scene, migration), ...familyGaps(scene, migration)], async () => [
        ...(await lossProblems(session, scene, migration)),
        ...(await syncProblems(session, migration)),
        ...(await strandedProblems(session, scene, migration)),
        ...settlingGaps(session, scene, migration),
      ]);
    case 'finalize':
      return [
        ...removalGaps(scene, monolith),
        ...migration.members.flatMap((member) => servingGaps(scene, member)),
        ...(migration.inventory ? lostCrds(scene, migration.inventory) : []).map((name) => `the CRD ${name} was lost`),
      ];
  }
}

function settlingGaps({ settleMs }: Session, scene: Scene, { members, inventory }: Migration): string[] {
  const conditions = members.flatMap(
    (member) => scene.packageOf(providerKey(memberName(member)))?.status?.conditions ?? [],
  );
  const left =
    Math.max(...conditions.map(({ lastTransitionTime }) => Date.parse(lastTransitionTime))) + settleMs - Date.now();
  return inventory?.synced && settleMs > 0 && left > 0
    ? [`the family has ${seconds(left)} more to reconcile the objects`]
    : [];
}
