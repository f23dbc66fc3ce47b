// The processes of a sandbox and their folder. None of them outlives this process, however it ends.
import { spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Environment } from '../../client/kube/connection.ts';

export interface Process {
  readonly name: string;
  readonly pid: number;
  /** Resolves to the exit status, or to undefined when a signal ended it. */
  readonly exited: Promise<number | undefined>;
  running(): boolean;
  /** All that processes of this name have printed. */
  log(): string;
  /** Sends SIGKILL unless told otherwise, and waits for the end. */
  kill(signal?: NodeJS.Signals): Promise<number | undefined>;
}

export interface ProcessGroup {
  /** Private to this user. */
  readonly dir: string;
  start(name: string, command: string, args: readonly string[], env?: Environment): Process;
  /** Kills every process and removes the folder. */
  stop(): Promise<void>;
}

/**
 * A shell script that outlives xfam. It reads the list of running process IDs after each change. When its input ends,
 * as it does even if xfam is killed, it kills those processes and removes the folder.
 */
const CLEANUP_SCRIPT =
  'while read -r line; do pids=$line; done; [ -z "$pids" ] || { kill -9 $pids; sleep 1; }; rm -rf "$1"';

export async function createProcessGroup(baseEnv: Environment): Promise<ProcessGroup> {
  const dir = await mkdtemp(join(tmpdir(), 'xfam-sandbox-'));
  const running = new Set<Process>();
  const cleanup = spawn('/bin/sh', ['-c', CLEANUP_SCRIPT, 'xfam-sandbox', dir], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const cleanedUp = new Promise((resolve) => cleanup.once('close', resolve));
  cleanup.stdin.on('error', () => {});
  const announce = () => cleanup.stdin.write(`${[...running].map(({ pid }) => pid).join(' ')}\n`);

  return {
    dir,
    start(name, command, args, env) {
      if (cleanup.stdin.writableEnded) throw new Error('The sandbox has stopped');
      const started = launch(name, command, args, dir, { ...baseEnv, ...env });
      if (started.running()) running.add(started);
      announce();
      void started.exited.then(() => running.delete(started) && announce());
      return started;
    },
    async stop() {
      await Promise.all([...running].map((child) => child.kill()));
      cleanup.stdin.end();
      await cleanedUp;
    },
  };
}

function launch(name: string, command: string, args: readonly string[], dir: string, env: Environment): Process {
  const logFile = join(dir, `${name}.log`);
  const output = openSync(logFile, 'a');
  // Detached, so that Ctrl-C reaches only xfam, which then stops the child.
  const child = spawn(command, args, { cwd: dir, env, detached: true, stdio: ['ignore', output, output] });
  closeSync(output);
  let failure = '';
  child.on('error', (error) => (failure = error.message));
  const exited = new Promise<number | undefined>((resolve) =>
    child.once('close', (code) => resolve(code ?? undefined)),
  );
  return {
    name,
    pid: child.pid ?? -1,
    exited,
    running: () => child.pid !== undefined && child.exitCode === null && child.signalCode === null,
    log: () => readFileSync(logFile, 'utf8') + failure,
    kill(signal = 'SIGKILL') {
      child.kill(signal);
      return exited;
    },
  };
}
