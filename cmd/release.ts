import { Command } from 'commander';

export function releaseCommand(): Command {
  return new Command('release');
}
