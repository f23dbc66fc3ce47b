// Every command in full, for what reads the command line's definition instead of running it.
import type { Command } from 'commander';
import { commandTree } from './commands.ts';

const WHOLE = await commandTree(() => true);

export function program(): Command {
  return WHOLE;
}
