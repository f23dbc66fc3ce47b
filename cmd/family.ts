import { Command } from 'commander';

export function familyCommand(): Command {
  return new Command('family');
}
