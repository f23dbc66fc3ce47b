// What the steps of a migration work with, and how they wait and are run.
import { setTimeout as sleep } from 'node:timers/promises';
import { look, type Place, type Scene } from '../cluster/scene.ts';
import { ApiError, UnreachableError } from '../kube/errors.ts';
import { UserError } from '../util/errors.ts';
import { listOf } from '../util/text.ts';
import type { PackageSource } from '../xpkg/source.ts';
import type { Journal } from './journal.ts';

export type Risk = 'service-accounts' | 'missing-objects' | 'unsynced-objects';

export interface Session extends Place {
  readonly source: PackageSource;
  /** For each wait. */
  readonly timeoutMs: number;
  /** How long the family runs before a Synced condition is taken to be its verdict, and not the monolith's. */
  readonly settleMs: number;
  readonly accepted: readonly Risk[];
  readonly backupDir: string;
  report(line: string): void;
}

export interface Step {
  /** Stored in the record once the step is done. */
  readonly name: string;
  readonly title: string;
  /** Idempotent. */
  readonly run: (session: Session, journal: Journal) => Promise<void>;
}

export function step(name: string, title: string, run: Step['run']): Step {
  return { name, title, run };
}

/** Runs the steps that the record does not list as done. */
export async function runSteps(session: Session, journal: Journal, steps: readonly Step[]): Promise<void> {
  for (const [index, { name, title, run }] of steps.entries()) {
    const heading = `[${index + 1}/${steps.length}] ${title}`;
    if (journal.migration.done.includes(name)) {
      session.report(`${heading} (done earlier)`);
      continue;
    }
    session.report(heading);
    await run(session, journal);
    await journal.note({ done: [...journal.migration.done, name] });
  }
}

const REPORT_EVERY_MS = 10_000;

/**
 * Takes turns until one finds no gap. A turn may write: it is given a fresh look each time, so it also puts right
 * what a manager with a stale cache has undone.
 */
export async function settle(session: Session, turn: (scene: Scene) => Promise<string[]> | string[]): Promise<void> {
  const began = Date.now();
  let reported = began;
  for (;;) {
    const turnBegan = Date.now();
    const gaps = await look(session).then(turn).catch(asGap);
    if (gaps.length === 0) return;
    const now = Date.now();
    if (now - began >= session.timeoutMs) {
      const next = 'Run the same command again to keep waiting, or add --rollback.';
      throw new UserError([`Gave up after ${seconds(now - began)}:`, ...gaps].join('\n  ') + `\n${next}`);
    }
    if (now - reported >= REPORT_EVERY_MS) {
      session.report(`      waiting: ${listOf(gaps, 2)}`);
      reported = now;
    }
    // A busy API server is asked less often.
    await sleep(Math.min(3000, Math.max(150, now - turnBegan, (now - began) / 20)));
  }
}

export function seconds(ms: number): string {
  return `${(ms / 1000).toFixed(1)} s`;
}

function asGap(error: unknown): string[] {
  const passing = error instanceof ApiError && (error.status === 409 || error.status >= 500);
  if (passing || error instanceof UnreachableError) return [error.message];
  throw error;
}
