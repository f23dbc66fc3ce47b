// The command tree. A command's file imports what it works with inside its action, so that --help stays quick.
import { Command } from 'commander';
import { VERSION } from '../apis/version.ts';
import { applyCommand } from './apply.ts';
import { devCommand } from './dev.ts';
import { diffCommand } from './diff.ts';
import { doctorCommand } from './doctor.ts';
import { familyCommand } from './family.ts';
import { migrateCommand } from './migrate.ts';
import { withExamples } from './options.ts';
import { planCommand } from './plan.ts';
import { rbacCommand } from './rbac.ts';
import { releaseCommand } from './release.ts';
import { resumeCommand } from './resume.ts';
import { runCommand } from './run.ts';
import { statusCommand } from './status.ts';
import { stopCommand } from './stop.ts';

export function program(): Command {
  const root = new Command('xfam').description('A package manager for Crossplane provider families.').version(VERSION);
  const commands = [
    devCommand(),
    runCommand(),
    statusCommand(),
    planCommand(),
    applyCommand(),
    diffCommand(),
    migrateCommand(),
    doctorCommand(),
    stopCommand(),
    resumeCommand(),
    releaseCommand(),
    rbacCommand(),
    familyCommand(),
  ];
  for (const command of commands) root.addCommand(command);
  withExamples(root, {
    'Try it in a local sandbox': 'xfam dev',
    'See what is installed, and how it is doing': 'xfam status',
    'Preview a change, then make it': 'xfam plan -f providers/ && xfam apply -f providers/',
  });
  return withConventions(root);
}

/** Wrong usage throws instead of exiting, and help wraps even beside long flags. */
function withConventions(command: Command): Command {
  command.commands.forEach(withConventions);
  return command
    .exitOverride()
    .configureHelp({ minWidthToWrap: 30 })
    .showHelpAfterError('Add --help for usage and examples.');
}
