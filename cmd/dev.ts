import { Command } from 'commander';
import type { DevFlags } from './dev-action.ts';
import { withExamples } from './options.ts';

export function devCommand(): Command {
  const command = new Command('dev')
    .description('Start a throwaway control plane and registry on loopback, with xfam and an example family.')
    .option('--once', 'exit as soon as the example is healthy')
    .option('--feature-gates <list>', "gates for the sandbox's manager, as in +A,-B")
    .action(async (flags: DevFlags) => {
      const { runSandbox } = await import('./dev-action.ts');
      await runSandbox(flags);
    });
  return withExamples(command, {
    'Start the sandbox, and keep it until Ctrl-C': 'xfam dev',
    'Check that this installation works': 'xfam dev --once',
    'Try an alpha feature': 'xfam dev --feature-gates +ActivationRules',
  });
}
