// What every migration step shares: the session, the loop that runs the steps, polling, and downtime accounting.
import type { Migration } from '../../../apis/migration.ts';
import type { Journal } from '../../cluster/migration-journal.ts';
import { poll } from '../../cluster/poll.ts';
import { readClusterState, type ClusterClient } from '../../cluster/read.ts';
import type { PackageSource } from '../../format/xpkg/content.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { UserError, refuse } from '../../util/errors.ts';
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
  readonly journal: Journal;
}

/** The session, the migration record and one reading of the cluster. Checks and actions work from this. */
export interface MigrationView extends Session {
  readonly migration: Migration;
  readonly state: ClusterState;
}

/** Returns what is not yet true, in words. An empty list means that the check passes. */
export type Check = (view: MigrationView) => Promise<string[]> | string[];

/** Combines checks into one that runs them in order, and returns the result of the first that does not pass. */
export function inOrder(...checks: readonly Check[]): Check {
  return async (view) => {
    for (const check of checks) {
      const unmet = await check(view);
      if (unmet.length > 0) return unmet;
    }
    return [];
  };
}

/** Combines `action` on each item, one after the other, into one check that returns all that they leave unmet. */
export function forEach<T>(items: readonly T[], action: (view: MigrationView, item: T) => Promise<string[]>): Check {
  return async (view) => {
    const unmet = [];
    for (const item of items) unmet.push(...(await action(view, item)));
    return unmet;
  };
}

/** Turns a check into one that throws, for a problem that waiting does not mend. */
export function orRefuse(heading: string, check: Check): Check {
  return async (view) => {
    refuse(heading, await check(view));
    return [];
  };
}

export interface MigrationStep {
  /** Stored in the record once the step is done. */
  readonly name: string;
  readonly title: string;
  /** Must be idempotent: an interrupted step runs again from its start. */
  readonly run: (session: StepSession) => Promise<unknown>;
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
    await run({ ...session, journal }).catch((error: unknown) => {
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
export async function pollUntil(session: StepSession, attempt: Check): Promise<void> {
  const began = Date.now();
  let reported = began;
  let unmet: string[] = [];
  const isDone = async () => {
    if (unmet.length > 0 && Date.now() - reported >= REPORT_EVERY_MS) {
      session.report(`      waiting: ${listOf(unmet, 2)}`);
      reported = Date.now();
    }
    const state = await readClusterState(session);
    await session.journal.assertUnchanged();
    unmet = await attempt({ ...session, migration: session.journal.migration, state });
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
