// What the steps of a migration work with, and how they wait and are run.
import { poll } from '../../cluster/poll.ts';
import { readClusterState, type ClusterClient } from '../../cluster/read.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import type { PackageSource } from '../../format/xpkg/source.ts';
import type { Journal } from '../../cluster/migration-journal.ts';

export type Risk = 'service-accounts' | 'missing-objects' | 'unsynced-objects';

export interface Session extends ClusterClient {
  readonly source: PackageSource;
  /** For each wait. */
  readonly timeoutMs: number;
  /** How long the family runs before a Synced condition is taken to be its verdict, and not the monolith's. */
  readonly settleMs: number;
  readonly accepted: readonly Risk[];
  readonly backupDir: string;
  report(line: string): void;
}

export interface StepSession extends Session {
  /** Rejects once another command has taken the migration over. */
  assertInCharge(): Promise<void>;
}

export interface MigrationStep {
  /** Stored in the record once the step is done. */
  readonly name: string;
  readonly title: string;
  /** Idempotent. */
  readonly run: (session: StepSession, journal: Journal) => Promise<void>;
}

export function step(name: string, title: string, run: MigrationStep['run']): MigrationStep {
  return { name, title, run };
}

/** Runs the steps that the record does not list as done. */
export async function runSteps(session: Session, journal: Journal, steps: readonly MigrationStep[]): Promise<void> {
  for (const [index, { name, title, run }] of steps.entries()) {
    const heading = `[${index + 1}/${steps.length}] ${title}`;
    if (journal.migration.done.includes(name)) {
      session.report(`${heading} (done earlier)`);
      continue;
    }
    session.report(heading);
    await run({ ...session, assertInCharge: () => journal.assertUnchanged() }, journal).catch((error: unknown) => {
      if (!(error instanceof GaveUp) || !journal.migration.downSince) throw error;
      throw new UserError(`${error.message}\nUntil then no controller may be running for these kinds.`);
    });
    await journal.note({ done: [...journal.migration.done, name] });
  }
}

const REPORT_EVERY_MS = 10_000;

class GaveUp extends UserError {}

/**
 * Repeats `attempt` until it leaves no condition unmet. It may write: it is given the state afresh each time, so it
 * also puts right what a manager with a stale cache has undone. The state is read before the record is
 * checked, so a write that is conditional on it fails if another command takes over in between.
 */
export async function pollUntil(
  session: StepSession,
  attempt: (state: ClusterState) => Promise<string[]> | string[],
): Promise<void> {
  const began = Date.now();
  let reported = began;
  let unmet: string[] = [];
  const isDone = async () => {
    if (unmet.length > 0 && Date.now() - reported >= REPORT_EVERY_MS) {
      session.report(`      waiting: ${listOf(unmet, 2)}`);
      reported = Date.now();
    }
    const state = await readClusterState(session);
    await session.assertInCharge();
    unmet = await attempt(state);
    return unmet.length === 0;
  };
  if (await poll(session.timeoutMs, isDone, ({ message }) => (unmet = [message]))) return;
  const next = 'Run the same command again to keep waiting, or add --rollback.';
  throw new GaveUp([`Gave up after ${seconds(Date.now() - began)}:`, ...unmet].join('\n  ') + `\n${next}`);
}

export function seconds(ms: number): string {
  return `${(ms / 1000).toFixed(1)} s`;
}
