import { Command } from 'commander';
import { outputOption, wholeNumber, withClusterFlags, withExamples } from './options.ts';
import type { StatusFlags } from './status-action.ts';

export function statusCommand(): Command {
  const command = new Command('status')
    .description('Show the packages by family and dependency, and what to do about any that is unhealthy.')
    .argument('[package...]', 'show these in full, with why each is installed')
    .option('-w, --watch', 'show every change, until Ctrl-C')
    .option('--usage', 'look for objects in every CRD, however many there are')
    .option('--no-usage', 'do not look for objects')
    .option('--crd-budget <number>', 'the CRD count to warn about (default: 500)', wholeNumber)
    .addOption(outputOption('json'))
    .action(async (names: string[], flags: StatusFlags) => {
      const { showStatus } = await import('./status-action.ts');
      await showStatus(names, flags);
    });
  return withExamples(withClusterFlags(command), {
    'Every package, as a tree': 'xfam status',
    'Why a package is installed, and which of its kinds are in use': 'xfam status upbound-provider-family-aws',
    'Follow an upgrade': 'xfam status --watch',
    'The packages that are not ready': `xfam status -o json | jq '.packages[] | select(.stage != "ready")'`,
  });
}
