import { Command } from 'commander';

export function stopCommand(): Command {
  return new Command('stop');
}
