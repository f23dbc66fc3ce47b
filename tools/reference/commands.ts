// The reference of the command line: every command's own --help.
import type { Command } from 'commander';
import { commandTree } from '../../cmd/commands.ts';
import { page } from './markdown.ts';

const INTRO =
  'Results go to standard output and progress to standard error. The exit status is 0 when a command is done, 1 when ' +
  'it was refused or failed, and 2 on wrong usage. With `XFAM_DEBUG=1`, an error comes with its stack.';

export async function commandReference(): Promise<string> {
  const { commands } = await commandTree(() => true);
  return page('# Command reference', INTRO, ...commands.flatMap((command) => sectionsOf(command, 'xfam')));
}

function sectionsOf(command: Command, parent: string): string[] {
  const name = `${parent} ${command.name()}`;
  if (command.commands.length > 0) return command.commands.flatMap((child) => sectionsOf(child, name));
  let help = '';
  command.configureOutput({
    writeOut: (text) => (help += text),
    getOutHelpWidth: () => 110,
    getOutHasColors: () => false,
  });
  command.outputHelp();
  return [`## ${name}`, `\`\`\`text\n${help.trim()}\n\`\`\``];
}
