// The read-only checks that stand before each step with consequences. `--verify` makes the same ones.
import type { Migration } from '../../../apis/migration.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { count } from '../../util/text.ts';
import { strandedKinds } from './actions.ts';
import { lostCrds, unmetForDependents, unmetForRunning, unmetForStaging, unmetForStopping } from './conditions.ts';
import { missingObjects, unsyncedObjects, type Sample } from './inventory.ts';
import { monolithName } from '../../cluster/migration-journal.ts';
import type { Session } from './session.ts';

/** Before the monolith stops. */
export function unmetForHandover(state: ClusterState, migration: Migration): string[] {
  return [
    ...migration.members.flatMap((member) => unmetForStaging(state, member)),
    ...unmetForDependents(state, migration),
  ];
}

/** The family runs, and the monolith does not. */
export function unmetForFamily(state: ClusterState, migration: Migration): string[] {
  const { members } = migration;
  return [
    ...unmetForStopping(state, monolithName(migration)),
    ...members.flatMap((member) => unmetForRunning(state, member)),
  ];
}

/** Objects of kinds that no member takes over. Waiting does not mend this. */
export async function strandedProblems(
  { kube }: Session,
  state: ClusterState,
  migration: Migration,
): Promise<string[]> {
  const kinds = await strandedKinds(kube, state, monolithName(migration));
  return kinds.map((kind) => `${kind} has no heir: add its service with --keep, or delete its objects`);
}

/** What the inventory lists, and is no longer there. */
export async function lossProblems(session: Session, state: ClusterState, migration: Migration): Promise<string[]> {
  const { inventory, backup } = migration;
  if (session.accepted.includes('missing-objects')) return [];
  if (!inventory) return ['the record has no inventory'];
  const missing = await missingObjects(session, monolithName(migration), inventory);
  return [
    ...lostCrds(state, inventory).map((name) => `the CRD ${name} is not the one that it was; the backup is ${backup}`),
    ...described(missing, 'gone or made anew since the backup; if that is meant, add --accept missing-objects'),
  ];
}

/** What was Synced under the monolith, and is not now. */
export async function syncProblems(session: Session, migration: Migration): Promise<string[]> {
  const { inventory } = migration;
  if (!inventory?.synced || session.accepted.includes('unsynced-objects')) return [];
  const unsynced = await unsyncedObjects(session, monolithName(migration), inventory);
  return described(unsynced, 'no longer Synced; to go on all the same, add --accept unsynced-objects');
}

function described({ count: total, names }: Sample, state: string): string[] {
  const shown = [...names, ...(total > names.length ? ['…'] : [])].join(', ');
  return total === 0 ? [] : [`${count(total, 'object')} (${shown}) ${total === 1 ? 'is' : 'are'} ${state}`];
}
