import { Command } from 'commander';
import type { AdoptFlags } from './adopt-action.ts';
import { withClusterFlags, withExamples } from './options.ts';
import { withFileFlags } from './planning.ts';
import { withRegistryFlags } from './source.ts';

export function adoptCommand(): Command {
  const command = new Command('adopt')
    .description(
      'Print the ProviderFamily that would take over the Providers of the cluster or of files. Writes nothing.',
    )
    .action(async (flags: AdoptFlags) => (await import('./adopt-action.ts')).run(flags));
  return withExamples(withRegistryFlags(withClusterFlags(withFileFlags(command))), {
    'From what the cluster runs': 'xfam adopt > family.yaml',
    'From a repository, with no cluster': 'xfam adopt -f providers/ > family.yaml',
  });
}
