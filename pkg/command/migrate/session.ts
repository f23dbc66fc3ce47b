// What every migration step shares: the session, the loop that runs the steps, polling, and downtime accounting.
import type { Migration } from '../../../apis/migration.ts';
import type { Journal } from '../../cluster/migration-journal.ts';
import { poll } from '../../cluster/poll.ts';
import { readClusterState, type ClusterClient } from '../../cluster/read.ts';
import type { PackageSource } from '../../format/xpkg/source.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';

/** What `--accept` can name. Each switches one safeguard off. */
export const RISKS = [
  'service-accounts',
  'unread-compositions',
  'unchecked-start',
  'missing-objects',
  'unsynced-objects',
] as const;
export type Risk = (typeof RISKS)[number];

export interface Session extends ClusterClient {
  readonly source: PackageSource;
  /** The limit for each wait, not for the whole command. */
  readonly timeoutMs: number;
  /** How long the family must run before Synced conditions count. Earlier, they may date from the monolith. */
  readonly settleMs: number;
  readonly accepted: readonly Risk[];
  readonly backupDir: string;
  report(line: string): void;
}

export interface StepSession extends Session {
  /** Rejects once another command has taken the migration over. */
  assertNotTakenOver(): Promise<void>;
}

export interface MigrationStep {
  /** Stored in the record once the step is done. */
  readonly name: string;
  readonly title: string;
  /** Must be idempotent: an interrupted step runs again from its start. */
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
    await run({ ...session, assertNotTakenOver: () => journal.assertUnchanged() }, journal).catch((error: unknown) => {
      if (!(error instanceof StepTimeout) || !journal.migration.downSince) throw error;
      throw new UserError(`${error.message}\nUntil then no controller may be running for these kinds.`);
    });
    await journal.note({ done: [...journal.migration.done, name] });
  }
}

const REPORT_EVERY_MS = 10_000;

class StepTimeout extends UserError {}

/**
 * Calls `attempt` with a fresh cluster state until it returns no unmet condition, or throws at the timeout. `attempt`
 * may write, so it also repeats a change that a manager with a stale cache reverted. The state is read before the
 * record is checked, so that a conditional write fails if another command takes over in between.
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
    await session.assertNotTakenOver();
    unmet = await attempt(state);
    return unmet.length === 0;
  };
  if (await poll(session.timeoutMs, isDone, ({ message }) => (unmet = [message]))) return;
  const next = 'Run the same command again to keep waiting, or add --rollback.';
  throw new StepTimeout([`Gave up after ${seconds(Date.now() - began)}:`, ...unmet].join('\n  ') + `\n${next}`);
}

export function seconds(ms: number): string {
  return `${(ms / 1000).toFixed(1)} s`;
}

/** Records that no controller runs from now on. Called just before the monolith or the family is stopped. */
export async function recordOutageStart(journal: Journal): Promise<void> {
  if (!journal.migration.downSince) await journal.note({ downSince: new Date().toISOString() });
}

/** Adds the time since `recordOutageStart` to the recorded downtime, and records `changes` in the same write. */
export async function recordOutageEnd(journal: Journal, changes: Partial<Migration> = {}): Promise<void> {
  const { downSince, downtimeMs = 0 } = journal.migration;
  const lasted = downSince ? Math.max(0, Date.now() - Date.parse(downSince)) : 0;
  await journal.note({ ...changes, downSince: undefined, downtimeMs: downtimeMs + lasted });
}

export function describeOutage({ downtimeMs }: Migration): string {
  return downtimeMs
    ? `No controller was running for at most ${seconds(downtimeMs)} in all.`
    : 'A controller was running throughout.';
}
