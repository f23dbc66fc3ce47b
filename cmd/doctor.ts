import { Command } from 'commander';
import type { DoctorFlags } from './doctor-action.ts';
import { outputOption, wholeNumber, withClusterFlags, withExamples, yesOption } from './options.ts';
import { withRegistryFlags } from './source.ts';

export function doctorCommand(): Command {
  const command = new Command('doctor')
    .description("Find what is wrong with a cluster's packages, whether xfam or Crossplane manages them.")
    .option('--fix', 'make the repairs that cannot lose an object')
    .option('--offline', 'do not compare packages in their registries with what is installed')
    .option('--crd-budget <number>', 'the CRD count to warn about (default: 500)', wholeNumber)
    .addOption(outputOption('json'))
    .addOption(yesOption())
    .action(async (flags: DoctorFlags) => (await import('./doctor-action.ts')).run(flags));
  return withExamples(withRegistryFlags(withClusterFlags(command)), {
    'Every finding, with its cause and remedy': 'xfam doctor',
    'Repair what is safe to repair': 'xfam doctor --fix',
    'The problems alone': `xfam doctor -o json | jq '.findings[] | select(.severity == "problem")'`,
  });
}
