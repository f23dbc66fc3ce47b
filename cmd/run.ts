import { Command } from 'commander';
import { withClusterFlags, withExamples } from './options.ts';
import { withRunFlags, type RunFlags } from './run-flags.ts';
import { withRegistryFlags } from './source.ts';

export function runCommand(): Command {
  const command = new Command('run')
    .description('Run the controllers for packages, RBAC and families. Each job stands by while Crossplane does it.')
    .action(async (flags: RunFlags) => {
      const { run } = await import('./run-manager.ts');
      await run(flags);
    });
  return withExamples(withRegistryFlags(withRunFlags(withClusterFlags(command))), {
    'Manage the cluster of the current context, in place of Crossplane': 'xfam run',
    'Beside Crossplane, serve ProviderFamilies and take over its RBAC': 'xfam run --only rbac,families',
    'Turn an alpha feature on': 'xfam run --feature-gates +ActivationRules',
  });
}
