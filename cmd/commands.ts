// The command tree. A command's file is loaded only when the command is named, so that `xfam --help` stays quick.
import { Command } from 'commander';
import { VERSION } from '../apis/version.ts';
import { withExamples } from './shared/options.ts';

/** By name: its line in `xfam --help`, and the command itself. */
const COMMANDS: Readonly<Record<string, readonly [summary: string, load: () => Promise<Command>]>> = {
  dev: ['try xfam in a local sandbox', async () => (await import('./dev.ts')).devCommand()],
  install: ['install or upgrade xfam in a cluster', async () => (await import('./install.ts')).installCommand()],
  uninstall: ['remove xfam from a cluster', async () => (await import('./uninstall.ts')).uninstallCommand()],
  run: ['run the controllers', async () => (await import('./run.ts')).runCommand()],
  status: ['show the packages and their health', async () => (await import('./status.ts')).statusCommand()],
  plan: ['show what manifests would change', async () => (await import('./plan.ts')).planCommand()],
  apply: ['apply manifests, and wait until all is healthy', async () => (await import('./apply.ts')).applyCommand()],
  adopt: ['print a ProviderFamily for existing Providers', async () => (await import('./adopt.ts')).adoptCommand()],
  diff: ['compare two versions of a package', async () => (await import('./diff.ts')).diffCommand()],
  migrate: ['move from a monolith to its family', async () => (await import('./migrate.ts')).migrateCommand()],
  trim: ['remove the kinds that are not in use', async () => (await import('./trim.ts')).trimCommand()],
  doctor: ['find and repair broken package state', async () => (await import('./doctor.ts')).doctorCommand()],
  stop: ["halt providers' runtimes in an incident", async () => (await import('./stop.ts')).stopCommand()],
  resume: ['start the runtimes that stop halted', async () => (await import('./resume.ts')).resumeCommand()],
  release: ['prepare a return to Crossplane', async () => (await import('./release.ts')).releaseCommand()],
  rbac: ['print the roles that the providers need', async () => (await import('./rbac.ts')).rbacCommand()],
  family: ['split, build, bundle, mirror and lint families', async () => (await import('./family.ts')).familyCommand()],
};

/** Has the commands that `isWanted` picks in full, and the others by name and summary alone. */
export async function commandTree(isWanted: (name: string) => boolean): Promise<Command> {
  const root = new Command('xfam').description('A package manager for Crossplane provider families.').version(VERSION);
  for (const [name, [summary, load]] of Object.entries(COMMANDS)) {
    root.addCommand((isWanted(name) ? await load() : new Command(name)).summary(summary));
  }
  withExamples(root, {
    'Try it in a local sandbox': 'xfam dev',
    'See what is installed, and how it is doing': 'xfam status',
    'Preview a change': 'xfam plan -f providers/',
    "Read a command's flags and examples": 'xfam plan --help',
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
