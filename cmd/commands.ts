// The command tree. A command's file is loaded only when the command is named, so that `xfam --help` stays quick.
import { Command } from 'commander';
import { VERSION } from '../apis/version.ts';
import { clusterOptions, withExamples } from './shared/options.ts';

type Entry = readonly [summary: string, load: () => Promise<Command>];

/** The commands by their heading in `xfam --help`, and then by name. */
const COMMANDS: Readonly<Record<string, Readonly<Record<string, Entry>>>> = {
  Setup: {
    install: ['install or upgrade xfam in a cluster', async () => (await import('./install.ts')).installCommand()],
    uninstall: ['remove xfam from a cluster', async () => (await import('./uninstall.ts')).uninstallCommand()],
    version: [
      'show the versions of this command and of the manager',
      async () => (await import('./version.ts')).versionCommand(),
    ],
    dev: ['try xfam in a local sandbox', async () => (await import('./dev.ts')).devCommand()],
    run: ['run the manager', async () => (await import('./run.ts')).runCommand()],
    completion: [
      'print the completion script for bash, zsh or fish',
      async () => (await import('./completion.ts')).completionCommand(),
    ],
  },
  Inspection: {
    status: ['show the packages and their health', async () => (await import('./status.ts')).statusCommand()],
    doctor: ['find and repair broken package state', async () => (await import('./doctor.ts')).doctorCommand()],
    outdated: [
      'list the newer versions of families and packages',
      async () => (await import('./outdated.ts')).outdatedCommand(),
    ],
    diff: ['compare two versions of a package', async () => (await import('./diff.ts')).diffCommand()],
    rbac: ['print the roles that the providers need', async () => (await import('./rbac.ts')).rbacCommand()],
  },
  Change: {
    plan: ['show what manifests would change', async () => (await import('./plan.ts')).planCommand()],
    apply: ['apply manifests, and wait until all is healthy', async () => (await import('./apply.ts')).applyCommand()],
    adopt: [
      'print a ProviderFamily for existing Providers, and change nothing',
      async () => (await import('./adopt.ts')).adoptCommand(),
    ],
    migrate: ['move from a monolith to its family', async () => (await import('./migrate.ts')).migrateCommand()],
    trim: ['remove the kinds that are not in use', async () => (await import('./trim.ts')).trimCommand()],
  },
  Incident: {
    stop: [
      "stop providers' pods, and keep their CRDs and objects",
      async () => (await import('./stop.ts')).stopCommand(),
    ],
    resume: ['start the pods that stop has stopped', async () => (await import('./resume.ts')).resumeCommand()],
    release: [
      "hand all Providers back to Crossplane, which ends xfam's protection of them",
      async () => (await import('./release.ts')).releaseCommand(),
    ],
  },
  Publishing: {
    family: [
      'split, build, bundle, mirror and lint families',
      async () => (await import('./family.ts')).familyCommand(),
    ],
  },
};

/** The root command. The commands that `isWanted` picks are loaded, and the others have only a name and a summary. */
export async function commandTree(isWanted: (name: string) => boolean): Promise<Command> {
  const root = new Command('xfam').description('A package manager for Crossplane provider families.').version(VERSION);
  for (const [heading, commands] of Object.entries(COMMANDS)) {
    for (const [name, [summary, load]] of Object.entries(commands)) {
      const command = isWanted(name) ? await load() : new Command(name);
      root.addCommand(command.summary(summary).helpGroup(`${heading} Commands:`));
    }
  }
  withClusterOptionsBeforeCommand(root.commandsGroup('Setup Commands:').helpCommand(true));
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

/** Accepts `xfam --context prod status`, by passing such flags on to the command. A flag after the command wins. */
function withClusterOptionsBeforeCommand(root: Command): void {
  for (const option of clusterOptions()) root.addOption(option);
  root.enablePositionalOptions().hook('preSubcommand', (_root, command) => {
    const given = Object.entries(root.opts()).filter(([name]) => root.getOptionValueSource(name) === 'cli');
    for (const [name, value] of given) command.setOptionValueWithSource(name, value, 'cli');
  });
}
