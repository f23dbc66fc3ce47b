import { Command, Option } from 'commander';
import type { MigrateFlags } from './migrate-action.ts';
import { outputOption, repeated, withClusterFlags, withExamples, yesOption } from './options.ts';
import { withRegistryFlags } from './source.ts';

export function migrateCommand(): Command {
  const command = new Command('migrate')
    .description('Move from a monolithic provider to the members of its family that are in use, losing no object.')
    .argument('<monolith>', 'the name of the Provider')
    .option('--to <template>', "the family's packages, as in host/org/provider-aws-{service}:v1.21.0")
    .option('--keep <service>', 'a service to install even if nothing uses it yet; may be repeated', repeated)
    .addOption(
      new Option('--trim', 'give members with safe-start only the kinds that are in use').conflicts([
        'rollback',
        'fromFiles',
        'verify',
      ]),
    )
    .option('--dry-run', 'show the plan, and change nothing')
    .option('--finalize', 'delete the monolith once the family has taken over')
    .addOption(new Option('--rollback', 'restore the monolith').conflicts(['finalize', 'keep']))
    .addOption(
      new Option('--from-files <path...>', 'find the services that these manifests need, with no cluster').conflicts([
        'finalize',
        'rollback',
        'gitops',
        'verify',
      ]),
    )
    .addOption(
      new Option('--gitops <folder>', 'write the phases as manifests to commit').conflicts(['finalize', 'rollback']),
    )
    .addOption(
      new Option('--verify <phase>', 'tell whether a committed phase has taken effect').conflicts([
        'finalize',
        'rollback',
      ]),
    )
    .addOption(
      new Option('--accept <risk...>', 'go on in spite of these').choices([
        'service-accounts',
        'missing-objects',
        'unsynced-objects',
      ]),
    )
    .option('--backup-dir <folder>', 'where to save the objects', '.')
    .option('--timeout <duration>', 'how long each step may wait', '15m')
    .option('--settle <duration>', 'how long the family runs before its Synced conditions count', '30s')
    .addOption(outputOption('json'))
    .addOption(yesOption())
    .action(async (monolith: string, flags: MigrateFlags) =>
      (await import('./migrate-action.ts')).run(monolith, flags),
    );
  const to = "--to 'registry.example.org/acme/provider-aws-{service}:v1.21.0'";
  return withExamples(withRegistryFlags(withClusterFlags(command)), {
    'See the plan': `xfam migrate provider-aws ${to} --dry-run`,
    'Migrate, and keep the monolith for now': `xfam migrate provider-aws ${to}`,
    'Go straight to the kinds in use': `xfam migrate provider-aws ${to.replace('v1.21.0', 'v2.6.0')} --trim`,
    'Delete the monolith later': 'xfam migrate provider-aws --finalize',
    'Or go back to it': 'xfam migrate provider-aws --rollback',
    'Under Argo CD or Flux': `xfam migrate provider-aws ${to} --gitops phases`,
  });
}
