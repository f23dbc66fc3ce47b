import { Command } from 'commander';
import { withClusterFlags, withExamples } from './options.ts';
import { withRunFlags, type RunFlags } from './run-flags.ts';
import { withRegistryFlags } from './source.ts';

export function runCommand(): Command {
  const command = new Command('run')
    .description(
      'Run the controllers for packages, RBAC and families. Beside Crossplane, they manage the chosen Providers.',
    )
    .action(async (flags: RunFlags) => {
      const { run } = await import('./run-manager.ts');
      await run(flags);
    });
  return withExamples(withRegistryFlags(withRunFlags(withClusterFlags(command))), {
    'Manage the cluster of the current context, in place of Crossplane': 'xfam run',
    'Manage every Provider, and leave Compositions, Functions and Configurations to Crossplane':
      'xfam run --manage-providers all',
    'Beside Crossplane, serve ProviderFamilies and take over its RBAC': 'xfam run --only rbac,families',
    'Turn an alpha feature on': 'xfam run --feature-gates +ActivationRules',
  });
}
