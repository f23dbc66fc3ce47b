#!/usr/bin/env node
import { CommanderError } from 'commander';
import { messageOf, UsageError } from '../pkg/util/errors.ts';
import { commandTree } from './commands.ts';
import { tuneEngine } from './shared/tuning.ts';

// A reader such as `head` may close the pipe early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

try {
  tuneEngine();
  const root = await commandTree((name) => process.argv.includes(name, 2));
  await root.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else {
    const detail = process.env['XFAM_DEBUG'] && error instanceof Error ? error.stack : undefined;
    const { progress } = await import('./shared/terminal.ts');
    progress(`error: ${detail ?? messageOf(error)}`);
    process.exitCode = error instanceof UsageError ? 2 : 1;
  }
}
