// Runs programs to their end.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import type { Environment } from '../../pkg/client/kube/connection.ts';

/** The built command. Tests that use it need `npm run build` first. */
export const XFAM = fileURLToPath(new URL('../../dist/cmd/xfam.js', import.meta.url));

export interface RunOptions {
  /** Added to this process's environment. */
  readonly env?: Environment;
  readonly stdin?: string;
  readonly cwd?: string;
  /** Kills the program with SIGKILL once its standard error matches. */
  readonly killAt?: RegExp;
}

export interface Result {
  /** Null when a signal ended it. */
  readonly code: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

export async function run(command: string, args: readonly string[], options: RunOptions = {}): Promise<Result> {
  const child = spawn(command, args, { cwd: options.cwd, env: { ...process.env, ...options.env } });
  child.stdin.on('error', () => {}).end(options.stdin);
  let stderr = '';
  child.stderr.setEncoding('utf8').on('data', (chunk: string) => {
    stderr += chunk;
    if (options.killAt?.test(stderr)) child.kill('SIGKILL');
  });
  const [stdout] = await Promise.all([text(child.stdout), once(child, 'close')]);
  return { code: child.exitCode, stdout, stderr };
}

export function xfam(args: readonly string[], options?: RunOptions): Promise<Result> {
  return run(process.execPath, [XFAM, ...args], options);
}
